"""Every rater's current answers under one rubric version, as arrays over the selected traces."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tracejury.core.errors import InputError
from tracejury.core.records import EVERYTHING, FIELDS, Rater, Selection, Stage
from tracejury.core.rubric import Question, RubricVersion
from tracejury.core.store.labels import Vote
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Floats, Ints, Mask

# Codes below zero stand where a label's index would.
MISSING, FAILED, UNSURE, EXEMPT = -1, -2, -3, -4
"""`EXEMPT`: the question does not apply, by this rater's own answer to another."""


@dataclass(frozen=True, kw_only=True)
class Column:
    """One rater's answers to one question."""

    name: str
    code: NDArray[np.int16]
    """An index into the question's labels, or a code below zero."""
    sampled: Mask
    """The answer was given because a random batch drew the trace."""
    key: Ints
    """The label's key in the store, or 0."""
    probability: Floats | None = None
    rater: Rater | None = None
    stage: Stage = "blind"
    sample: int = 0

    @property
    def answered(self) -> Mask:
        return np.asarray(self.code != MISSING)

    @property
    def is_judge(self) -> bool:
        return self.rater is not None and self.rater.kind == "judge"

    def binary(self, question: Question) -> "Column":
        """The same answers as 1 for a positive label and 0 for any other."""
        sides = np.array([label in question.positive for label in question.labels], dtype=np.int16)
        return replace(self, code=np.where(self.code >= 0, sides[self.code.clip(0)], self.code))


