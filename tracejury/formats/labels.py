"""Makes labels of a row, long or wide. They are checked against the rubric, not the traces."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast, get_args

from tracejury.core.errors import InputError, listing
from tracejury.core.records import RaterKind, Stage, Status, Verdict
from tracejury.core.rubric import Rubric
from tracejury.formats.cells import as_count, as_name, as_text, is_empty
from tracejury.formats.columns import Columns, find_column
from tracejury.formats.delimited import unguarded
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.verdicts import (
    one_of,
    read_probabilities,
    read_probability,
    read_quotes,
    read_spans,
)

USUAL_COLUMNS = {
    "trace": ("id", "trace_id", "item", "item_id"),
    "set": (),
    "question": ("criterion",),
    "rater": ("annotator", "reviewer", "judge", "labeler", "labeller", "coder", "rater_id"),
    "label": ("verdict", "rating", "annotation", "judgement", "judgment"),
    "evidence": ("quote", "quotes"),
    "spans": (),
    "rationale": ("comment", "comments", "note", "notes", "explanation"),
    "kind": (),
    "rater_version": (),
    "fingerprint": (),
    "stage": (),
    "status": (),
    "sample": (),
    "probability": (),
    "probabilities": (),
    "unplaced": (),
    "rubric": (),
}
_STATUSES = [status for part in get_args(Status) for status in get_args(part)]
_UNSURE = ("can't tell", "can’t tell", "cannot tell")


@dataclass(frozen=True, slots=True, kw_only=True)
class Entry:
    """A label as a file gives it, with names in place of the store's keys."""

    trace: str
    set: str
    question: str
    rater: str
    kind: RaterKind
    rater_version: int | None
    fingerprint: str
    rubric: str
    sample: int
    stage: Stage
    verdict: Verdict
    quotes: list[str]


