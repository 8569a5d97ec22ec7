"""Reads the labels that count under a rubric version as arrays, a question at a time."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.labels.columns import FAILED, MISSING, UNASKED, UNSURE, Column
from tracejury.annotate.labels.follow_ups import completions
from tracejury.annotate.labels.rule import LabelRule
from tracejury.core.records import Batch, Stage
from tracejury.core.store import Store
from tracejury.core.store.labels import OWN_CHOICE, Series
from tracejury.stats.estimate import Ints, Mask

Slot = tuple[int, Stage, int]
"""A rater's key, the stage and the sample."""

_Ballots = NDArray[np.void]
_BALLOT = np.dtype(
    {
        "names": ["key", "rank", "trace", "batch", "ran", "answer", "probability", "partly_read"],
        "formats": [*[np.int64] * 3, np.int32, np.bool_, np.int16, np.float64, np.bool_],
    }
)


@dataclass
class Votes:
    columns: dict[Slot, Column] = field(default_factory=dict)
    ran: set[int] = field(default_factory=set)
    """The judges that were run here, not imported."""
    stale: int = 0
    """Labels whose question was reworded."""
    partly_read: int = 0
    unasked: int = 0
    """Answers that a judge's run left out."""
    unused: int = 0
    """Labels of hand-picked batches that were left out."""