class Ratings:
    """Labels of hand-picked batches are left out unless asked for: they would bias any figure."""

    def __init__(
        self,
        workspace: Workspace,
        rubric: str,
        selection: Selection = EVERYTHING,
        *,
        hand_picked: bool = False,
    ) -> None:
        self.store, self.selection = workspace.store, selection
        self._hand_picked = hand_picked
        sets: dict[str, int] = {}
        splits = {"train": 0, "dev": 1, "test": 2}
        flat = np.fromiter(
            (
                (r.key, r.group, sets.setdefault(r.set, len(sets)), splits[r.split], *r[-2:])
                for r in self.store.traces.rows(selection)
            ),
            dtype=(np.int64, 6),
        ).T.copy()
        self.keys, self.group, self.set = flat[:3]
        self.is_test = flat[3] == splits["test"]
        self.has = dict(zip(FIELDS, flat[4:] > 0, strict=True))
        self.version = workspace.rubric(rubric, record=False)
        self.questions = self.version.rubric.questions
        self.batches = self.store.batches.all(self.version.rubric.name)
        self.stale: Counter[str] = Counter()
        self._columns: dict[str, list[Column]] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def places(self, keys: Ints) -> tuple[Ints, Mask]:
        """Where these traces stand in the arrays, and which of them are selected at all."""
        places = np.searchsorted(self.keys, keys).clip(max=len(self) - 1)
        return places, self.keys[places] == keys

    def values(self, field: str) -> tuple[list[str | None], Ints]:
        """A trace field's distinct values in order, and each trace's index among them."""
        values = self.store.traces.values(self.selection, field)
        distinct = sorted(set(values.values()), key=lambda value: (value is None, value))
        index = {value: number for number, value in enumerate(distinct)}
        return distinct, np.array([index[values[key]] for key in self.keys.tolist()])

    @cached_property
    def drawn(self) -> Mask:
        """The traces that some random batch has queued."""
        drawn = np.zeros(len(self), dtype=bool)
        for batch in self.batches:
            if batch.measures:
                queue = np.array([m.trace for m in self.store.batches.queue(batch)], dtype=np.int64)
                places, selected = self.places(queue)
                drawn[places[selected]] = True
        return drawn

    def columns(self, name: str) -> list[Column]:
        """One for each rater, stage and sample; judges first."""
        if name not in self._columns:
            self._columns[name] = self._load(name)
        return self._columns[name]

    def raters(self, name: str) -> list[Column]:
        """Each rater's blind answers; of a judge asked several times, the first."""
        return [c for c in self.columns(name) if c.stage == "blind" and c.sample == 0]

    def judges(self, name: str) -> list[Column]:
        """The newest version of each judge that has labels here."""
        newest: dict[str, Column] = {}
        for column in self.raters(name):
            if column.rater and column.is_judge:
                held = newest.get(column.rater.name)
                if held is None or not (held.rater and held.rater.current):
                    newest[column.rater.name] = column
        return list(newest.values())

    def applies(self, name: str) -> Mask:
        """The field has text, or someone labelled it all the same (its text may be withheld)."""
        labelled = [column.code >= 0 for column in self.columns(name)]
        return np.asarray(np.any([self.has[self.questions[name].reads], *labelled], axis=0))

    def blank(self, name: str) -> Column:
        return Column(
            name=name,
            code=np.full(len(self), MISSING, dtype=np.int16),
            sampled=np.zeros(len(self), dtype=bool),
            key=np.zeros(len(self), dtype=np.int64),
        )

    def record_version(self) -> RubricVersion:
        """Called once a result cites the version, so that a command that fails records nothing."""
        self.version = self.store.rubrics.record(self.version.rubric)
        return self.version

    def notes(self) -> Iterator[str]:
        if self.stale:
            yield (
                f"{self.stale.total()} labels are stale and unused, because their question has "
                "changed. Approve them with `rubric carry`."
            )

    def require_labels(self) -> None:
        if not any(self.columns(name) for name in self.questions):
            rubric = self.version.rubric.name
            stale = f" ({self.stale.total()} older labels are stale)" if self.stale else ""
            raise InputError(
                f"these traces have no labels under {self.version}{stale}; run `tracejury judge "
                f"--rubric {rubric} --judge MODEL`, or name an earlier version"
            )

    def _load(self, name: str) -> list[Column]:
        question, raters = self.version.rubric.question(name), self.store.raters.all()
        codes = {label: code for code, label in enumerate(question.labels)}
        batches = {batch.key: batch for batch in self.batches}
        place_of = np.full(int(self.keys[-1]) + 1, -1)
        place_of[self.keys] = np.arange(len(self))
        lineage = self.store.rubrics.lineage(self.version, name)
        columns: dict[tuple[int, Stage, int], Column] = {}
        ran: set[int] = set()

        def place(vote: Vote) -> int:
            carries = vote.origin != "run" or vote.rubric == self.version.key
            return int(place_of[vote.trace]) if carries and vote.trace < len(place_of) else -1

        for vote in self.store.labels.votes(lineage.carried, name):
            batch, at = batches.get(vote.batch or 0), place(vote)
            picked = batch is not None and batch.method == "hand-picked" and not self._hand_picked
            if at < 0 or (picked and batch and batch.purpose != "stale"):
                continue
            slot = (vote.rater, vote.stage, vote.sample)
            if slot not in columns:
                blank, rater = self.blank(str(raters[vote.rater])), raters[vote.rater]
                columns[slot] = replace(blank, rater=rater, stage=vote.stage, sample=vote.sample)
            if vote.probability is not None and columns[slot].probability is None:
                columns[slot] = replace(columns[slot], probability=np.full(len(self), np.nan))
            column = columns[slot]
            code = codes.get(vote.label or "", UNSURE if vote.status == "unsure" else FAILED)
            # Among carried versions the newest label stands, but never a failure over an answer.
            held = column.key[at]
            if held and (code != FAILED, vote.key) < (column.code[at] != FAILED, held):
                continue
            column.code[at], column.key[at] = code, vote.key
            if batch is not None:
                column.sampled[at] = (batch.measures or batch.purpose == "stale") and self.drawn[at]
            if column.probability is not None:
                column.probability[at] = np.nan if vote.probability is None else vote.probability
            if vote.origin == "run":
                ran.add(vote.rater)

        older = self.store.labels.votes(lineage.stale, name)
        for slot, at in {((v.rater, v.stage, v.sample), place(v)) for v in older}:
            if at >= 0 and not (slot in columns and columns[slot].key[at]):
                self.stale[name] += 1
        for slot, column in columns.items():
            if slot[0] in ran:
                column.code[~self.has[question.reads] & ~column.answered] = EXEMPT
        ordered = sorted(columns, key=lambda slot: (raters[slot[0]].kind != "judge", slot))
        loaded = [columns[slot] for slot in ordered]
        self._exempt(question, loaded)
        return loaded

    def _exempt(self, question: Question, columns: list[Column]) -> None:
        for other, wanted in question.conditions.items():
            met = [
                code for code, label in enumerate(self.questions[other].labels) if label in wanted
            ]
            earlier = {(c.rater, c.stage, c.sample): c for c in self.columns(other)}
            for column in columns:
                if parent := earlier.get((column.rater, column.stage, column.sample)):
                    unasked = parent.answered & ~np.isin(parent.code, met) & ~column.answered
                    # Where the earlier answer is unknown, so is this one.
                    column.code[unasked] = np.where(parent.code >= 0, EXEMPT, parent.code)[unasked]
                    column.sampled[unasked] = parent.sampled[unasked]
