"""The `python` backend: a user's function, and a spot check of its stored replies."""

import asyncio
import inspect
import json
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.reading import Reads, ReadText, needs_steps
from tracejury.core.records import Trace, digest, uniform
from tracejury.core.rubric import Question
from tracejury.core.store.traces import DESCRIBING
from tracejury.core.workspace import Workspace
from tracejury.models.caller import Caller, together
from tracejury.models.functions.files import FileRecord, OpenedFiles, watching
from tracejury.models.functions.judgement import judgement_of, judgements_of
from tracejury.models.functions.version import Version
from tracejury.models.interface import Model, Placement, Reply, Request, encodable

_TRACES_PER_LABEL = 3
_REPEATS = 3
_ACTOR = ("agent", "thread")
"""Of a step. They are in a cache key only where they are set, so that cached replies hold."""
_NUMBERS = ("key", "message_numbers")
"""Of a trace. They are no part of its content."""


async def answers_differ(requests: Iterable[Request], caller: Caller) -> bool:
    """A call that fails shows no change, and nor does a function that differs from itself."""
    sample = _sample(requests, caller)

    async def ask_again() -> list[Reply]:
        return await together(caller.model.ask(request) for request, _ in sample)

    now = await ask_again()
    if not any(_gist(a) != _gist(b) for a, b in _answered([then for _, then in sample], now)):
        return False
    for _ in range(_REPEATS):
        if any(a.text != b.text for a, b in _answered(now, await ask_again())):
            log.info("%s varies from call to call, so its labels are kept", caller.model.name)
            return False
    return True


def _answered(some: list[Reply], others: list[Reply]) -> list[tuple[Reply, Reply]]:
    return [(a, b) for a, b in zip(some, others, strict=True) if not (a.failure or b.failure)]


def _gist(reply: Reply) -> list[object]:
    """Without the rationale, the order of quotes and a probability's last digits: a set or a
    sum may come out otherwise in each process."""
    return [
        (each["label"], round(each["probability"] or 0, 3), set(each["quotes"]))
        for each in sorted(_judgements(reply), key=lambda each: each["label"] or "")
    ]


def _judgements(reply: Reply) -> list[dict[str, Any]]:
    said = json.loads(reply.text)
    return said if isinstance(said, list) else [said]


def _sample(requests: Iterable[Request], caller: Caller) -> list[tuple[Request, Reply]]:
    """Of the requests with a stored reply, the same few for each question and label every time."""

    def luck(pair: tuple[Request, Reply]) -> float:
        trace, _ = pair[0].reading()
        return uniform("spot check", trace.set, trace.id)

    by_label: dict[tuple[str, str], list[tuple[Request, Reply]]] = defaultdict(list)
    for request in requests:
        if reply := caller.stored(request):
            _, question = request.reading()
            for label in {each["label"] for each in _judgements(reply)} or {""}:
                few = by_label[question.name, label]
                few[:] = sorted([*few, (request, reply)], key=luck)[:_TRACES_PER_LABEL]
    return [pair for few in by_label.values() for pair in few]


_DESCRIPTION = ("metadata", *DESCRIBING)
"""What can change of a stored trace."""
_FIELDS = tuple(each.name for each in fields(Trace))
_CONTENT = tuple(name for name in _FIELDS if name not in _NUMBERS)
_TEXT = tuple(name for name in _CONTENT if name not in _DESCRIPTION)


def _key(request: Request, names: Iterable[str]) -> dict[str, object]:
    """With these of the trace's fields."""
    trace, question = request.reading()
    shown = {name: value for name in names if (value := getattr(trace, name))}
    if trace.episode:
        shown["episode"] = [
            {name: value for name, value in asdict(step).items() if value or name not in _ACTOR}
            for step in trace.episode
        ]
    asked = question.model_dump(exclude_defaults=True)
    return {"trace": shown, "question": asked, "sample": request.sample}


class _WatchedTrace(Trace):
    """Notes whether the function looks at anything that can change."""

    description_read = False

    def __getattribute__(self, name: str) -> Any:
        if name in _DESCRIPTION:
            object.__setattr__(self, "description_read", True)
        return super().__getattribute__(name)


@dataclass(frozen=True, kw_only=True)
class _AskedTrace(_WatchedTrace):
    """To a function, `trace.text(question.reads)` is all that the question is about."""

    asked: Question = field(repr=False)

    def text(self, name: Reads) -> str:
        tokens = self.asked.first_tokens if name == self.asked.reads else None
        return ReadText(self, name, tokens).text


def _watched(trace: Trace, question: Question) -> _WatchedTrace:
    values = {name: getattr(trace, name) for name in _FIELDS}
    if needs_steps(trace, question.reads):
        return _AskedTrace(**values, asked=question)
    return _WatchedTrace(**values)


