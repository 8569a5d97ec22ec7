"""The `python` backend: calls `function(trace, question)`, behind the cache like any model."""

import asyncio
import inspect
import json
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, redirect_stdout
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.reading import Reads, ReadText, needs_steps
from tracejury.core.records import Trace, digest
from tracejury.core.rubric import Question
from tracejury.core.store.traces import DESCRIBING
from tracejury.core.workspace import Workspace
from tracejury.models.caller import Caller
from tracejury.models.functions.files import FileRecord, OpenedFiles, watching
from tracejury.models.functions.judgement import judgement_of, judgements_of
from tracejury.models.functions.spot_check import answers_differ
from tracejury.models.functions.version import Version
from tracejury.models.interface import Model, Placement, Reply, Request, encodable

_DESCRIPTION = ("metadata", *DESCRIBING)
"""What can change of a stored trace."""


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
    values = {each.name: getattr(trace, each.name) for each in fields(Trace)}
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
    ) -> None:
        """`on_loading` is given for a function that the config names."""
        super().__init__(name, config)
        self._function = function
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
        if "source" not in self._version:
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
            file = self._artifacts / "functions" / f"{digest(self.fingerprint)}.jsonl"
            record = FileRecord(file, self._root)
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

    @property
    def window(self) -> int:
        return self.config.concurrency if inspect.iscoroutinefunction(self._function) else 1

    @property
    def placement(self) -> Placement:
        return "elsewhere"

    def key_of(self, request: Request) -> Mapping[str, object]:
        trace, question = request.reading()
        values = {each.name: getattr(trace, each.name) for each in fields(Trace)}
        values["episode"] = [asdict(step) for step in trace.episode]
        shown = {name: value for name, value in values.items() if value and name != "key"}
        asked = question.model_dump(exclude_defaults=True)
        return {"trace": shown, "question": asked, "sample": request.sample}

    def text_key_of(self, request: Request) -> Mapping[str, object]:
        trace, _ = request.reading()
        blank: dict[str, Any] = dict.fromkeys(DESCRIBING)
        bare = replace(trace, metadata={}, **blank)
        return {**self.key_of(replace(request, trace=bare)), "from_text_alone": True}

    async def ask(self, request: Request) -> Reply:
        stored, question = request.reading()
        trace, opened = _watched(stored, question), OpenedFiles()
        try:
            async with self._slots:
                with watching(opened):
                    returned = await self._call(trace, question)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[2:3]  # the function's own
            where = "".join(f" ({Path(f.filename).name}, line {f.lineno})" for f in frame)
            cause = encodable(f"{type(error).__name__}: {error!s:.500}{where}")
            return Reply(failure="request_failed", text=cause)
        finally:
            self._note(opened)
        try:
            read = judgements_of if question.kind == "pick-all" else judgement_of
            text = json.dumps(read(returned, question), default=asdict)
        except ValueError as error:
            return Reply(failure="malformed", text=str(error))
        return Reply(text=text, from_text_alone=not trace.description_read)

    def _note(self, opened: OpenedFiles) -> None:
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
