"""What a question's `when`, and edits to the rubric, make of the answers that it lacks.

A missing answer is harmless if chance left it out. One that is missing because of an earlier
answer is not: the traces that do have one are then untypical. Such an answer is `UNASKED`.

A stale batch queues the traces that lack an answer. If only a follow-up is lacking, their other
labels chose them, so they are no sample. They count through the review that they complete, and
not for the second rater alone, nor once the first rater's answers are withdrawn.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, MISSING, UNASKED, UNSURE, Column
from tracejury.core.records import Batch, Rater
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.stats.estimate import Ints, Mask


def completions(store: Store, batches: Sequence[Batch]) -> set[tuple[int, int]]:
    """The rater and the trace of each such answer. `batches` are a rubric's, oldest first."""
    if all(batch.purpose != "stale" for batch in batches):
        return set()

    @cache
    def asks_everyone_anew(earlier: int, later: int) -> bool:
        version = store.rubrics.get(later)
        return any(
            not question.when and earlier not in store.rubrics.lineage(version, name).carried
            for name, question in version.rubric.questions.items()
        )

    answered, by_chance = set[tuple[int, int]](), set[tuple[int, int]]()
    last_asked: dict[int, int] = {}
    for batch in (batch for batch in batches if batch.weighted):
        version = batch.rubric_version
        given = {
            (vote.rater, vote.trace)
            for name in store.rubrics.get(version).rubric.questions
            for vote in store.labels.given_in([batch.key], name)
        }
        answered |= given
        by_chance.update(
            (rater, trace)
            for rater, trace in given
            if trace not in last_asked or asks_everyone_anew(last_asked[trace], version)
        )
        if batch.measures:
            by_chance |= given
            last_asked |= {member.trace: version for member in store.batches.queue(batch)}
        else:
            last_asked |= {trace: version for _, trace in given}
    return answered - by_chance


EVERY_STALE = "stale"
"""The stratum of a stale batch that was drawn evenly from all that was missing."""

_Slot = tuple[Rater | None, str, int]


def asked_alike(store: Store, version: RubricVersion, name: str) -> set[int]:
    """The versions that ask this question, in the same sense, of the same traces."""
    conditions = version.rubric.question(name).conditions
    wanted = {other: set(labels) for other, labels in conditions.items()}
    alike = set(store.rubrics.lineage(version, name).carried)
    for other in conditions:
        alike &= asked_alike(store, version, other)
    return {
        key
        for key in alike
        if {k: set(v) for k, v in store.rubrics.get(key).rubric.questions[name].conditions.items()}
        == wanted
    }


@dataclass(frozen=True, kw_only=True)
class FollowUps:
    """Completes the columns of one question. The masks are of the selected traces."""

    store: Store
    version: RubricVersion
    name: str
    batches: list[Batch]
    columns_of: Callable[[str], list[Column]]
    places: Callable[[Ints], tuple[Ints, Mask]]
    readable: Mask
    drawn: Mask
    ran: Collection[int]
    """The judges that were run here. A run that stopped early left its traces out by chance."""

    def complete(self, columns: Iterable[Column]) -> list[Column]:
        """Adds a column for each reviewer whose earlier answers never led here."""
        conditions = self.version.rubric.questions[self.name].conditions
        found = {_slot(column): column for column in columns}
        if not found:
            return []
        for parent in (c for other in conditions for c in self.columns_of(other)):
            if parent.sampled.any() or not parent.is_judge:
                blank = Column.blank(parent.name, len(self.drawn))
                own = replace(blank, rater=parent.rater, stage=parent.stage, sample=parent.sample)
                found.setdefault(_slot(parent), own)
        parents = {other: {_slot(c): c for c in self.columns_of(other)} for other in conditions}
        for slot, column in found.items():
            for other, wanted in conditions.items():
                if slot in parents[other]:
                    scale = list(self.version.rubric.questions[other].labels)
                    _rule_out(
                        column, parents[other][slot], [scale.index(label) for label in wanted]
                    )
        blind = [column for column in found.values() if column.stage == "blind"]
        for column in blind:
            for parent in filter(None, (each.get(_slot(column)) for each in parents.values())):
                by_chance = ~parent.sampled & bool(column.rater and column.rater.key in self.ran)
                skipped = parent.answered & ~column.answered & self.readable & ~by_chance
                _take_over(column, skipped, UNASKED, parent)
        self._after_edits(blind, list(parents.values()))
        return list(found.values())

    def _after_edits(self, columns: list[Column], parents: list[dict[_Slot, Column]]) -> None:
        """Marks what raters answered, or left out, under versions that asked otherwise."""
        alike = asked_alike(self.store, self.version, self.name)
        versions = self.store.rubrics.versions(self.version.rubric.name)
        others = [version for version in versions if version.key not in alike]
        by_labels = bool(parents) or self._went_by_labels(others)
        if not others or (not by_labels and self._requeued_evenly()):
            return
        weighted = [batch.key for batch in self.batches if batch.weighted]
        unused = [batch.key for batch in self.batches if not batch.weighted]
        for column in columns:
            if column.rater is None or column.rater.key in self.ran or column.sample:
                continue
            given = np.array(self.store.labels.given_by([column.rater.key], others), np.int64)
            key, trace, batch = given.reshape(-1, 3).T
            places, selected = self.places(trace)
            ungated = np.zeros(len(self.drawn), dtype=bool)
            for each in parents:  # an answer that was given on another condition needs its parent
                parent = each.get(_slot(column))
                ungated |= np.isin(parent.code, (MISSING, UNASKED)) if parent else True
            unasked = ungated & np.isin(column.key, key)
            in_sample = places[selected & np.isin(batch, weighted)]
            attended = places[selected & ~np.isin(batch, unused)] if by_labels else in_sample
            unasked[attended] |= (column.code == MISSING)[attended] & self.readable[attended]
            column.sampled[in_sample] |= (unasked & self.drawn)[in_sample]
            column.code[unasked], column.key[unasked] = UNASKED, 0

    def _went_by_labels(self, others: list[RubricVersion]) -> bool:
        """Whether answers that still count were given under a `when` that is gone."""
        carried = self.store.rubrics.lineage(self.version, self.name).carried
        return any(v.key in carried and v.rubric.questions[self.name].when for v in others)

    def _requeued_evenly(self) -> bool:
        """If so, it is chance which of the missing answers have been given by now."""
        stale = [batch for batch in self.batches if batch.purpose == "stale"]
        return {m.stratum for b in stale for m in self.store.batches.queue(b)} == {EVERY_STALE}


def _slot(column: Column) -> _Slot:
    return column.rater, column.stage, column.sample


def _rule_out(column: Column, parent: Column, met: list[int]) -> None:
    """An answer given before the parent's was corrected no longer counts. Where the parent's is
    unknown, so is whether the question applies, even if it was answered."""
    for code in (FAILED, UNSURE, UNASKED):
        _take_over(column, (parent.code == code) & ~column.answered, code, parent)
    for code in (FAILED, UNSURE):
        column.code[(parent.code == code) & (column.code >= 0)] = code
    unmet = (parent.code == EXEMPT) | ((parent.code >= 0) & ~np.isin(parent.code, met))
    _take_over(column, unmet, EXEMPT, parent)


def _take_over(column: Column, where: Mask, code: int, parent: Column) -> None:
    column.code[where], column.key[where] = code, 0
    column.sampled[where] = parent.sampled[where]
    column.picked[where] = parent.picked[where]
    column.completes[where] = parent.completes[where]
    column.assisted[where] = parent.assisted[where]
