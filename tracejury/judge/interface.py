"""What the run loop needs of a judge."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Protocol, runtime_checkable

from tracejury.core.reading import Reads, needs_steps
from tracejury.core.records import Trace, Verdict
from tracejury.core.rubric import Example, NamedQuestion, Question, Rubric
from tracejury.judge.windows import Window
from tracejury.models.caller import Caller, together
from tracejury.models.interface import Model


@dataclass(frozen=True, kw_only=True)
class Case:
    """Some of a rubric's questions about one trace. Each reads `question.text_of(trace)`."""

    trace: Trace
    rubric: Rubric
    names: tuple[str, ...]
    sample: int = 0
    earlier: Mapping[str, tuple[str, list[str]]] = field(default_factory=dict)
    """The label and the evidence of each question that these depend on."""
    excerpt: bool = False
    """A field is shown only in part."""
    window: Window | None = None
    """The steps to show a prompted judge. Without it, the short fields are shown."""

    @property
    def examples(self) -> list[Example]:
        return [e for e in self.rubric.examples if e.labels.keys() & set(self.names)]

    @cached_property
    def in_steps(self) -> bool:
        """Whether the short fields cannot tell it."""
        asked = (self.rubric.questions[name].reads for name in self.names)
        return any(needs_steps(self.trace, reads) for reads in asked)

    @property
    def questions(self) -> dict[str, Question]:
        return {name: self.rubric.questions[name] for name in self.names}

    @property
    def readings(self) -> list[Reads]:
        """What the questions read, each once."""
        return list(dict.fromkeys(question.reads for question in self.questions.values()))

    def only(self, names: Iterable[str]) -> "Case":
        """With only these questions, in the rubric's order."""
        kept = set(names)
        if kept.issuperset(self.names):
            return self
        return replace(self, names=tuple(name for name in self.names if name in kept))

    def reading(self, reads: Reads) -> "Case":
        """With only the questions that read this."""
        return self.only(name for name, each in self.questions.items() if each.reads == reads)

    @property
    def question(self) -> NamedQuestion:
        """Of a case that has just one."""
        (name,) = self.names
        return _named(_Naming(id(self.rubric), name, self.rubric))


@dataclass(frozen=True)
class _Naming:
    """A rubric has no hash, so it is known by its id, which stays its own while it is held here."""

    identity: int
    name: str
    rubric: Rubric = field(compare=False)


@lru_cache(maxsize=128)
def _named(naming: _Naming) -> NamedQuestion:
    return naming.rubric.named(naming.name)


@runtime_checkable
class Judge(Protocol):
    """Takes a trace and a question, and gives a verdict. Whatever it computes, its model does."""

    model: Model

    @property
    def method(self) -> str:
        """Names the way of asking, prompt template included."""

    @property
    def fingerprint(self) -> dict[str, object]:
        """When this changes, the judge has a new version."""
        return self.model.fingerprint | {"method": self.method}

    @property
    def prompted(self) -> bool:
        """Whether it writes the trace into a prompt, and so can take a `Case.window`."""
        return False

    @property
    def sees_metadata(self) -> bool:
        """Whether its label can go by what may change of a trace."""
        return False

    @property
    def may_abstain(self) -> bool:
        """Whether "can't tell" is an answer of its own, and not something to be mended."""
        return False

    async def check_version(self, cases: Callable[[], Iterable[Case]], caller: Caller) -> None:
        """Before a run on these cases of one question each. It may change the `fingerprint`."""
        return

    def skips(self, name: str, question: Question) -> str | None:
        """Why this judge cannot answer the question, if so."""
        return None

    def decide(self, name: str, verdict: Verdict) -> Verdict:
        """The last word on a question, once its windows are joined."""
        return verdict

    async def answer(self, case: Case, caller: Caller) -> Verdict:
        """The verdict on a case with one question. Spans are those of `case.trace`."""

    async def answer_all(self, case: Case, caller: Caller) -> dict[str, Verdict]:
        """Only a judge that answers several questions in one call needs its own."""
        each = (self.answer(case.only([name]), caller) for name in case.names)
        return dict(zip(case.names, await together(each), strict=True))
