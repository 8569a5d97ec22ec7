"""A rubric's question, in its four kinds.

| `kind` | In the file | A form shows |
|---|---|---|
| `rate` | `labels` with `positive` | One choice among `labels`, with their definitions |
| `category` | `labels` alone | The same, with no label marked as positive |
| `score` | `scale = [1, 10]` | One choice among `labels`, "1" to "10", in a row; few have words |
| `pick-all` | `labels` with `choose = "any"` | A tick box for each label, with spans of its own |

A pick-all is stored and measured as a family of yes/no questions, a `Member` for each label.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

from pydantic import field_serializer, field_validator, model_validator

from tracejury.core.errors import InputError
from tracejury.core.reading import READABLE, Reads, ReadText, has_text, union_of
from tracejury.core.records import Trace, Verdict, digest
from tracejury.core.steps import Part, Step, parts_of
from tracejury.core.toml import Mistake, Section

Kind = Literal["rate", "category", "score", "pick-all"]
YES, NO = "Yes", "No"
"""The labels of a `Member`: ticked, and not ticked."""
NONE = "none"
"""In a file or a form, the answer to a pick-all when no label applies."""
MOST_POINTS = 101

_TICKABLE = re.compile(r"\w[\w -]{0,63}")
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,9})(?:\.0*)?")


def as_labels(given: Any) -> Any:
    """A score's labels may be written as numbers, alone or in a list."""
    if isinstance(given, list):
        return [str(each) if type(each) is int else each for each in given]
    return str(given) if type(given) is int else given


