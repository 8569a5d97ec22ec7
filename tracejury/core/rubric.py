"""Rubrics: the questions that raters answer, and what makes two versions differ."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import (
    PrivateAttr,
    SerializerFunctionWrapHandler,
    field_serializer,
    field_validator,
    model_validator,
)

from tracejury.core.errors import InputError, listing
from tracejury.core.question import NO, YES, Member, as_labels
from tracejury.core.question import NamedQuestion as NamedQuestion
from tracejury.core.question import Question as Question
from tracejury.core.toml import Mistake, Section, TomlError, line_of, parse_toml

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")


class Example(Section):
    """A worked case that is shown to judges."""

    prompt: str = ""
    reasoning: str = ""
    answer: str = ""
    replies: str = ""
    actions: str = ""
    transcript: str = ""
    labels: dict[str, str]
    why: str = ""

    @property
    def texts(self) -> dict[str, str]:
        """Those that it has."""
        names = ("prompt", "transcript", "reasoning", "actions", "replies", "answer")
        return {name: text for name in names if (text := getattr(self, name))}


@dataclass(frozen=True)
class _Source:
    """The text that a rubric was parsed from. It does not make two rubrics differ."""

    text: str = field(default="", compare=False)
    content: str = field(default="", compare=False)


class Rubric(Section):
    name: str
    instructions: str = ""
    notes: list[str] = []  # noqa: RUF012
    examples: list[Example] = []  # noqa: RUF012
    negative_on: list[str] = []  # noqa: RUF012
    """Questions that go together in datasets: a negative of one must be negative on all."""
    questions: dict[str, Question]
    """What labels are stored under. A pick-all is here as its members; `written` has it whole."""
    _source: _Source = PrivateAttr(_Source())

    @model_validator(mode="before")
    @classmethod
    def _examples_by_member(cls, table: Any) -> Any:
        if not isinstance(table, dict) or not isinstance(table.get("examples"), list):
            return table
        asked = cls.model_validate({key: table[key] for key in table if key != "examples"}).written
        families = {name: list(q.labels) for name, q in asked.items() if q.kind == "pick-all"}
        examples = list(table["examples"])
        for number, each in enumerate(examples):
            if isinstance(each, dict) and isinstance(each.get("labels"), dict):
                examples[number] = each | {"labels": _by_member(each["labels"], families, number)}
        return table | {"examples": examples}

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not NAME.fullmatch(name):
            raise ValueError(f'"{name}" must be at most 64 letters, digits, "_" or "-"')
        return name

    @field_validator("questions")
    @classmethod
    def _with_members(cls, given: dict[str, Question]) -> dict[str, Question]:
        if not given:
            raise ValueError("a rubric needs at least one [questions.NAME] table")
        questions: dict[str, Question] = {}
        for name, written in _written(given).items():
            if not NAME.fullmatch(name):
                raise Mistake('its name must be at most 64 letters, digits, "_" or "-"', name)
            question = written.model_copy(update={"when": _when(name, written, questions)})
            if question.kind != "pick-all":
                questions[name] = question
                continue
            for label in question.labels:
                questions[f"{name}.{label}"] = Member.of(name, question, label)
        return questions

    @field_serializer("questions", mode="wrap")
    def _as_written(self, _: object, serialize: SerializerFunctionWrapHandler) -> Any:
        return serialize(self.written)

    @model_validator(mode="after")
    def _check_examples(self) -> Self:
        for number, example in enumerate(self.examples):
            for name, label in example.labels.items():
                _check_labels(name, [label], self.questions, "examples", number, "labels")
        return self

    @model_validator(mode="after")
    def _check_negative_on(self) -> Self:
        for name in self.negative_on:
            if name not in self.questions or not self.questions[name].positive:
                sided = listing([each for each, q in self.questions.items() if q.positive])
                problem = f'"{name}" is not a question with positive labels ({sided})'
                raise Mistake(problem, "negative_on")
        return self

    @property
    def content(self) -> str:
        """The canonical form, whose hash is the version: comments and defaults do not count."""
        return self.model_dump_json(exclude_defaults=True)

    @property
    def text(self) -> str | None:
        """As it was written, with comments. None if it was not parsed, or is a changed copy."""
        return self._source.text if self._source.content == self.content else None

    @property
    def written(self) -> dict[str, Question]:
        """The questions as the file has them and a form shows them: a pick-all is one."""
        return _written(self.questions)

    def members(self, name: str) -> dict[str, str]:
        """For each label of a pick-all, its name in `questions`. Empty for any other name."""
        return _members(name, self.questions)

    def written_as(self, name: str) -> str:
        """The name in `written` of one in `questions`."""
        question = self.questions[name]
        return question.family if isinstance(question, Member) else name

    def expanded(self, names: Iterable[str]) -> list[str]:
        """Names that a user gave, with a pick-all's members in its place."""
        return [each for name in names for each in self.members(name).values() or [name]]

    def named(self, name: str) -> NamedQuestion:
        """A question, or a pick-all as a whole."""
        question = self.questions.get(name) or self.written[name]
        fields = {each: getattr(question, each) for each in Question.model_fields}
        return NamedQuestion.model_construct(**fields, name=name)

    def question(self, name: str) -> Question:
        if name in self.questions:
            return self.questions[name]
        if members := list(self.members(name).values()):
            raise InputError(f"{name} is a pick-all; name one of its labels ({listing(members)})")
        known = listing(list(self.members(name.partition(".")[0]).values() or self.written))
        raise InputError(f'"{name}" is not a question of the rubric {self.name} ({known})')