class LabelReader:
    """Reads the rows of one file."""

    def __init__(
        self,
        path: Path,
        rubric: Rubric,
        *,
        kind: RaterKind,
        mapping: Mapping[str, str] | None,
        raters: Sequence[str],
        question: str | None,
        values: Mapping[str, str] | None,
    ) -> None:
        self._rubric, self._kind = rubric, kind
        self._raters = [tuple(map(str.strip, rater.partition("=")[::2])) for rater in raters]
        self._question = question and self._question_named(question)
        self._values = {a.strip().casefold(): b.strip() for a, b in (values or {}).items()}
        self.columns = Columns(path, USUAL_COLUMNS, mapping)
        self.wide: dict[str, str] = {}
        """The column that was read for each rater or question of a wide file."""
        self.empty = 0
        labels = [label for q in rubric.questions.values() for label in q.labels]
        for target in self._values.values():
            if target.casefold() not in ("", *_UNSURE, *map(str.casefold, labels)):
                scale = listing(list(dict.fromkeys(labels)))
                raise InputError(f'--value: "{target}" is not a label of {rubric.name} ({scale})')
        if len({name.casefold() for name, _ in self._raters}) < len(self._raters):
            raise InputError("--rater names one rater twice")

    @property
    def expected(self) -> set[str]:
        wide = {column or name for name, column in self._raters}
        return self.columns.expected | wide | set(self._rubric.questions)

    def entries(self, row: Row) -> list[Entry]:
        cells = row.cells if row.typed else {k: unguarded(v) for k, v in row.cells.items()}
        given = {field: cells[column] for field, column in self.columns.match(cells).items()}
        found = [self._entry(given | part) for part in self._parts(cells, given)]
        self.empty += found.count(None)
        return [entry for entry in found if entry]

    def _parts(
        self, cells: Mapping[str, Any], given: Mapping[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """What differs between the labels of one row: one for each rater, or for each question."""
        columns = {name: find_column(column or name, cells) for name, column in self._raters}
        if len(self._raters) > 1 or any(columns.values()) or any(c for _, c in self._raters):
            for name, column in columns.items():
                if column:
                    self.wide[f"rater {name}"] = column
                    shared = {k: None for k in given if k not in ("trace", "set", "question")}
                    kept = {k: given.get(k) for k in ("stage", "sample")}
                    yield shared | kept | {"rater": name, "label": cells[column]}
            return
        part = {}
        if self._raters:
            name = self._raters[0][0]
            if as_name(given.get("rater"), "rater").casefold() not in ("", name.casefold()):
                raise BadRow(f"its rater is {quoted(given['rater'])}, but --rater is {name}")
            part["rater"] = name
        asked = {q: c for q in self._rubric.questions if (c := find_column(q, cells))}
        if "label" in given or "status" in given or not asked:
            yield part
            return
        for question, column in asked.items():
            self.wide[f"question {question}"] = column
            own = {"evidence": None, "spans": None} if len(asked) > 1 else {}
            yield part | own | {"question": question, "label": cells[column]}

    def _entry(self, given: Mapping[str, Any]) -> Entry | None:
        """None for an empty cell, which is no label."""
        value = as_name(given.get("label"), "label")
        value = self._values.get(value.casefold(), value)
        status = one_of(given.get("status"), "status", _STATUSES)
        if not value and status in ("", "ok"):
            return None
        question = self._question_of(given.get("question"))
        scale = list(self._rubric.questions[question].labels)
        label = next((name for name in scale if name.casefold() == value.casefold()), None)
        if value and not label and value.casefold() not in _UNSURE:
            raise BadRow(
                f"{quoted(value)} is not a label of {question} ({', '.join(scale)}); "
                "correct it, or translate it with --value FROM=TO"
            )
        implied = "ok" if label else "unsure" if value else status
        if status not in ("", implied):
            raise BadRow(f"the label {quoted(value)} cannot go with the status {status}")
        for name in ("trace", "rater"):
            if is_empty(given.get(name)):
                raise BadRow(f"it names no {name}")
        kind = one_of(given.get("kind"), "kind", get_args(RaterKind)) or self._kind
        return Entry(
            trace=as_text(given["trace"], "trace"),
            set=as_name(given.get("set"), "set"),
            question=question,
            rater=as_name(given["rater"], "rater"),
            kind=cast(RaterKind, kind),
            rater_version=_count(given, "rater_version"),
            fingerprint=as_name(given.get("fingerprint"), "fingerprint"),
            rubric=as_name(given.get("rubric"), "rubric"),
            sample=_count(given, "sample") or 0,
            stage=cast(Stage, one_of(given.get("stage"), "stage", get_args(Stage)) or "blind"),
            quotes=read_quotes(given.get("evidence"), "evidence"),
            verdict=Verdict(
                status=cast(Status, implied),
                label=label,
                probability=read_probability(given.get("probability")),
                probabilities=read_probabilities(given.get("probabilities"), scale),
                spans=read_spans(given.get("spans"), checked=kind == "human"),
                unplaced=tuple(read_quotes(given.get("unplaced"), "unplaced")),
                rationale=as_text(given.get("rationale"), "rationale"),
            ),
        )

    def _question_of(self, cell: object) -> str:
        if name := as_name(cell, "question"):
            question = self._question_named(name)
            if self._question not in (None, question):
                raise BadRow(f"its question is {question}, but --question is {self._question}")
            return question
        questions = list(self._rubric.questions)
        if not self._question and len(questions) > 1:
            raise BadRow(f"it names no question ({listing(questions)}); give one with --question")
        return self._question or questions[0]

    def _question_named(self, name: str) -> str:
        questions = list(self._rubric.questions)
        if (question := find_column(name, questions)) is None:
            known = f"{self._rubric.name} ({listing(questions)})"
            raise BadRow(f"{quoted(name)} is not a question of the rubric {known}")
        return question

    def check_columns(self) -> None:
        """After the last row: a column that the whole file lacks is one fault, not one a row."""
        columns = self.columns
        columns.check_mapped()
        if not columns.seen:
            return
        if "trace" not in columns.used:
            raise columns.lacks("column of trace ids", ". Name it with --map trace=COLUMN")
        for name, column in self._raters:
            if (column or len(self._raters) > 1) and f"rater {name}" not in self.wide:
                raise columns.lacks(f'column "{column or name}" (--rater)')
        if not (self.wide or "label" in columns.used or "status" in columns.used):
            advice = ". Name it with --map label=COLUMN, or each rater's with --rater NAME=COLUMN"
            raise columns.lacks("column of labels", advice)
        if not (self._raters or "rater" in columns.used):
            raise columns.lacks("column of raters", ". Say who labelled with --rater NAME")


def _count(given: Mapping[str, Any], name: str) -> int | None:
    return None if is_empty(given.get(name)) else as_count(given[name], name)
