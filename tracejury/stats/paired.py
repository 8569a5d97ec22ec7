"""The change from one set of labels to another, both scored against one reference on the same
units. Its interval is always for new prompts."""

from dataclasses import dataclass

import numpy as np

from tracejury.stats.agreement import Settlements, cohen_kappa
from tracejury.stats.estimate import Estimate, Floats, Ints, Mask, estimate, ratio, undefined
from tracejury.stats.layers import Cells
from tracejury.stats.posterior import UNSEEN, Sample, Tables
from tracejury.stats.rates import shortfall

_UNKNOWN = 2


@dataclass(frozen=True)
class Change:
    before: Estimate
    after: Estimate
    change: Estimate


@dataclass(frozen=True, kw_only=True)
class Paired:
    """One entry for each unit. A label is a code from 0, or negative where it is unknown."""

    before: Ints
    after: Ints
    truth: Ints
    counted: Mask
    """Observed units outside this mask are in no denominator."""
    observed: Mask
    cell: Cells
    group: Ints

    def tables(self, outcome: Ints, plausible: Mask) -> Tables:
        """`plausible` marks where the two differ. With Jeffreys' prior on those outcomes alone,
        three units fixed and none broken is no clear change."""
        seen = np.where(self.observed, np.where(self.counted, outcome, len(plausible)), UNSEEN)
        plausible = np.append(plausible, False)
        sample = Sample(
            seen=seen, plausible=plausible, cell=self.cell, group=self.group, steady=True
        )
        return Tables(sample, "prompts")


def _change(
    drawn: Tables,
    values: list[Floats],
    draws: list[list[Floats]],
    if_nan: str,
    *,
    cross_fitted: bool = False,
) -> Change:
    if reason := shortfall(drawn):
        return Change(*[undefined("prompts", reason)] * 3)
    every = zip((*values, values[1] - values[0]), draws, strict=True)
    return Change(
        *(
            estimate(float(v), each, "prompts", if_nan=if_nan, cross_fitted=cross_fitted)
            for v, each in every
        )
    )


def accuracy_change(labels: Paired) -> Change:
    """The share fixed less the share broken. An unknown label may be right or wrong."""
    first, second = (
        np.where((each < 0) | (labels.truth < 0), _UNKNOWN, each == labels.truth)
        for each in (labels.before, labels.after)
    )
    # A tenth outcome: the same label twice is no change, whatever the truth.
    same = (labels.truth < 0) & (labels.before >= 0) & (labels.before == labels.after)
    right = np.array([*np.ndindex(3, 3), (_UNKNOWN, _UNKNOWN)]).T
    known = (right != _UNKNOWN).all(0)
    drawn = labels.tables(np.where(same, 9, 3 * first + second), known & (right[0] != right[1]))

    point, draws = drawn.point[0, 0, :-1] * known, drawn.draws[:, 0, 0, :-1]
    low, high, differ = 1.0 * (right == 1), 1.0 * (right != 0), np.arange(10) != 9
    ends = [
        (low[0], high[0]),
        (low[1], high[1]),
        ((low[1] - high[0]) * differ, (high[1] - low[0]) * differ),
    ]
    return _change(
        drawn,
        [ratio(point @ each, point.sum()) for each in low],
        [[ratio(draws @ end, draws.sum(1)) for end in both] for both in ends],
        "no trace has all three labels",
    )


def distance_change(labels: Paired, points: int) -> Change:
    """The mean of |score - truth| on a scale of so many points. An unknown one may be anywhere."""
    never = np.zeros_like(labels.observed)
    before, after = (
        _mean_amount(labels, np.abs(each - labels.truth), np.arange(points), never)
        for each in (labels.before, labels.after)
    )
    return Change(before, after, distance_added(labels, points))


def distance_added(labels: Paired, points: int) -> Estimate:
    """The `change` of `distance_change` alone, which takes a third of its draws."""
    added = np.abs(labels.after - labels.truth) - np.abs(labels.before - labels.truth)
    same = (labels.before >= 0) & (labels.before == labels.after)
    return _mean_amount(labels, added, np.arange(1 - points, points), same)


def _mean_amount(labels: Paired, amount: Ints, amounts: Ints, unchanged: Mask) -> Estimate:
    """Where a label is unknown, the amount is any of the `amounts`, or 0 if it is `unchanged`."""
    known = (labels.before >= 0) & (labels.after >= 0) & (labels.truth >= 0)
    # Two more outcomes: unknown, and unknown but no change.
    outcome = np.where(known, amount - amounts[0], len(amounts) + unchanged)
    drawn = labels.tables(outcome, np.append(np.abs(amounts) == 1, [False, False]))
    if reason := shortfall(drawn):
        return undefined("prompts", reason)
    point, draws = drawn.point[0, 0, :-3], drawn.draws[:, 0, 0, :-1]
    ends = [ratio(draws @ np.append(amounts, [end, 0]), draws.sum(1)) for end in amounts[[0, -1]]]
    value = float(ratio(point @ amounts, point.sum()))
    return estimate(value, ends, "prompts", if_nan="no trace has all three labels")


def kappa_change(labels: Paired, *, cross_fitted: bool = False) -> Change:
    """For labels 0 and 1. Unknown ones are settled all in favour of one side, then the other."""
    codes = [np.where(x < 0, _UNKNOWN, x) for x in (labels.before, labels.after, labels.truth)]
    before, after, truth = np.array(list(np.ndindex(3, 3, 3))).T
    known = (before != _UNKNOWN) & (after != _UNKNOWN) & (truth != _UNKNOWN)
    drawn = labels.tables(9 * codes[0] + 3 * codes[1] + codes[2], known & (before != after))
    point, draws = drawn.point[0, 0, :-1] * known, drawn.draws[:, 0, 0, :-1]

    def table(weights: Floats, rows: Ints, columns: Ints) -> Floats:
        counts: Floats = np.asfortranarray(weights @ np.eye(9)[3 * rows + columns])
        return counts.reshape(*weights.shape[:-1], 3, 3)

    def lead(winner: Ints, loser: Ints) -> Floats:
        wished = np.where(winner != _UNKNOWN, winner, loser != 1)
        right = np.where(truth != _UNKNOWN, truth, wished)
        best = table(draws, np.where(winner != _UNKNOWN, winner, right), right)
        worst = table(draws, np.where(loser != _UNKNOWN, loser, 1 - right), right)
        return np.asarray(cohen_kappa(best) - cohen_kappa(worst))

    return _change(
        drawn,
        [cohen_kappa(table(point, each, truth)) for each in (before, after)],
        [
            *(Settlements(table(draws, x, truth)).bounding(cohen_kappa) for x in (before, after)),
            [lead(after, before), -lead(before, after)],
        ],
        "the judge and the reference gave one and the same label throughout",
        cross_fitted=cross_fitted,
    )