class FunctionModel(Model):
    """A reply's text is a `Judgement` as JSON, or for a pick-all a list of them.

    Unless the user gives its version, that is its source and an edition, which counts the times
    that it has changed in some other way.
    """

    def __init__(
        self,
        name: str,
        config: ModelConfig,
        function: Callable[..., object],
        workspace: Workspace,
        *,
        on_loading: OpenedFiles | None = None,
        check_files: Callable[[OpenedFiles], None] = lambda _: None,
    ) -> None:
        """`on_loading` is given for a function that the config names. `check_files` may refuse
        what a call has opened."""
        super().__init__(name, config)
        self._function = function
        self._check_files = check_files
        self._root = workspace.path
        self._artifacts = workspace.artifacts
        self._prints_to_stderr = on_loading is not None  # a command's stdout may be JSON
        self._slots = asyncio.Semaphore(config.concurrency)
        try:
            inspect.signature(function).bind("trace", "question")
        except (TypeError, ValueError):
            raise InputError(f"{name} must take two arguments: a trace and a question") from None
        self._edition = 0
        self._record: FileRecord | None = None
        self._opened = OpenedFiles()
        if (given := config.revision or getattr(function, "version", None)) is not None:
            self._version = {"version": str(given)}
            return
        version = Version(function)
        self._version = {"source": version.hash}
        if version.left_out:  # otherwise the hash has all that came of those files
            self._opened = on_loading or self._opened
            self._opened.read |= version.modules

    @property
    def fingerprint(self) -> dict[str, object]:
        edition = {"edition": self._edition} if self._edition else {}
        return {"function": self.name, **self._version, **edition}

    async def check_version(
        self, requests: Callable[[], Iterable[Request]], caller: Caller
    ) -> None:
        """Moves on to the first edition whose files, and stored replies to these, still hold."""
        if "source" not in self._version:  # its files make no version, but an export takes them
            self._record = None if caller.dry_run else self._file_record()
            return
        raters, source = caller.store.raters, self._version["source"]
        known = [
            raters.fingerprint(each) for each in raters.all().values() if each.name == self.name
        ]
        editions = [each.get("edition", 0) for each in known if each.get("source") == source]
        self._edition = max(editions, default=0)
        has_replies = self.name in caller.store.calls.usage()
        self._record = cause = None
        while True:
            record = self._file_record()
            if changed := record.changed():
                cause = cause or f"{changed} has changed"
            elif has_replies and not caller.dry_run and await answers_differ(requests(), caller):
                cause = cause or "it no longer gives the answers that it gave"
            else:
                break
            self._edition += 1
        if cause:
            log.warning("%s is a new version of the judge, since %s", self.name, cause)
        if not caller.dry_run:
            record.note(self._opened)
            self._record = record

    def _file_record(self) -> FileRecord:
        file = self._artifacts / "functions" / f"{digest(self.fingerprint)}.jsonl"
        return FileRecord(file, self._root)

    def files_read(self, on_loading: OpenedFiles) -> set[Path]:
        """The user's files that this version has read in any run, or on loading."""
        return self._file_record().inputs(on_loading)

    @property
    def window(self) -> int:
        return self.config.concurrency if inspect.iscoroutinefunction(self._function) else 1

    @property
    def placement(self) -> Placement:
        return "elsewhere"

    def key_of(self, request: Request) -> Mapping[str, object]:
        return _key(request, _CONTENT)

    def text_key_of(self, request: Request) -> Mapping[str, object]:
        return {**_key(request, _TEXT), "from_text_alone": True}

    async def ask(self, request: Request) -> Reply:
        stored, question = request.reading()
        trace, opened = _watched(stored, question), OpenedFiles()
        try:
            async with self._slots:
                with watching(opened):
                    returned = await self._call(trace, question)
        except (Exception, SystemExit) as error:
            frame = traceback.extract_tb(error.__traceback__)[2:3]  # the function's own
            where = "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in frame)
            cause = encodable(f"{type(error).__name__}: {error!s:.500}{where}")
            return Reply(failure="request_failed", text=cause)
        finally:
            self._note(opened)
        try:
            read = judgements_of if question.kind == "pick-all" else judgement_of
            text = json.dumps(read(returned, question), default=vars)
        except ValueError as error:
            return Reply(failure="malformed", text=str(error))
        return Reply(text=text, from_text_alone=not trace.description_read)

    def _note(self, opened: OpenedFiles) -> None:
        self._check_files(opened)
        self._opened.read |= opened.read
        self._opened.written |= opened.written
        if self._record:
            self._record.note(opened)

    async def _call(self, *arguments: object) -> object:
        with redirect_stdout(sys.stderr) if self._prints_to_stderr else nullcontext():
            returned = self._function(*arguments)
        return await returned if inspect.isawaitable(returned) else returned

    async def close(self) -> None:
        self._slots = asyncio.Semaphore(self.config.concurrency)  # it is tied to a loop
        if "source" in self._version and Version(self._function).hash != self._version["source"]:
            log.warning(
                "%s changed a value that it refers to, so another run would be a new version and "
                "start afresh. If that value is only a log or a cache, give it a version by hand",
                self.name,
            )
