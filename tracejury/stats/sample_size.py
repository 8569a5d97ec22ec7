"""How many labels a margin needs, and the size of effect that a run could find."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from tracejury.stats.bootstrap import FEWEST_GROUPS
from tracejury.stats.estimate import Floats


def expected_margin(counts: Floats, size: Floats, planned: Floats) -> float:
    """Half of the 95% interval in scope `traces`, once each cell has `planned` labels in all.

    `counts` is (cell, outcome) as in `stats.rates`, and the margin is a share of the scale's range.
    Each cell's shares are its counts plus one unit spread over the points, so a rate with no label
    is taken at its worst, a half. The variance is that of a stratified ratio:
    sum(N^2 (1 - n/N) s^2 / n) / X^2. Unknown labels add half of their share.
    """
    points = np.linspace(0, 1, counts.shape[1] - 2)
    shares = counts + np.append(np.full(len(points), 1 / len(points)), [0, 0])
    shares /= shares.sum(1, keepdims=True)
    known, unknown = shares[:, :-2], shares[:, -2]
    total = size @ known.sum(1)
    gap = points - size @ known @ points / total
    spread = known @ gap**2 - (known @ gap) ** 2
    variance = (size * (size - planned).clip(0) * spread / np.maximum(planned, 1)).sum()
    bounds = size @ unknown / (total + size @ unknown)
    return float(special.ndtri(0.975) * np.sqrt(variance) / total + bounds / 2)


def uniform_labels(counts: Floats, size: int, margin: float) -> int:
    """The size of a uniform sample that is expected to have this margin. `counts` has one cell."""

    def enough(n: int) -> bool:
        return expected_margin(counts, np.array([size]), np.array([n])) <= margin

    return bisect_left(range(size), True, lo=1, key=enough)


def margin_after(counts: Floats, size: int, margin: float, n: int, planned: float) -> float:
    """What the `margin` from n labels comes to, if further ones are worth as much as those.

    Its square goes with 1/n - 1/N, apart from what unknown labels add. `counts` has one cell.
    """
    least = min(margin, expected_margin(counts, np.array([size]), np.array([size])))
    left = max(0.0, 1 / planned - 1 / size) / max(1 / n - 1 / size, 1e-300)
    return float(least + (margin - least) * np.sqrt(left))


POWER = 0.8
_FEWEST_CHANGED = 5
"""With fewer groups that changed, the sign-flip test finds nothing."""


@dataclass(frozen=True)
class Detectable:
    """The least change in a rate that four runs in five would find, if all prompts have it."""

    groups: int
    rollouts: int
    """In one condition."""
    best: float
    """If their shared seeds keep rollouts alike, but for those that the change turns."""
    worst: float
    """If the conditions' rollouts are independent, at rates around a half."""

    def text(self) -> str:
        alike = f", or of {100 * self.best:.1f} if shared seeds keep the rollouts alike"
        return (
            f"With {self.groups:,} groups and {self.rollouts:,} rollouts a condition, four runs in "
            f"five would find a change of {100 * self.worst:.1f} points"
            f"{alike * (self.best < self.worst)}."
        )


def detectable(sizes: Sequence[int]) -> Detectable | None:
    """For the rollouts of each group in one condition, or None for too few groups.

    With N rollouts and T = t(0.975) + t(0.8), it is the change d at which d = T sqrt(v / N). The
    variance v of a pair's difference is d(1 - d) at best, and (1 - d^2) / 2 at worst.

    >>> found = detectable([10] * 13)
    >>> round(found.best, 2), round(found.worst, 2)
    (0.07, 0.19)
    """
    if (groups := len(sizes)) < FEWEST_GROUPS:
        return None
    count, share = sum(sizes), np.array(sizes) / sum(sizes)
    effective = 1 / float(share @ share)
    squared = float(special.stdtrit(max(1.0, effective - 1), [0.975, POWER]).sum()) ** 2
    changed = special.betaincinv(_FEWEST_CHANGED, groups - _FEWEST_CHANGED + 1, POWER)
    best = max(squared / (count + squared), 1 - float(1 - changed) ** (groups / count))
    return Detectable(groups, count, best, max(best, (squared / (2 * count + squared)) ** 0.5))
