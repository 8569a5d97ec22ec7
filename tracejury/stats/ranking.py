"""How well scores tell two classes apart, with paired intervals, and where to cut a score."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tracejury.stats.agreement import auroc, cohen_kappa
from tracejury.stats.bootstrap import FEWEST_GROUPS, shape_for
from tracejury.stats.codes import compact
from tracejury.stats.estimate import Estimate, Floats, Ints, Mask, estimate, ratio, undefined
from tracejury.stats.posterior import DRAWS


@dataclass(frozen=True)
class Drawn:
    """A statistic and its bootstrap draws. Those from one `Ranking` may be subtracted."""

    value: float
    draws: Floats
    reason: str | None

    def __sub__(self, other: "Drawn") -> "Drawn":
        reason = self.reason or other.reason
        return Drawn(self.value - other.value, self.draws - other.draws, reason)

    def estimate(self) -> Estimate:
        if self.reason:
            return undefined("prompts", self.reason)
        return estimate(self.value, [self.draws], "prompts", if_nan="a class is missing")


class Ranking:
    """A Bayesian bootstrap over groups. Each class also gets one unit on which the score is a coin
    toss, so that a perfect score on a few units does not come with a perfect interval."""

    def __init__(
        self, positive: Mask, group: Ints, *, weights: Floats | None = None, seed: int = 0
    ) -> None:
        """Sampling `weights` are scaled to each class's effective size."""
        self._units = np.ones(len(positive))
        self._stands_for = np.ones(2)
        """By class, the sampling weight of one unit."""
        for side in (positive, ~positive):
            if weights is not None and side.any():
                self._units[side] = weights[side] * weights[side].sum() / (weights[side] ** 2).sum()
                self._stands_for[int(positive[side][0])] = (
                    weights[side].sum() / self._units[side].sum()
                )
        self._positive, self._rng = positive, np.random.default_rng(seed)
        self._group = compact(group)[1] if len(group) else group
        groups = len(np.unique(group))
        self._reason = None
        if positive.all() or not positive.any():
            self._reason = "both classes are needed"
        elif groups < FEWEST_GROUPS:
            self._reason = f"fewer than {FEWEST_GROUPS} independent groups"
        shape = shape_for(groups)
        self._weights = self._rng.standard_gamma(shape, (groups, DRAWS)) / shape

    def _tables(self, row: Ints, rows: int) -> tuple[Floats, Floats]:
        """Counts by (row, class): as they are, and in each draw."""
        places = (2 * row + self._positive, self._group)
        counts = sparse.csr_array((self._units, places), shape=(2 * rows, len(self._weights)))
        return counts.sum(1).reshape(rows, 2), (counts @ self._weights).T.reshape(DRAWS, rows, 2)

    def _ranked(self, scores: Floats) -> tuple[Floats, Floats]:
        """Counts by (rank, class). A class's extra unit is half at the bottom, half at the top."""
        distinct, rank = np.unique(scores, return_inverse=True)
        point, draws = self._tables(rank, len(distinct))
        low, high = self._rng.standard_gamma(0.5, (2, DRAWS, 1, 2))
        return point, np.concatenate([low, draws, high], axis=1)

    def _confusion(self, predicted: Mask) -> tuple[Floats, Floats]:
        point, draws = self._tables(predicted.astype(np.int64), 2)
        return point, draws + self._rng.standard_gamma(0.5, draws.shape)

    def auroc(self, scores: Floats) -> Drawn:
        point, draws = self._ranked(scores)
        return Drawn(float(auroc(point)), auroc(draws), self._reason)

    def recall_at(self, scores: Floats, false_alarms: float) -> Drawn:
        """The share of positives above the lowest cut with at most this share of false alarms."""

        def recall(table: Floats) -> Floats:
            above = ratio(np.cumsum(table[..., ::-1, :], -2), table.sum(-2, keepdims=True))
            allowed = above[..., 0] <= false_alarms + 1e-12
            return np.asarray(np.where(allowed, above[..., 1], 0).max(-1))

        point, draws = self._ranked(scores)
        return Drawn(float(recall(point)), recall(draws), self._reason)

    def kappa(self, predicted: Mask) -> Drawn:
        """At the share of positives that the weights give."""
        point, draws = (cohen_kappa(x * self._stands_for) for x in self._confusion(predicted))
        return Drawn(float(point), draws, self._reason)

    def balanced_accuracy(self, predicted: Mask) -> Drawn:
        """The mean of the two classes' recalls."""
        point, draws = self._confusion(predicted)

        def mean_recall(table: Floats) -> Floats:
            return np.asarray(ratio(np.diagonal(table, 0, -2, -1), table.sum(-2)).mean(-1))

        return Drawn(float(mean_recall(point)), mean_recall(draws), self._reason)


def ranking_of(positive: Mask, groups: Iterable[str], weights: Floats | None = None) -> Ranking:
    """For groups that have names."""
    numbers: dict[str, int] = {}
    codes = [numbers.setdefault(group, len(numbers)) for group in groups]
    return Ranking(positive, np.array(codes, dtype=np.int64), weights=weights)


def best_threshold(score: Floats, positive: Mask, weights: Floats) -> float | None:
    """The t at which `score >= t` has the highest weighted kappa; None if none beats chance.

    It lies midway between two scores: among equally good cuts, in the widest gap.
    """
    distinct, rank = np.unique(score, return_inverse=True)
    counts = np.bincount(2 * rank + positive, weights, 2 * len(distinct)).reshape(-1, 2)
    below = np.cumsum(counts, 0)[:-1]
    kappa = np.nan_to_num(cohen_kappa(np.stack([below, counts.sum(0) - below], axis=1)))
    if not (kappa > 1e-9).any():
        return None
    best = np.argmax(np.diff(distinct) * (kappa >= kappa.max() - 1e-12))
    return float(max(distinct[best : best + 2].mean(), np.nextafter(distinct[best], np.inf)))