class Question(Section):
    ask: str
    reads: Reads
    """One name, or a tuple of several. `reads_name` puts either into words."""
    labels: dict[str, str] = {}  # noqa: RUF012
    """Each label's definition, in the order of the scale. A score has every point, as text."""
    positive: list[str] = []  # noqa: RUF012
    """Empty unless the kind is `rate`."""
    evidence: Literal["quotes", "sentences", "none"] = "quotes"
    statement: str | None = None
    """What an entailment judge tests each sentence against."""
    when: dict[str, str | list[str]] = {}  # noqa: RUF012
    """Labels of earlier questions without which this one does not apply."""
    first_tokens: int | None = None
    scale: list[int] | None = None
    """A score's lowest and highest point."""
    choose: Literal["one", "any"] = "one"
    statements: dict[str, str] = {}  # noqa: RUF012
    """Of a pick-all, the `statement` of each label."""
    windows: list[str] | Literal["highest", "lowest"] | None = None
    """Which window of a long trace decides a score or a category. See `ascending`."""

    @model_validator(mode="before")
    @classmethod
    def _every_point(cls, table: Any) -> Any:
        if not isinstance(table, dict) or table.get("scale") is None:
            return table
        scale, words = table["scale"], table.get("labels", {})
        if not (isinstance(scale, list) and [type(end) for end in scale] == [int, int]):
            raise Mistake("must be the lowest and the highest whole number, as in [1, 10]", "scale")
        if not 1 <= scale[1] - scale[0] < MOST_POINTS:
            raise Mistake(f"must rise, and have at most {MOST_POINTS} points", "scale")
        if not isinstance(words, dict):
            raise Mistake('must give words for points, as in { 1 = "None", 5 = "All" }', "labels")
        points = [str(point) for point in range(scale[0], scale[1] + 1)]
        for name in words:
            if name not in points:
                raise Mistake(f"is no point of the scale {scale[0]} to {scale[1]}", "labels", name)
        return table | {"labels": {point: words.get(point, "") for point in points}}

    @field_serializer("labels")
    def _as_written(self, labels: dict[str, str]) -> dict[str, str]:
        return {name: words for name, words in labels.items() if words or not self.scale}

    @field_validator("reads", mode="before")
    @classmethod
    def _unite(cls, given: Any) -> Reads:
        names = given if isinstance(given, list | tuple) else [given]
        if not names or any(name not in READABLE for name in names):
            raise ValueError(f"must be one of {', '.join(READABLE)}, or a list of them")
        return union_of(names)

    @field_validator("labels", mode="before")
    @classmethod
    def _defined(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError('must give each label a definition, as in { code = "Programs.", ... }')
        return given

    @field_validator("positive", mode="before")
    @classmethod
    def _positive_labels(cls, given: Any) -> Any:
        if given == []:
            raise ValueError("must name some of the labels. For a category, leave it out")
        return as_labels(given)

    @field_validator("when", mode="before")
    @classmethod
    def _conditions(cls, given: Any) -> Any:
        return {k: as_labels(v) for k, v in given.items()} if isinstance(given, dict) else given

    @field_validator("windows", mode="before")
    @classmethod
    def _rule(cls, given: Any) -> Any:
        if not isinstance(given, list) and given not in ("highest", "lowest", None):
            raise ValueError('must be "highest" or "lowest" for a score, or a category\'s labels')
        return as_labels(given)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.ask.strip():
            raise Mistake("is empty; write the question", "ask")
        if len(self.labels) < 2:
            raise Mistake("needs at least two labels; for a score, write scale = [1, 10]", "labels")
        if any(not name or name != name.strip() for name in self.labels):
            raise Mistake("a label is empty, or begins or ends with a space", "labels")
        if len({name.casefold() for name in self.labels}) < len(self.labels):
            raise Mistake("two labels differ only in letter case; rename one", "labels")
        if self.first_tokens is not None and self.first_tokens < 1:
            raise Mistake("must be at least 1", "first_tokens")
        self._check_kind()
        for key in ("positive", "statements"):
            for name in getattr(self, key):
                if name not in self.labels:
                    raise Mistake(f'"{name}" is not a label ({", ".join(self.labels)})', key)
        if len(set(self.positive)) == len(self.labels):
            raise Mistake("must name some of the labels, and not all", "positive")
        return self

    def _check_kind(self) -> None:
        kind = self.kind
        if kind == "pick-all" and self.scale:
            raise Mistake("a score is one number; remove either choose or scale", "choose")
        if kind != "rate" and self.positive:
            raise Mistake(f"a {kind} has no positive labels; remove this line", "positive")
        if kind != "rate" and self.statement:
            fix = "write statements = { LABEL = ... }" if kind == "pick-all" else "remove this line"
            raise Mistake(f"is only for a question with positive labels; {fix}", "statement")
        if kind != "pick-all" and self.statements:
            raise Mistake('is only for a question with choose = "any"', "statements")
        for name in self.labels:
            if kind == "pick-all" and not _TICKABLE.fullmatch(name):
                raise Mistake(
                    'must be at most 64 letters, digits, spaces, "_" or "-"', "labels", name
                )
        if self.windows is None:
            return
        if kind in ("rate", "pick-all"):
            raise Mistake("the most positive window decides here; remove this line", "windows")
        if kind == "score" and isinstance(self.windows, list):
            raise Mistake('must be "highest" or "lowest" for a score', "windows")
        if kind == "category" and sorted(self.windows) != sorted(self.labels):
            every = ", ".join(f'"{name}"' for name in self.labels)
            raise Mistake(f"must list every label, the one that wins first: [{every}]", "windows")

    @property
    def kind(self) -> Kind:
        """Among a rubric's `questions` it is never `pick-all`, since a `Member` is a `rate`."""
        if self.choose == "any":
            return "pick-all"
        return "score" if self.scale else "rate" if self.positive else "category"

    def need_positive(self, name: str, purpose: str) -> None:
        """Refuses a category or a score. `purpose` is what needs two sides: "a threshold"."""
        if not self.positive:
            raise InputError(
                f"{name} is a {self.kind}, and {purpose} needs a question with positive labels"
            )

    @property
    def negative(self) -> list[str]:
        return [name for name in self.labels if name not in self.positive]

    @property
    def conditions(self) -> dict[str, list[str]]:
        return {name: [v] if isinstance(v, str) else v for name, v in self.when.items()}

    @property
    def meaning(self) -> str:
        """A hash of what a person's label depends on. When it changes, that label is stale."""
        limit = [self.first_tokens] if self.first_tokens else []
        return digest(self.ask, self.reads, sorted(self.labels.items()), *limit)

    @property
    def ascending(self) -> list[str]:
        """The labels from the most negative to the most positive, whichever way they are listed.

        Of a score or a category with `windows`, the last is the one that wins among windows.
        """
        listed = list(self.labels)
        if isinstance(self.windows, list):
            return self.windows[::-1]
        if self.windows == "lowest":
            return listed[::-1]
        if listed[0] in self.positive:
            listed.reverse()
        return sorted(listed, key=self.positive.__contains__)

    @property
    def points(self) -> list[int]:
        """What each label of a score is worth."""
        return [int(label) for label in self.labels] if self.scale else []

    @property
    def tolerance(self) -> int:
        """How many points two scores may differ and be no dispute: a tenth of the scale, and
        at least one. On up to three points, and for other kinds, there is none."""
        return max(1, (len(self.points) - 1) // 10) if len(self.points) > 3 else 0

    def side(self, label: str) -> bool | str:
        """Raters with the same side are taken to agree: whether it is positive, or the label."""
        return label in self.positive if self.positive else label

    def value_of(self, label: str) -> bool | int | str:
        """A score's points, or else the label's side. Inspect and Scout are given this."""
        return int(label) if self.scale else self.side(label)

    def label_spelled(self, text: str) -> str | None:
        """The label that this is, but for letter case and spaces around it."""
        spelled = text.strip().casefold()
        if self.scale and (number := _WHOLE_NUMBER.fullmatch(spelled)):  # a sheet may say 7.0
            spelled = str(int(number[1]))
        return next((name for name in self.labels if name.casefold() == spelled), None)

    def label_at(self, probability: float, threshold: float = 0.5) -> str:
        """The label for a probability of "positive". Each side's labels share its range evenly."""
        positive = probability >= threshold
        side = [name for name in self.ascending if (name in self.positive) == positive]
        low, high = (threshold, 1.0) if positive else (0.0, threshold)
        return side[min(len(side) - 1, int((probability - low) / ((high - low) or 1) * len(side)))]

    def nearest(self, label: str, *, positive: bool) -> str:
        """The label itself if it is on that side, and else the nearest label that is."""
        if (label in self.positive) == positive:
            return label
        return self.ascending[len(self.negative) - (not positive)]

    def cut_at(self, threshold: float | None, verdict: Verdict) -> Verdict:
        """With the label on that side of a fitted threshold where its probability is."""
        if threshold is None or verdict.label is None or verdict.probability is None:
            return verdict
        positive = verdict.probability >= threshold
        return replace(verdict, label=self.nearest(verdict.label, positive=positive))

    def probability_of_positive(self, probabilities: Mapping[str, float]) -> float | None:
        """From each label's. None if labels on both sides lack one, and so may share the rest."""
        if not self.positive:
            return None
        positive = sum(probabilities.get(name, 0.0) for name in set(self.positive))
        if probabilities.keys() >= set(self.positive) or sum(probabilities.values()) > 0.999:
            return min(1.0, positive)
        if probabilities.keys() >= set(self.negative):
            return max(0.0, 1 - sum(probabilities[name] for name in self.negative))
        return None

    def applies(self, trace: Trace, answers: Mapping[str, str | None]) -> bool:
        """Whether this question is asked, given the rater's labels for earlier questions."""
        met = all(answers.get(name) in labels for name, labels in self.conditions.items())
        return met and has_text(trace, self.reads)

    def text_of(self, trace: Trace) -> ReadText:
        """What it reads of the trace."""
        return ReadText(trace, self.reads, self.first_tokens)


class NamedQuestion(Question):
    """A question apart from its rubric."""

    name: str


class Member(Question):
    """One label of a pick-all, as a question of its own: `YES` if it is ticked, and else `NO`.

    Its name is `FAMILY.LABEL`. Its spans are that label's, and go only with `YES`. A form saves a
    verdict for every member of the family at once, so no tick at all is `NO` for each.
    """

    family: str
    """The pick-all's name."""
    label: str
    """The pick-all's label that this member stands for."""
    whole: Question
    """The pick-all as written. A form shows its `ask`, and `whole.labels[label]`."""

    @classmethod
    def of(cls, family: str, whole: Question, label: str) -> Self:
        """Its meaning leaves out the other labels, so adding one makes no answer stale."""
        own: dict[str, Any] = {
            "ask": f'{whole.ask} Does the label "{label}" apply?',
            "labels": {YES: whole.labels[label], NO: "It does not apply."},
            "positive": [YES],
            "statement": whole.statements.get(label),
            "statements": {},
            "choose": "one",
        }
        return cls.model_construct(**dict(whole) | own, family=family, label=label, whole=whole)


class ShownStep(NamedTuple):
    """A step as raters see it."""

    number: int
    """Its index in `trace.steps`."""
    step: Step
    part: Part
    text: str
    """Show this and not `step.text`, of which it may be only the beginning."""
    read_by: Mapping[str, int]
    """For each question that reads it, how many of its characters. Empty for context."""


def shown_steps(trace: Trace, questions: Mapping[str, Question]) -> list[ShownStep]:
    """The steps that a rater of these questions sees, in order.

    - Reasoning is shown only where it is read.
    - All other steps are context. An action or a reply cannot be judged without what the user
      asked and the tools returned.
    - A question on reasoning alone sees nothing after the last reasoning, and one with
      `first_tokens` nothing after the cut. What came of it would sway the label.
    """
    steps = trace.steps
    parts = parts_of(steps)
    seen: dict[int, int] = {}
    read_by: dict[int, dict[str, int]] = {}
    for name, question in questions.items():
        read = question.text_of(trace)
        sizes = {piece.number: len(piece.text) for piece in read.pieces}
        stops = read.is_cut or question.reads == "reasoning"
        for number in range(max(sizes, default=-1) + 1 if stops else len(steps)):
            if number in sizes:
                read_by.setdefault(number, {})[name] = sizes[number]
            if number in sizes or parts[number] != "reasoning":
                size = sizes.get(number, len(steps[number].text))
                seen[number] = max(size, seen.get(number, 0))
    return [
        ShownStep(number, steps[number], parts[number], text, read_by.get(number, {}))
        for number in sorted(seen)
        if (text := steps[number].text[: seen[number]]) or parts[number] == "result"
    ]
