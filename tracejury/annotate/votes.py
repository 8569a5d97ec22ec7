"""Decides which stored label stands for each rater and trace under one rubric version."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tracejury.annotate.columns import FAILED, UNSURE, Column
from tracejury.core.records import Batch, Stage
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.core.store.labels import Vote
from tracejury.stats.estimate import Ints, Mask

Slot = tuple[int, Stage, int]
"""A rater's key, the stage and the sample."""


@dataclass
class Votes:
    columns: dict[Slot, Column] = field(default_factory=dict)
    ran: set[int] = field(default_factory=set)
    """The judges that were run here, not imported."""
    stale: int = 0
    unused: int = 0
    """Labels of hand-picked batches that were left out."""


class VoteReader:
    """Reads one question. `keys` are the selected traces in order, and `drawn` a mask of them."""

    def __init__(
        self,
        store: Store,
        version: RubricVersion,
        name: str,
        *,
        keys: Ints,
        drawn: Mask,
        batches: Sequence[Batch],
    ) -> None:
        self._store, self._version, self._name, self._drawn = store, version, name, drawn
        self._batches = {batch.key: batch for batch in batches}
        self._picked = {
            b.key for b in batches if b.method == "hand-picked" and b.purpose != "stale"
        }
        self._place_of = np.full(int(keys[-1]) + 1, -1)
        self._place_of[keys] = np.arange(len(keys))
        self._votes = Votes()

    def read(self, *, hand_picked: bool) -> Votes:
        votes, labels = self._votes, self._store.labels
        lineage = self._store.rubrics.lineage(self._version, self._name)
        current = labels.votes(lineage.carried, self._name)
        self._fill(current if hand_picked else self._unpicked(current))

        older = labels.votes(lineage.stale, self._name)
        for slot, at in {((v.rater, v.stage, v.sample), self._place(v)) for v in older}:
            if at >= 0 and not (slot in votes.columns and votes.columns[slot].key[at]):
                votes.stale += 1

        # From the history, so that correcting a label later does not take it out of the sample.
        asked = [b.key for b in self._batches.values() if b.measures or b.purpose == "stale"]
        for vote in labels.given_in(asked, self._name):
            at, column = self._place(vote), votes.columns.get((vote.rater, vote.stage, vote.sample))
            if at >= 0 and column and column.key[at]:
                column.sampled[at] = self._drawn[at]
        return votes

    def _place(self, vote: Vote) -> int:
        carries = vote.origin != "run" or vote.rubric == self._version.key
        known = carries and vote.trace < len(self._place_of)
        return int(self._place_of[vote.trace]) if known else -1

    def _unpicked(self, votes: Iterator[Vote]) -> Iterator[Vote]:
        """A label of a hand-picked batch gives way to the one that it superseded.

        Dropping the trace instead would take just the doubtful ones out of a random sample.
        """
        picked, unprompted = [], set()
        for vote in votes:
            if vote.batch in self._picked:
                picked.append(vote)
                continue
            if vote.batch is None and vote.origin == "run" and vote.rubric == self._version.key:
                unprompted.add(vote.rater)
            yield vote
        for vote in picked:
            if vote.origin == "run" and vote.rater in unprompted:
                yield vote  # a run skips what is done, so this label is part of the whole run
            elif self._place(vote) >= 0:
                self._votes.unused += vote.stage != "assisted"
                earlier = self._store.labels.superseded_by(vote)
                yield from (each for each in earlier if each.batch not in self._picked)

    def _fill(self, votes: Iterator[Vote]) -> None:
        columns, raters = self._votes.columns, self._store.raters.all()
        question, traces = self._version.rubric.question(self._name), len(self._drawn)
        codes = {label: code for code, label in enumerate(question.labels)}
        for vote in votes:
            if (at := self._place(vote)) < 0:
                continue
            slot = (vote.rater, vote.stage, vote.sample)
            if slot not in columns:
                blank, rater = Column.blank(str(raters[vote.rater]), traces), raters[vote.rater]
                columns[slot] = replace(blank, rater=rater, stage=vote.stage, sample=vote.sample)
            if vote.probability is not None and columns[slot].probability is None:
                columns[slot] = replace(columns[slot], probability=np.full(traces, np.nan))
            column = columns[slot]
            code = codes.get(vote.label or "", UNSURE if vote.status == "unsure" else FAILED)
            # Among carried versions the newest label stands, but never a failure over an answer.
            held = column.key[at]
            if held and (code != FAILED, vote.key) < (column.code[at] != FAILED, held):
                continue
            column.code[at], column.key[at] = code, vote.key
            if held or vote.batch:
                batch = self._batches.get(vote.batch or 0)
                column.picked[at] = vote.batch in self._picked
                column.assisted[at] = batch is not None and not batch.blind
            if column.probability is not None:
                column.probability[at] = np.nan if vote.probability is None else vote.probability
            if vote.origin == "run":
                self._votes.ran.add(vote.rater)
