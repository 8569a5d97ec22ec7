"""Agreement between two raters, or among many, from tables of (weighted) counts.

Each function takes an array of shape (..., K, K), whose rows are one rater's labels and whose
columns are the other's, and is NaN where it is undefined.

`counts` (pattern, label) says how many raters gave each label, at least two in all. `weights`
(..., pattern) says how many units show each pattern. NaN where only one label was ever given.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from tracejury.stats.estimate import Floats, Ints, ratio

_EXTREMES = 3


def _shares(table: Floats) -> Floats:
    return ratio(table, table.sum((-2, -1), keepdims=True))


def percent_agreement(table: Floats) -> Floats:
    """p_o, the share on the diagonal. Undefined for an empty table."""
    return ratio(np.trace(table, axis1=-2, axis2=-1), table.sum((-2, -1)))


def mean_distance(table: Floats, points: Floats) -> Floats:
    """The mean of |a - b|, where the labels are these points of a scale."""
    return np.asarray((_shares(table) * np.abs(points[:, None] - points)).sum((-2, -1)))


def cohen_kappa(table: Floats, *, ordinal: bool = False) -> Floats:
    """1 - sum(d * observed) / sum(d * expected), where expected is the product of the margins.

    d is 1 for any two different labels or, if `ordinal`, the square of their distance on the
    scale. Undefined when both raters always give one and the same label.
    """
    shares, scale = _shares(table), np.arange(table.shape[-1])
    distance = (scale[:, None] - scale) ** 2 if ordinal else scale[:, None] != scale
    expected = shares.sum(-1, keepdims=True) * shares.sum(-2, keepdims=True)
    return 1 - ratio((distance * shares).sum((-2, -1)), (distance * expected).sum((-2, -1)))


def gwet_ac1(table: Floats) -> Floats:
    """(p_o - p_e) / (1 - p_e), with p_e = sum(m (1 - m)) / (K - 1) for the mean margin m.

    It stays high when one label is rare, even for a judge that never gives it.
    """
    shares = _shares(table)
    margin = (shares.sum(-1) + shares.sum(-2)) / 2
    chance = (margin * (1 - margin)).sum(-1) / (table.shape[-1] - 1)
    return ratio(percent_agreement(table) - chance, 1 - chance)


def precision(table: Floats) -> Floats:
    """Of the row rater's positives (label 1 of 2), the share that the column rater confirms."""
    return ratio(table[..., 1, 1], table[..., 1, :].sum(-1))


def recall(table: Floats) -> Floats:
    """Of the column rater's positives (label 1 of 2), the share that the row rater finds."""
    return ratio(table[..., 1, 1], table[..., :, 1].sum(-1))


def f1(table: Floats) -> Floats:
    """The harmonic mean of precision and recall. Undefined if neither rater has a positive."""
    return ratio(2 * table[..., 1, 1], table[..., 1, :].sum(-1) + table[..., :, 1].sum(-1))


def prevalence(table: Floats) -> Floats:
    """The column rater's share of positives (label 1 of 2)."""
    return ratio(table[..., :, 1].sum(-1), table.sum((-2, -1)))


def auroc(table: Floats) -> Floats:
    """P(a positive scores above a negative), ties counting half.

    The rows are scores in rising order, and the columns negative and positive. Undefined without
    both.
    """
    negative, positive = table[..., 0], table[..., 1]
    below = np.cumsum(negative, -1) - negative / 2
    return ratio((positive * below).sum(-1), positive.sum(-1) * negative.sum(-1))


def affinity(labels: int, *, ordinal: bool) -> Floats:
    """(K, K): how much more a prior expects some pairs of labels than others.

    A flat prior on K labels disagrees K - 1 times in K, and often by far, which drags the interval
    of a kappa below its truth. Here a category agrees half of the time, as two labels do. On a
    scale the weight is 1 / (1 + (6 d)^2), for a distance d as a share of the scale.
    """
    if not ordinal:
        return 1 + (labels - 2) * np.eye(labels)
    points = np.linspace(0, 1, labels)
    return np.asarray(1 / (1 + (6 * (points[:, None] - points)) ** 2))


class Settlements:
    """The extreme ways to settle "can't tell", which is the last row and column of these
    (draw, K + 1, K + 1) tables.

    All such answers become one label, or all lie a fixed number of steps from the other rater's
    label (zero steps is agreement), or at the far end of the scale from it.
    """

    def __init__(self, draws: Floats) -> None:
        size, mean = draws.shape[-1] - 1, draws.mean(0)
        scale = np.arange(size)
        ways = [way for step in scale for way in (np.full(size, step), (scale + step) % size)]
        if size > 2:
            ways.append(np.where(scale < size / 2, size - 1, 0))
        if not (mean[size].any() or mean[:, size].any()):
            del ways[1:]  # with nothing to settle, they are all alike
        self._means = np.stack([_settled(mean, way) for way in ways])
        # Two labels have four ways, which every metric tries. More would take too much memory.
        kept = len(ways) if size == 2 else 0
        self._settled = lru_cache(kept)(lambda n: _settled(draws, ways[n]))

    def bounding(self, metric: Callable[[Floats], Floats]) -> list[Floats]:
        """The metric of every draw, settled in the three ways that give the mean table its lowest
        values, and in the three that give it its highest."""
        order = np.argsort(metric(self._means)).tolist()
        return [metric(self._settled(n)) for n in {*order[:_EXTREMES], *order[-_EXTREMES:]}]


def _settled(table: Floats, target: Ints) -> Floats:
    """Opposite the label k, "can't tell" becomes the label `target[k]`."""
    size, scale = len(target), np.arange(len(target))
    settled = table[..., :size, :size].copy(order="K")
    settled[..., scale, target] += table[..., :size, size] + table[..., size, size, None] / size
    settled[..., target, scale] += table[..., size, :size]
    return settled


def fleiss_kappa(weights: Floats, counts: Ints) -> Floats:
    """(P - P_e) / (1 - P_e). P is the mean share of a unit's pairs of raters who agree, and P_e
    the sum of the squares of the labels' mean shares."""
    raters, shares = counts.sum(1), ratio(weights, weights.sum(-1, keepdims=True))
    observed = shares @ ((counts * (counts - 1)).sum(1) / (raters * (raters - 1)))
    chance = ((shares @ (counts / raters[:, None])) ** 2).sum(-1)
    return ratio(observed - chance, 1 - chance)


def krippendorff_alpha(weights: Floats, counts: Ints, *, ordinal: bool = False) -> Floats:
    """1 - (n - 1) sum(d o) / sum(d n_c n_k), for the coincidences o with margins n_c and total n.

    d is 1 for any two different labels or, if `ordinal`, the squared distance of their mid-ranks.
    """
    raters, margin = counts.sum(1), weights @ counts
    total = margin.sum(-1)
    # Sums over pairs of labels are expanded, so that memory grows with the labels and not faster.
    if ordinal:
        rank = np.cumsum(margin, -1) - margin / 2
        rank = rank - ratio((margin * rank).sum(-1), total)[..., None]
        within = raters * (rank**2 @ counts.T) - (rank @ counts.T) ** 2
        expected = total * (margin * rank**2).sum(-1)
    else:
        within, expected = raters**2 - (counts**2).sum(1), total**2 - (margin**2).sum(-1)
    alpha = 1 - ratio((total - 1) * (weights * within / (raters - 1)).sum(-1), expected)
    return np.where((margin > 0).sum(-1) > 1, alpha, np.nan)
