"""How a rubric is laid out in Argilla, and what a filled-in form means. It does no I/O."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tracejury.annotate.argilla.colours import set_apart
from tracejury.annotate.argilla.text import from_units
from tracejury.core.records import FIELDS, Field, Span, Trace, Verdict
from tracejury.core.rubric import Question, Rubric
from tracejury.core.sentences import first_tokens


def unused(name: str, taken: Container[str]) -> str:
    """`name`, lengthened until it is none of the user's names."""
    return unused(f"{name}_", taken) if name in taken else name


def cannot_tell(question: Question) -> str:
    return unused("cannot_tell", question.labels)


def not_applicable(question: Question) -> str:
    return unused("not_applicable", question.labels)


@dataclass(frozen=True)
class Passage:
    """What some questions read: a field, or its beginning.

    Argilla allows one span question a field, so they share one, with a span label each.
    """

    name: str
    evidence_name: str
    field: Field
    tokens: int | None
    questions: tuple[str, ...]

    @cached_property
    def _marks(self) -> dict[str, str]:
        return set_apart([*self.questions, *(f"judges:{name}" for name in self.questions)])

    def mark(self, question: str, *, by_judges: bool = False) -> str:
        """A span label. The judges' evidence has its own, and is never pulled as the person's."""
        return self._marks[f"judges:{question}" if by_judges else question]

    @property
    def title(self) -> str:
        return f"{self.field}, first {self.tokens} tokens" if self.tokens else self.field

    def text(self, trace: Trace) -> str:
        whole = trace.text(self.field)
        return first_tokens(whole, self.tokens) if self.tokens else whole


class Form:
    def __init__(self, rubric: Rubric) -> None:
        self.rubric = rubric
        self.comment = self.name("comment")
        readers: dict[tuple[Field, int | None], list[str]] = {}
        for name, question in rubric.questions.items():
            readers.setdefault((question.reads, question.first_tokens), []).append(name)
        self.passages = []
        for field, tokens in sorted(readers, key=lambda k: (FIELDS.index(k[0]), not k[1], k[1])):
            name = f"{field}_first_{tokens}" if tokens else field
            evidence, questions = self.name(f"{name}_evidence"), tuple(readers[field, tokens])
            self.passages.append(Passage(self.name(name), evidence, field, tokens, questions))

    def name(self, wanted: str) -> str:
        """Fields and questions share one namespace, in which the rubric's questions come first."""
        return unused(wanted, self.rubric.questions)

    def passage(self, question: str) -> Passage:
        return next(passage for passage in self.passages if question in passage.questions)

    def askable(self, trace: Trace) -> list[str]:
        """The questions that apply to this trace under some answers to the earlier ones."""
        names: list[str] = []
        for name, question in self.rubric.questions.items():
            if trace.text(question.reads).strip() and set(question.when) <= set(names):
                names.append(name)
        return names

    def read(self, trace: Trace, values: Mapping[str, Any]) -> dict[str, Verdict | None]:
        """A verdict for each question that applies, or None where the person gave no answer."""
        given = {name: entry["value"] for name, entry in values.items()}
        comment = str(given.get(self.comment) or "").strip()
        labels: dict[str, str] = {}
        verdicts: dict[str, Verdict | None] = {}
        for name, question in self.rubric.questions.items():
            if not question.applies(trace, labels):
                continue
            choice, passage = given.get(name), self.passage(name)
            text, drawn = passage.text(trace), given.get(passage.evidence_name) or ()
            marks = [mark for mark in drawn if mark["label"] == passage.mark(name)]
            places = sorted({from_units(text, mark["start"], mark["end"]) for mark in marks})
            spans = tuple(
                Span(passage.field, start, end, "given", checked=True)
                for start, end in places
                if text[start:end].strip()
            )
            if choice in question.labels:
                labels[name] = choice
                verdicts[name] = Verdict(label=choice, spans=spans, rationale=comment)
            elif choice == cannot_tell(question):
                verdicts[name] = Verdict(status="unsure", spans=spans, rationale=comment)
            else:
                verdicts[name] = None
        return verdicts
