"""How a rubric is laid out in Argilla, and what a filled-in form means. It does no I/O."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

from tracejury.annotate.argilla.passages import Passage, as_field, from_units
from tracejury.annotate.review.layout import readings
from tracejury.core.question import NO, YES, Member
from tracejury.core.records import Span, Trace, Verdict
from tracejury.core.rubric import Question, Rubric

_STEPS = "steps"


def unused(name: str, taken: Container[str]) -> str:
    """`name`, lengthened until it is none of the user's names."""
    return unused(f"{name}_", taken) if name in taken else name


def cannot_tell(question: Question) -> str:
    return unused("cannot_tell", question.labels)


def none_of(question: Question) -> str:
    return unused("none_of_these", question.labels)


def not_applicable(question: Question) -> str:
    return unused("not_applicable", question.labels)


@dataclass(frozen=True)
class Filled:
    verdicts: dict[str, Verdict | None]
    """For each question that applies; None where the person gave no answer."""
    astray: list[str]
    """The questions with evidence that was marked wholly outside what they read."""


class Form:
    """With a field for each text of a single turn, or else `in_steps`, with one for all steps."""

    def __init__(self, rubric: Rubric, *, in_steps: bool = False) -> None:
        self.rubric, self.in_steps = rubric, in_steps
        self.comment = self.name("comment")
        self.passages = []
        for part in [None] if in_steps else readings(rubric):
            name = _STEPS
            if part:
                name = f"{part.field}_first_{part.tokens}" if part.tokens else part.field
            questions = {n: rubric.questions[n] for n in (part or rubric).questions}
            names = self.name(name), self.name(f"{name}_evidence")
            self.passages.append(Passage(part, questions, *names))

    @classmethod
    def of(cls, rubric: Rubric, fields: Container[str]) -> "Form":
        """That of a dataset, or a record, with fields of these names."""
        return cls(rubric, in_steps=unused(_STEPS, rubric.written) in fields)

    def name(self, wanted: str) -> str:
        """Fields and questions share one namespace, in which the rubric's questions come first."""
        return unused(wanted, self.rubric.written)

    def passage(self, question: str) -> Passage:
        return next(passage for passage in self.passages if question in passage.questions)

    def shows_all(self, trace: Trace, fields: Mapping[str, str]) -> bool:
        """Whether a record holds all that is read of the trace, laid out as it would be now.

        Release 0.1.0 left out the reasoning of earlier turns.
        """
        for passage in self.passages:
            text = passage.of(trace).text
            if self.in_steps:
                return fields[passage.name] == as_field(text)
            if any(q.text_of(trace).text != text for q in passage.questions.values()):
                return False
        return True

    def read(self, trace: Trace, values: Mapping[str, Any]) -> Filled:
        given = {name: entry["value"] for name, entry in values.items()}
        comment = str(given.get(self.comment) or "").strip()
        texts = {passage.name: passage.of(trace) for passage in self.passages}
        labels: dict[str, str] = {}
        filled = Filled({}, [])
        for name, question in self.rubric.questions.items():
            if not question.applies(trace, labels):
                continue
            choice, passage = given.get(self.rubric.written_as(name)), self.passage(name)
            shown, drawn = texts[passage.name], given.get(passage.evidence_name) or ()
            marks = [mark for mark in drawn if mark["label"] == passage.mark(name)]
            found: list[Span] = []
            for start, end in sorted({from_units(shown.text, m["start"], m["end"]) for m in marks}):
                found += (inside := shown.spans(name, start, end))
                if not inside and shown.text[start:end].strip():
                    filled.astray.append(name)
            spans = tuple(dict.fromkeys(found))
            if isinstance(question, Member):
                choice = _on_member(question, choice or [], marked=bool(spans))
            if choice in question.labels:
                labels[name] = choice
                filled.verdicts[name] = Verdict(label=choice, spans=spans, rationale=comment)
            elif choice == cannot_tell(question):
                filled.verdicts[name] = Verdict(status="unsure", spans=spans, rationale=comment)
            else:
                filled.verdicts[name] = None
        return filled


def _on_member(member: Member, ticked: list[str], *, marked: bool) -> str | None:
    """Marking evidence for a label ticks it. "Can't tell" is about the labels that are not ticked.

    None where nothing is ticked, or "none" is ticked together with a label.
    """
    whole = member.whole
    against = none_of(whole) in ticked and not set(ticked).isdisjoint(whole.labels)
    if not ticked or against or not_applicable(whole) in ticked:
        return None
    if member.label in ticked or marked:
        return YES
    return cannot_tell(member) if cannot_tell(whole) in ticked else NO
