"""Labels. They are added, and never changed; the schema's triggers decide which one is current."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tracejury.core.chunks import chunks
from tracejury.core.records import WITHDRAWN, Label, Origin, Span, Stage, Status, Verdict
from tracejury.core.store.archive import next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations

if TYPE_CHECKING:
    from tracejury.core.rubric import RubricVersion

_SERIES = "rubric = ? AND question = ? AND rater = ? AND sample = ? AND stage = ?"
_SLOT = f"{_SERIES} AND trace = ?"
_VOTE = """l.key, l.trace, l.rubric, l.rater, l.sample, l.stage, l.origin, l.batch,
           l.status, l.label, l.probability"""
_ADD = f"""INSERT INTO labels (key, trace, rubric, question, rater, sample, stage, origin, batch,
               status, label, probability, detail, seconds, created, operation, partly_read)
           VALUES ({next_key("labels")},?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"""


class Vote(NamedTuple):
    """A label without its evidence, for counting."""

    key: int
    trace: int
    rubric: int
    rater: int
    sample: int
    stage: Stage
    origin: Origin
    batch: int | None
    status: Status
    label: str | None
    probability: float | None


class Series(NamedTuple):
    """What a rater's slots share across the traces."""

    rubric: int
    question: str
    rater: int
    sample: int
    stage: Stage


Ballot = tuple[int, int, int, int, bool, int, float | None, bool]
"""A vote in numbers alone, for arrays: its key, its rank, its trace, its batch or 0, whether a run
gave it, its answer, its probability, and whether it was partly read. Answers count through the
labels, and then "can't tell", failure and withdrawal."""
OWN_CHOICE = -1
"""A ballot's batch, if a lead chose the trace on the page and labelled it outside any batch."""


class Brief(NamedTuple):
    """A label with its spans, and without its rationale."""

    key: int
    trace: int
    rubric: int
    question: str
    rater: int
    stage: Stage
    batch: int | None
    status: Status
    label: str | None
    spans: tuple[Span, ...]


class Tally(NamedTuple):
    """How many current labels one rater has under one rubric version, such as `refusal@2`."""

    rubric: str
    rater: int
    labels: int
    failed: int


class Labels:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def add(self, labels: Iterable[Label], *, again: bool = False) -> int:
        """Stores all of the labels or none, and returns how many were new.

        A label equal to the current one in its slot is not new, so repeating a write is harmless.
        With `again` it is stored all the same, as the newest.
        """
        added, operation = 0, None
        with self._db.transaction():
            for label in labels:
                stored = None if again else self.in_slot(label)
                if stored and stored == label:
                    self.repeat(stored, batch=label.batch)
                    continue
                verdict, operation = label.verdict, operation or self._operations.current()
                self._db.execute(
                    _ADD,
                    (
                        *(label.trace, label.rubric, label.question, label.rater, label.sample),
                        *(label.stage, label.origin, label.batch, verdict.status, verdict.label),
                        *(verdict.probability, _pack(verdict), label.seconds, time.time()),
                        *(operation, label.partly_read or None),
                    ),
                )
                added += 1
        return added

    def repeat(self, stored: Label, *, batch: int | None) -> None:
        """The operation under way would give this label, and so keeps it through others' undo."""
        self._operations.repeat("labels", stored.key, batch=batch)

    def has_withdrawn_successor(self, stored: Label) -> bool:
        """Whether a redo could bring back a later answer, which would take its place."""
        sql = """SELECT 1 FROM withdrawn_labels WHERE trace = ? AND question = ? AND rater = ?
                 AND sample = ? AND stage = ? AND +key > ?"""
        return bool(self._db.value(sql, (*stored.slot, stored.key)))

    def note_import(self, content: str) -> bool:
        """Records the hash of a file's labels, and returns whether it is new."""
        if self._db.value("SELECT 1 FROM imports WHERE hash = ?", (content,)):
            self._operations.note("INSERT INTO imports (operation, hash) VALUES (?,?)", content)
            return False
        self._db.execute("INSERT INTO imports (hash) VALUES (?)", (content,))
        self._operations.note("UPDATE imports SET operation = ? WHERE hash = ?", content)
        return True

    def in_slot(self, label: Label) -> Label | None:
        """The current label that this one would supersede."""
        slot = (label.rubric, label.question, label.rater, label.sample, label.stage, label.trace)
        key = self._db.value(f"SELECT label FROM current_labels WHERE {_SLOT}", slot)
        return None if key is None else self.get(key)

    def answer(
        self, trace: int, *, rubric: int, question: str, rater: int, sample: int
    ) -> Label | None:
        """A judge's current label, unless it has none, failed, or saw only some of the text."""
        sql = f"SELECT label FROM current_labels WHERE {_SLOT} AND NOT failed"
        key = self._db.value(sql, (rubric, question, rater, sample, "blind", trace))
        label = None if key is None else self.get(key)
        return None if label is None or label.partly_read else label

    def next_key(self) -> int:
        """Labels added from now on have this key or a higher one."""
        key: int = self._db.value(f"SELECT {next_key('labels')}")
        return key

    def get(self, key: int) -> Label:
        return _label(
            self._db.execute("SELECT * FROM labels WHERE key = ?", (int(key),)).fetchone()
        )

    def history(self, trace: int) -> list[Label]:
        """Every label that the trace ever got, under any rubric, oldest first."""
        sql = "SELECT * FROM labels WHERE trace = ? ORDER BY key"
        return [_label(row) for row in self._db.execute(sql, (int(trace),))]

    def briefs(self, traces: Sequence[int], questions: Sequence[str]) -> dict[int, list[Brief]]:
        """`history` for many traces at once, and only on questions of these names."""
        rows = self._db.execute(
            """SELECT key, trace, rubric, question, rater, stage, batch, status, label,
                      CASE WHEN instr(detail, '"spans"') THEN detail END
               FROM labels WHERE trace IN (SELECT value FROM json_each(?))
               AND question IN (SELECT value FROM json_each(?)) ORDER BY trace, key""",
            (json.dumps(list(traces)), json.dumps(list(questions))),
        )
        found: dict[int, list[Brief]] = {trace: [] for trace in traces}
        for *row, packed in rows:
            found[row[1]].append(Brief._make((*row, _spans(json.loads(packed)) if packed else ())))
        return found

    def cite_steps(self, traces: Sequence[int]) -> bool:
        """Whether any label of these traces has a span that names a step."""
        sql = """SELECT 1 FROM labels, json_each(detail, '$.spans') span
                 WHERE trace IN (SELECT value FROM json_each(?))
                 AND json_array_length(span.value) > 6 LIMIT 1"""
        return bool(self._db.value(sql, (json.dumps(list(traces)),)))

    def current_on(self, traces: Sequence[int], rubrics: Sequence[int]) -> dict[int, list[Label]]:
        """The current labels of these traces under these rubric versions."""
        rows = self._db.execute(
            """SELECT l.* FROM labels l CROSS JOIN current_labels c
               USING (rubric, question, rater, sample, stage, trace)
               WHERE l.trace IN (SELECT value FROM json_each(?)) AND c.label = l.key
               AND +l.rubric IN (SELECT value FROM json_each(?))""",
            (json.dumps(list(traces)), json.dumps(list(rubrics))),
        )
        found: dict[int, list[Label]] = {trace: [] for trace in traces}
        for label in map(_label, rows):
            found[label.trace].append(label)
        return found

    def votes(self, rubrics: Sequence[int], question: str) -> Iterator[Vote]:
        """The current labels of a question under these rubric versions, in no set order."""
        rows = self._db.execute(
            f"""SELECT {_VOTE} FROM current_labels c JOIN labels l ON l.key = c.label
                WHERE c.rubric IN (SELECT value FROM json_each(?)) AND c.question = ?""",
            (json.dumps(list(rubrics)), question),
        )
        return map(Vote._make, rows)

    def given_by(
        self, raters: Sequence[int], versions: Sequence["RubricVersion"]
    ) -> list[tuple[int, int, int]]:
        """The key, the trace and the batch or 0 of their blind labels, on any question.

        Superseded ones too: a sample's answer still counts after a hand-picked batch asks again.
        """
        sql = """SELECT l.key, l.trace, coalesce(l.batch, 0)
                 FROM current_labels c CROSS JOIN labels l
                 USING (trace, rubric, question, rater, sample, stage)
                 WHERE c.rubric = ? AND c.question = ? AND c.sample = 0 AND c.stage = 'blind'
                 AND c.rater IN (SELECT value FROM json_each(?)) AND l.origin != 'run'"""
        return [
            row
            for version in versions
            for question in version.rubric.questions
            for row in self._db.execute(sql, (version.key, question, json.dumps(list(raters))))
        ]

    def probabilities(self, keys: Sequence[int]) -> Iterator[tuple[float, dict[str, float] | None]]:
        """Of a positive label and of each label, in the order of `keys`."""
        sql = """SELECT probability, json_extract(detail, '$.probabilities')
                 FROM json_each(?) j JOIN labels l ON l.key = j.value ORDER BY j.key"""
        for chunk in chunks(keys, 5000):
            for probability, each in self._db.execute(sql, (json.dumps(chunk),)):
                yield probability, each and json.loads(each)

    def spans(self, keys: Sequence[int]) -> dict[int, tuple[Span, ...]]:
        """Of those of these labels that have any."""
        sql = """SELECT key, detail FROM labels WHERE key IN (SELECT value FROM json_each(?))
                 AND instr(detail, '"spans"')"""
        rows = self._db.execute(sql, (json.dumps(list(keys)),))
        return {key: _spans(json.loads(detail)) for key, detail in rows}

    def series(self, rubrics: Sequence[int], question: str) -> list[Series]:
        """Those that have a current label under these rubric versions."""
        # From each to the next in the index, where DISTINCT would read every label.
        sql = """SELECT rater, sample, stage FROM current_labels WHERE rubric = ? AND question = ?
                 AND (rater, sample, stage, trace) > (?, ?, ?, 9223372036854775807)
                 ORDER BY rater, sample, stage LIMIT 1"""
        found = []
        for rubric in sorted(set(rubrics)):
            last = (0, 0, "")
            while last := self._db.execute(sql, (rubric, question, *last)).fetchone():
                found.append(Series(rubric, question, *last))
        return found

    def ballots(
        self, series: Series, labels: Sequence[str], traces: Sequence[int] | None = None
    ) -> Iterator[Ballot]:
        """The current labels of a series; with `traces`, only on those."""
        some = [] if traces is None else [json.dumps(list(traces))]
        among = " AND trace IN (SELECT value FROM json_each(?))" * len(some)
        return self._db.execute(
            f"""SELECT {_ballot(labels)}
                FROM (SELECT label FROM current_labels WHERE {_SERIES}{among}) c
                JOIN labels l ON l.key = c.label""",
            (*labels, _pack(WITHDRAWN), *series, *some),
        )

    def superseded_by(self, keys: Sequence[int], labels: Sequence[str]) -> Iterator[Ballot]:
        """The earlier labels in the slots of these."""
        return self._db.execute(
            f"""SELECT {_ballot(labels)} FROM labels new
                JOIN labels l USING (trace, rubric, question, rater, sample, stage)
                WHERE new.key IN (SELECT value FROM json_each(?)) AND l.key < new.key""",
            (*labels, _pack(WITHDRAWN), json.dumps(list(keys))),
        )

    def given_in(self, batches: Sequence[int], question: str) -> Iterator[Vote]:
        """Every answer that these batches got to a question, superseded ones too."""
        rows = self._db.execute(
            f"""SELECT {_VOTE} FROM members m
                JOIN labels l ON l.trace = m.trace AND l.batch = m.batch
                WHERE m.batch IN (SELECT value FROM json_each(?)) AND m.position IS NOT NULL
                AND l.question = ?""",
            (json.dumps(list(batches)), question),
        )
        return map(Vote._make, rows)

    def tallies(self) -> list[Tally]:
        rows = self._db.execute(
            """SELECT r.name || '@' || r.number, rater, labels, failed
               FROM tallies JOIN rubrics r ON r.key = rubric ORDER BY r.name, r.number, rater"""
        )
        return [Tally(*row) for row in rows]


def _ballot(labels: Sequence[str]) -> str:
    """Takes the labels as its parameters, and then the detail of a withdrawal."""
    cases = " ".join(f"WHEN ? THEN {number}" for number in range(len(labels)))
    other = "CASE WHEN l.status != 'unsure' THEN 1 WHEN l.detail = ? THEN 2 ELSE 0 END"
    return f"""l.key, l.rank, l.trace,
               coalesce(l.batch, (l.origin = 'review') * {OWN_CHOICE}), l.origin = 'run',
               CASE l.label {cases} ELSE {len(labels)} + {other} END, l.probability,
               l.partly_read IS NOT NULL"""


def _pack(verdict: Verdict) -> str | None:
    detail = {
        "probabilities": verdict.probabilities,
        "spans": [
            (s.field, s.start, s.end, s.located, s.checked, s.flags, s.step)[: 7 - (s.step is None)]
            for s in verdict.spans
        ],
        "unplaced": verdict.unplaced,
        "rationale": verdict.rationale,
    }
    present = {name: value for name, value in detail.items() if value}
    return json.dumps(present) if present else None


def _spans(detail: dict[str, Any]) -> tuple[Span, ...]:
    return tuple(
        Span(field, start, end, located, checked, tuple(flags), *step)
        for field, start, end, located, checked, flags, *step in detail.get("spans", ())
    )


def _label(row: Sequence[Any]) -> Label:
    key, trace, rubric, question, rater, sample, stage, origin, batch = row[:9]
    status, label, probability, packed, seconds, created, rank = row[9:16]
    detail = json.loads(packed or "{}")
    verdict = Verdict(
        status=status,
        label=label,
        probability=probability,
        probabilities=detail.get("probabilities"),
        spans=_spans(detail),
        unplaced=tuple(detail.get("unplaced", ())),
        rationale=detail.get("rationale", ""),
    )
    return Label(
        key=key,
        trace=trace,
        rubric=rubric,
        question=question,
        rater=rater,
        sample=sample,
        stage=stage,
        origin=origin,
        batch=batch,
        verdict=verdict,
        seconds=seconds,
        created=created,
        rank=rank,
        partly_read=bool(row[17]),
    )
