"""What the run loop needs of a judge."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from tracejury.core.records import Trace, Verdict
from tracejury.core.rubric import Question, Rubric
from tracejury.models.caller import Caller
from tracejury.models.interface import Model


@dataclass(frozen=True, kw_only=True)
class Case:
    """Some of a rubric's questions about one trace, whose fields hold just what is to be read."""

    trace: Trace
    rubric: Rubric
    names: tuple[str, ...]
    sample: int = 0
    earlier: Mapping[str, tuple[str, list[str]]] = field(default_factory=dict)
    """The label and the evidence of each question that these depend on."""
    excerpt: bool = False
    """A field is shown only in part."""

    @property
    def questions(self) -> dict[str, Question]:
        return {name: self.rubric.questions[name] for name in self.names}


@runtime_checkable
class Judge(Protocol):
    model: Model

    @property
    def method(self) -> str:
        """Names the way of asking, prompt template included. It is part of the judge's version."""

    def skips(self, name: str, question: Question) -> str | None:
        """Why this judge cannot answer the question, if so."""
        return None

    async def answer(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        """A verdict for each of the case's questions. Spans are offsets into `case.trace`."""
