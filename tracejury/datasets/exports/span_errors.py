"""The estimated error of each class of spans, and which traces must go to keep it low."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tracejury.annotate.measure.label_error import LabelErrors, pooled
from tracejury.stats.estimate import Estimate, Ints, Mask

_CUTS = 25


class Origin(NamedTuple):
    """Of one span."""

    trace: int
    question: str
    positive: bool
    hard: bool
    """Its trace is negative and has a word typical of positives. Such labels are wrong more often,
    so they are held to the limit by themselves."""
    reviewed: bool


Cell = tuple[str, bool, bool]
"""An origin's question, class and hardness."""


@dataclass(frozen=True)
class ClassErrors:
    overall: Estimate
    positive: Estimate
    negative: Estimate


class SpanErrors:
    """`right` gives the outcomes that put a question's trace in a class. `would_be_in` says which
    of some reviewed traces would be in a cell, and give spans there, if nobody had reviewed them.
    """

    def __init__(
        self,
        errors: Callable[[str], LabelErrors],
        right: Callable[[str, bool], Collection[int]],
        would_be_in: Callable[[Cell, Ints], Mask],
    ) -> None:
        self._errors = errors
        self._right = right
        self._would_be_in = would_be_in
        self._like: dict[Cell, Mask] = {}

    def too_unsure(self, origins: Sequence[Origin], most: float) -> set[Origin]:
        """The fewest of the least sure, without which each cell's error is at most this."""
        found: set[Origin] = set()
        for cell, own in _by_cell(origins).items():
            errors = self._errors(cell[0])
            spans = self._unreviewed_spans(errors, own)
            measured = (spans > 0) & errors.is_measured
            doubt = errors.chance_outside(self._right(*cell[:2]))
            kept = self._surest(cell, np.where(measured, spans, 0), len(own) - spans.sum(), most)
            dropped = set(errors.keys[measured & (doubt > kept)].tolist())
            self._like[cell] = self._reviewed_in(cell) & (doubt <= kept)
            found.update(each for each in own if each.trace in dropped and not each.reviewed)
        return found

    def _surest(self, cell: Cell, spans: Ints, reviewed: int, most: float) -> float:
        """The highest doubt to keep. Both the model and the review must find the error low."""
        errors, right = self._errors(cell[0]), self._right(*cell[:2])
        doubt = errors.chance_outside(right)
        if not spans.any() or most >= 1:
            return np.inf
        cuts = np.quantile(doubt[spans > 0], np.linspace(0, 1, _CUTS + 1)[1:], method="higher")
        for cut in [np.inf, *np.unique(cuts)[-2::-1].tolist()]:
            kept = (spans > 0) & (doubt <= cut)
            allowed = most * (reviewed + spans[kept].sum()) / spans[kept].sum()
            if np.average(doubt[kept], weights=spans[kept]) > allowed:
                continue
            share = errors.share(kept, self._reviewed_in(cell) & (doubt <= cut), right)
            if share.value is not None and share.value <= allowed:
                return float(cut)
        return -np.inf

    def of(self, origins: Sequence[Origin]) -> ClassErrors:
        parts: dict[bool, list[tuple[Estimate, int]]] = {True: [], False: []}
        for cell, own in _by_cell(origins).items():
            errors = self._errors(cell[0])
            spans = self._unreviewed_spans(errors, own)
            if spans.any():
                share = errors.share(spans > 0, self._reviewed_in(cell), self._right(*cell[:2]))
                parts[cell[1]].append((share, int(spans.sum())))
        return ClassErrors(
            overall=self._pooled([*parts[True], *parts[False]], origins),
            positive=self._pooled(parts[True], [each for each in origins if each.positive]),
            negative=self._pooled(parts[False], [each for each in origins if not each.positive]),
        )

    def _pooled(self, parts: list[tuple[Estimate, int]], origins: Sequence[Origin]) -> Estimate:
        """A certificate's errors cannot lie in every part at once. At worst they are in the traces
        with the most spans."""
        error = pooled(parts, len(origins))
        if not error.high:
            return error
        worst = 0
        for question in {each.question for each in origins}:
            if (most := self._errors(question).most_wrong) is None:
                return error
            own = (each for each in origins if each.question == question and not each.reviewed)
            worst += sum(spans for _, spans in Counter(x.trace for x in own).most_common(most))
        return replace(error, high=max(worst / len(origins), error.value or 0))

    def _reviewed_in(self, cell: Cell) -> Mask:
        if cell not in self._like:
            errors = self._errors(cell[0])
            like = np.zeros(len(errors.keys), dtype=bool)
            if errors.is_measured.any():
                like = errors.is_answered & np.isin(errors.outcome, list(self._right(*cell[:2])))
                like[like] = self._would_be_in(cell, np.flatnonzero(like))
            self._like[cell] = like
        return self._like[cell]

    @staticmethod
    def _unreviewed_spans(errors: LabelErrors, origins: Iterable[Origin]) -> Ints:
        """How many each trace gives."""
        keys = [each.trace for each in origins if not each.reviewed]
        return np.bincount(np.searchsorted(errors.keys, keys), minlength=len(errors.keys))


def _by_cell(origins: Iterable[Origin]) -> dict[Cell, list[Origin]]:
    cells = defaultdict(list)
    for each in origins:
        cells[each.question, each.positive, each.hard].append(each)
    return cells
