"""Work with a model that goes on between requests: one run at a time, under the server's limit."""

import copy
import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tracejury.api.judges import judges_named
from tracejury.core.errors import InputError, MachineryError, TracejuryError, first_line
from tracejury.core.hints import spelled_by
from tracejury.core.progress import log, watched
from tracejury.core.records import LEARNED
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.models.interface import backend_of
from tracejury.models.model_pool import Cancelled, ModelPool, PooledModel
from tracejury.web.context import RequestContext, Site
from tracejury.web.messages import AboutRun, Message
from tracejury.web.page_hints import on_the_page
from tracejury.web.views import Json


class Job(logging.Handler):
    """One run, as it stands. It hears what its own thread and its model log."""

    def __init__(
        self, kind: str, title: str, person: str, judge: Judge, model: PooledModel
    ) -> None:
        super().__init__()
        self.kind, self.title, self.person, self.model = kind, title, person, model
        self.judge = copy.copy(judge)
        self.judge.model = model
        self.max_cost: float | None = None
        self.key = self.done = self.total = self.failed = 0
        self.warnings: list[str] = []
        self.paused = self.ended = False
        self.doing = self.outcome = self.error = ""
        self.started, self.thread = time.time(), threading.current_thread()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread not in (self.thread.ident, self.model.thread):
            return
        if record.levelno < logging.WARNING:
            self.doing = record.getMessage()
        elif record.getMessage() not in self.warnings:
            self.warnings.append(record.getMessage())

    def advance(self, done: int, total: int) -> None:
        self.done, self.total, self.doing = done, total, ""
        if self.model.stopped and self.model.is_idle:  # cached replies never reach the model
            raise Cancelled

    def view(self) -> Json:
        names = ("key", "kind", "title", "person", "ended", "done", "total", "outcome", "error")
        return {name: getattr(self, name) for name in names} | {
            "doing": self.doing,
            "warnings": self.warnings[:5],
            "cancelled": self.model.stopped,
            "paused": self.paused and not self.model.stopped,
            "calls": self.model.calls,
            "cost": self.model.cost,
        }


class Runs:
    """Runs take turns, so each can be given all that is left of the limit."""

    def __init__(self, site: Site) -> None:
        self._site, self._pool = site, ModelPool()
        self._judges: dict[str, Judge] = {}
        self._opening, self._starting = threading.Lock(), threading.Lock()
        self.latest: Job | None = None
        site.closing.callback(self._close)

    def judge(self, workspace: Workspace, name: str, *, to_run: bool = False) -> Judge:
        """A model of `tracejury.toml`, which stays open while its settings there are the same; or
        a learned judge, which is read anew since it may have been trained again."""
        if name.startswith(LEARNED):
            return judges_named(workspace, [name])[0]
        config = workspace.config().model(name)
        if config.answers_in_batches:
            raise InputError(f"{name} answers in batches, within a day. Run it from the terminal.")
        backend = backend_of(config)
        unpriced = backend.costs_money and config.price_input is None
        if unpriced and self._site.bill.max_cost is not None:
            raise InputError(
                f"To keep within this server's limit, {name} needs prices. Add price_input and "
                f"price_output under [models.{name}] in tracejury.toml, in USD per million tokens, "
                "or 0 if it is free."
            )
        with self._opening:
            if to_run and backend.judges_by == "function":  # its code may have been edited
                self._judges.pop(name, None)
                return judges_named(workspace, [name])[0]
            known = self._judges.get(name)
            if known is None or known.model.config != config:
                (self._judges[name],) = judges_named(workspace, [name])
            return self._judges[name]

    def estimate(self, workspace: Workspace, name: str, count: Callable[[Judge], Json]) -> Json:
        """What `count` makes of a dry run, or the `problem` that would stop a real one."""
        try:
            judge = copy.copy(self.judge(workspace, name))
            judge.model = PooledModel(judge.model, self._pool)
            with watched(lambda *_: None):
                return count(judge) | {"limit": self.limit()}
        except (InputError, MachineryError) as error:
            return {"problem": str(error), "limit": self.limit()}

    def limit(self) -> Json:
        bill, job = self._site.bill, self.latest
        spent = (bill.cost or 0) + (job.model.cost if job and not job.ended else 0)
        return {"most": bill.max_cost, "spent": spent}

    def start(
        self,
        context: RequestContext,
        name: str,
        kind: str,
        title: str,
        work: Callable[[Workspace, Job], str],
    ) -> Job:
        """`work` asks `job.judge` within `job.max_cost`, and says in words what came of it."""
        with self._starting:
            if (last := self.latest) and not last.ended:
                raise InputError(f"A run by {last.person} is under way. Wait, or cancel it.")
            judge = self.judge(context.workspace, name, to_run=True)
            job = Job(kind, title, context.person.name, judge, PooledModel(judge.model, self._pool))
            job.max_cost = self._site.bill.left
            job.key = context.store.open_runs.begin(title, job.view())
            job.thread = threading.Thread(target=self._run, args=(job, work), daemon=True)
            job.thread.start()
            self.latest = job
            return job

    def _run(self, job: Job, work: Callable[[Workspace, Job], str]) -> None:
        log.addHandler(job)
        try:
            with (
                Workspace(self._site.path) as workspace,
                watched(job.advance),
                spelled_by(on_the_page),
                suppress(Cancelled),
            ):
                job.outcome = work(workspace, job)
        except Exception as error:  # a judge's function may raise anything
            known = isinstance(error, TracejuryError | sqlite3.DatabaseError)
            job.error = str(error) if known else f"{type(error).__name__}: {first_line(error)}"
            if not known:
                log.exception("the run failed")
            if not isinstance(error, InputError):
                self._pool.empty()  # a server that failed to start is started anew
        finally:
            log.removeHandler(job)
            self._site.bill.add(job.model.calls, job.model.cost, failed=0, paused=False)
            self._keep(job)
            job.ended = True

    def _keep(self, job: Job) -> None:
        """If the store fails too, the run stays there as one that was cut off."""
        with suppress(TracejuryError, sqlite3.DatabaseError), Workspace(self._site.path) as space:
            if job.error or job.failed or job.paused or job.model.stopped:
                space.store.open_runs.update(job.key, job.view() | {"ended": True})
            else:
                space.store.open_runs.close(job.key)

    def _close(self) -> None:
        if job := self.latest:
            job.model.stop()
            job.thread.join(2)
            job.model.drop()
            job.thread.join(5)
        self._pool.close()


def state(context: RequestContext, _: Message) -> Json:
    runs = context.site.kept(Runs)
    now = runs.latest and runs.latest.view()
    cut_off = {"ended": True, "error": "The server stopped during this run. Its replies are kept."}
    unresolved = [
        kept | {"key": key} | ({} if kept["ended"] else cut_off)
        for key, kept in context.store.open_runs.all().items()
        if kept["ended"] or not (now and now["key"] == key)
    ]
    return {"run": now, "unresolved": unresolved, "limit": runs.limit()}


def dismiss(context: RequestContext, about: AboutRun) -> Json:
    context.store.open_runs.close(about.key)
    return {}


def cancel(context: RequestContext, message: Message) -> Json:
    """Any lead can. Replies that have come are kept, so running it again goes on from there."""
    if (job := context.site.kept(Runs).latest) and not job.ended:
        job.model.stop()
    return state(context, message)