class VoteReader:
    """`keys` are the selected traces in order, and `drawn` a mask of them.

    If they are `few`, only their labels are read. That needs `hand_picked`.
    """

    def __init__(
        self,
        store: Store,
        rule: LabelRule,
        *,
        keys: Ints,
        drawn: Mask,
        batches: Sequence[Batch],
        few: bool = False,
    ) -> None:
        self._store, self._rule, self._drawn, self._batches = store, rule, drawn, batches
        self._labels, self._raters = list(rule.question.labels), store.raters.all()
        self._picked = [b.key for b in batches if b.method == "hand-picked" and not b.weighted]
        self._picked.append(OWN_CHOICE)
        self._few = keys.tolist() if few else None
        self._place_of = np.full(int(keys[-1]) + 2, -1)  # the last stands for all later traces
        self._place_of[keys] = np.arange(len(keys))
        self._votes = Votes()
        self._partly_read: dict[Slot, Ints] = {}

    def read(self, *, hand_picked: bool) -> Votes:
        votes, rule = self._votes, self._rule
        current = self._current(rule.carried)
        current = current if hand_picked else self._unpicked(current)
        for slot, ballots in self._by_slot(current, rule.holds):
            votes.columns[slot] = self._column(slot, ballots)
        for slot, ballots in self._by_slot(self._current(rule.stale), rule.is_stale):
            places, column = np.unique(self._places(ballots["trace"])), votes.columns.get(slot)
            votes.stale += int((column.key[places] == 0).sum()) if column else len(places)
        self._mark_batches(hand_picked)
        for slot, places in self._partly_read.items():
            votes.partly_read += len(places)
            _take_back(votes.columns[slot], places)
        self._mark_unasked()
        return votes

    def _mark_unasked(self) -> None:
        """Such traces are untypical, so their answers are non-response, not missing at random."""
        columns = self._votes.columns
        for each in self._store.stale_labels.unasked(self._rule.name):
            at = self._place_of[min(each.trace, len(self._place_of) - 1)]
            if at < 0 or not self._rule.holds(each.rubric, each.ran):
                continue
            slot: Slot = (each.rater, "blind", each.sample)
            if slot not in columns and not each.ran and each.rater in self._raters:
                rater = self._raters[each.rater]
                columns[slot] = replace(Column.blank(str(rater), len(self._drawn)), rater=rater)
            if slot in columns and not columns[slot].answered[at]:
                columns[slot].code[at] = UNASKED
                columns[slot].sampled[at] = each.in_batch and self._drawn[at]
                self._votes.unasked += each.ran

    def _mark_batches(self, hand_picked: bool) -> None:
        """From the history, so that correcting a label later does not take it out of its batch."""
        picked = self._picked if hand_picked else []
        weighted = [batch.key for batch in self._batches if batch.weighted]
        completing = completions(self._store, self._batches)
        for vote in self._store.labels.given_in([*weighted, *picked], self._rule.name):
            at = self._place_of[min(vote.trace, len(self._place_of) - 1)]
            column = self._votes.columns.get((vote.rater, vote.stage, vote.sample))
            earlier_run = vote.origin == "run" and not self._rule.holds(vote.rubric, True)
            if at < 0 or not column or not column.key[at] or earlier_run:
                continue
            # The page asks a lead only about disputes, so the disputed answers make the sample.
            ruling = vote.stage == "adjudication" and vote.origin == "review"
            if vote.batch in picked:
                column.picked[at] = True
            elif (vote.rater, vote.trace) in completing:
                column.completes[at] = True
            elif not ruling:
                column.sampled[at] = self._drawn[at]

    def _current(self, rubrics: Sequence[int]) -> dict[Series, _Ballots]:
        labels = self._store.labels
        return {
            series: np.fromiter(labels.ballots(series, self._labels, self._few), _BALLOT)
            for series in labels.series(rubrics, self._rule.name)
        }

    def _places(self, traces: Ints) -> Ints:
        """-1 for a trace that is not selected."""
        return self._place_of.take(traces, mode="clip")

    def _selected(self, ballots: _Ballots, where: Mask) -> _Ballots:
        return ballots.compress(where & (self._places(ballots["trace"]) >= 0))

    def _by_slot(
        self, found: dict[Series, _Ballots], counts: Callable[[int, Mask], Mask]
    ) -> list[tuple[Slot, _Ballots]]:
        """Joins the rubric versions, and leaves out the slots in which nothing counts."""
        parts = defaultdict(list)
        for series, ballots in found.items():
            if len(counted := self._selected(ballots, counts(series.rubric, ballots["ran"]))):
                if series.rubric in self._rule.rescored:
                    self._rescore(series.rubric, counted)
                parts[series.rater, series.stage, series.sample].append(counted)
        return [(slot, np.concatenate(each)) for slot, each in parts.items()]

    def _rescore(self, rubric: int, ballots: _Ballots) -> None:
        scored = np.isfinite(ballots["probability"])
        ballots["probability"][scored] = [
            self._rule.probability(rubric, *each)
            for each in self._store.labels.probabilities(ballots["key"][scored].tolist())
        ]

    def _unpicked(self, found: dict[Series, _Ballots]) -> dict[Series, _Ballots]:
        """A label of a hand-picked batch gives way to the one that it superseded.

        Dropping the trace instead would take just the doubtful ones out of a random sample.
        """
        holding = {s: self._rule.holds(s.rubric, ballots["ran"]) for s, ballots in found.items()}
        unprompted = {
            series.rater
            for series, ballots in found.items()
            if (holding[series] & ballots["ran"] & (ballots["batch"] == 0)).any()
        }
        for series, ballots in found.items():
            # A run skips what is done, so its label in such a batch is part of the whole run.
            # In a round of `certify` it is not, and a run that reaches it stores it again.
            whole_run = ballots["ran"] & (series.rater in unprompted)
            whole_run &= ~np.isin(ballots["batch"], [b.key for b in self._batches if b.goal])
            picked = np.isin(ballots["batch"], self._picked) & ~whole_run
            if picked.any():
                keys = self._selected(ballots, picked & holding[series])["key"].tolist()
                self._votes.unused += len(keys) * (series.stage != "assisted")
                earlier = np.fromiter(self._store.labels.superseded_by(keys, self._labels), _BALLOT)
                earlier = earlier[~np.isin(earlier["batch"], self._picked)]
                found[series] = np.concatenate([ballots[~picked], earlier])
        return found

    def _column(self, slot: Slot, ballots: _Ballots) -> Column:
        rater, traces = self._raters[slot[0]], len(self._drawn)
        scored = not np.isnan(ballots["probability"]).all()
        column = replace(
            Column.blank(str(rater), traces),
            rater=rater,
            stage=slot[1],
            sample=slot[2],
            ran=bool(ballots["ran"].any()),
            probability=np.full(traces, np.nan) if scored else None,
        )
        if column.ran:
            self._votes.ran.add(rater.key)
        places, best = self._places(ballots["trace"]), np.zeros(traces, dtype=np.int64)
        code = np.array([*range(len(self._labels)), UNSURE, FAILED, MISSING])[ballots["answer"]]
        np.maximum.at(best, places, ballots["rank"])
        counts = (ballots["rank"] == best[places]) & (code != MISSING)
        at, ballots = places[counts], ballots[counts]
        column.code[at], column.key[at] = code[counts], ballots["key"]
        if ballots["partly_read"].any():
            self._partly_read[slot] = at[ballots["partly_read"]]
        column.picked[at] = np.isin(ballots["batch"], self._picked)
        column.assisted[at] = np.isin(
            ballots["batch"], [b.key for b in self._batches if not b.blind]
        )
        if column.probability is not None:
            column.probability[at] = ballots["probability"]
        if rater.key in self._rule.thresholds:
            return column.cut_at(self._rule.thresholds[rater.key], self._rule.question)
        return column


def _take_back(column: Column, places: Ints) -> None:
    """Traces with hidden text are untypical, so a blind answer there is owed, not just missing."""
    owed = ~column.picked[places] & (column.stage == "blind")
    column.code[places], column.key[places] = np.where(owed, UNASKED, MISSING), 0
    column.sampled[places] &= owed
    column.picked[places] = False
    if column.probability is not None:
        column.probability[places] = np.nan