def parse_rubric(text: str, name: str, *, source: str | None = None) -> Rubric:
    """The rubric in the text of `rubrics/NAME.toml`. Its first mistake is a `TomlError`."""
    source = source or f"rubrics/{name}.toml"
    rubric = parse_toml(text, Rubric, source)
    if rubric.name != name:
        problem = f'name is "{rubric.name}"; make it "{name}", like the file'
        raise TomlError(source, line_of(text, ["name"]), problem)
    rubric._source = _Source(text.replace("\r\n", "\n"), rubric.content)
    return rubric


def _written(questions: Mapping[str, Question]) -> dict[str, Question]:
    return dict(
        (each.family, each.whole) if isinstance(each, Member) else (name, each)
        for name, each in questions.items()
    )


def _members(family: str, questions: Mapping[str, Question]) -> dict[str, str]:
    return {
        each.label: name
        for name, each in questions.items()
        if isinstance(each, Member) and each.family == family
    }


def _when(name: str, question: Question, earlier: Mapping[str, Question]) -> dict[str, Any]:
    """Its conditions, checked. One on a pick-all becomes one on that label's member."""
    when: dict[str, Any] = {}
    for other, labels in question.conditions.items():
        if not (members := _members(other, earlier)):
            _check_labels(other, labels, earlier, name, "when")
            when[other] = question.when[other]
        elif len(labels) == 1 and labels[0] in members:
            when[members[labels[0]]] = YES
        else:
            raise Mistake(f"name one label of {other} ({listing(list(members))})", name, "when")
    return when


def _by_member(
    labels: dict[str, Any], families: Mapping[str, list[str]], example: int
) -> dict[str, Any]:
    """An example lists a pick-all's labels that apply, and the others do not."""
    found = {}
    for name, given in labels.items():
        if name not in families:
            found[name] = as_labels(given)
            continue
        ticked = as_labels(given if isinstance(given, list) else [given])
        for label in ticked:
            if label not in families[name]:
                problem = f'"{label}" is not a label of {name} ({listing(families[name])})'
                raise Mistake(problem, "examples", example, "labels")
        found |= {f"{name}.{label}": YES if label in ticked else NO for label in families[name]}
    return found


def _check_labels(
    name: str, labels: list[str], known: Mapping[str, Question], *place: str | int
) -> None:
    if name not in known:
        names = listing(list(_written(known)))
        raise Mistake(f'"{name}" is not an earlier question ({names})', *place)
    for label in labels:
        if label not in known[name].labels:
            scale = listing(list(known[name].labels))
            raise Mistake(f'"{label}" is not a label of {name} ({scale})', *place)


@dataclass(frozen=True, slots=True)
class RubricVersion:
    """A rubric as the store recorded it, shown as `refusal@3`."""

    key: int
    number: int
    rubric: Rubric

    def __str__(self) -> str:
        return f"{self.rubric.name}@{self.number}"
