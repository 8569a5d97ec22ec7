"""Joins several rounds of stratified sampling into one sample.

Each round treats the units of a stratum alike. So units that shared a stratum in every round had
the same chance overall, and those observed among them are a simple random sample of them, even if
the strata changed between rounds or a round was left half done.
"""

from collections.abc import Sequence

import numpy as np

from tracejury.stats.codes import combined
from tracejury.stats.estimate import Ints, Mask

OUTSIDE = -1


def cross(rounds: Sequence[Ints], observed: Mask) -> Ints:
    """A cell for each unit, given its stratum in each round; `OUTSIDE` if it was in none.

    Crossing leaves some small cells with no observation. Each joins the largest observed cell that
    was in the same rounds and shares the most strata with it, later rounds counting for more. One
    that shares none stays empty, and so unknown.
    """
    units, cell = combined(rounds)
    paths = np.stack([strata[units] for strata in rounds], axis=1)
    sizes, seen = np.bincount(cell), np.bincount(cell, weights=observed) > 0

    joined, inside = np.arange(len(paths)), paths != OUTSIDE
    for empty in np.flatnonzero(~seen):
        shared = ((paths == paths[empty]) & inside) @ (2.0 ** np.arange(len(rounds)))
        shared *= seen & (inside == inside[empty]).all(1)
        if shared.any():
            joined[empty] = np.lexsort((sizes, shared))[-1]
    return np.where(inside.any(1)[cell], joined[cell], OUTSIDE)


def favours(cell: Ints, drawn: Mask, marked: Mask) -> bool:
    """Whether units were marked because they were drawn, rather than whatever the draw gave.

    If marks ignore the draw, the marked among a cell's drawn units are hypergeometric. This is
    true when their total is over four standard deviations too high, or no other unit is marked.
    """
    if marked.any() and not marked[~drawn].any():
        return bool((~drawn).any())
    expected, deviation = _overlap(cell, drawn, marked)
    return bool((marked & drawn).sum() - expected > 4 * deviation + 1e-6)


def ignores(cell: Ints, drawn: Mask, marked: Mask) -> bool:
    """Whether units were marked with no regard to the draw, as far as their overlap shows.

    Whoever goes by the draw tends to mark drawn units alone, or none. None is within chance, one
    time in twenty, while at most three were to be expected.
    """
    both, (expected, deviation) = (marked & drawn).sum(), _overlap(cell, drawn, marked)
    if both in (0, marked.sum()):
        return not both and expected <= 3
    return bool(abs(both - expected) <= 3 * deviation)


def is_atypical(sample: Mask, share: float, *, comparisons: int = 1) -> bool:
    """Whether a sample's share of marked units is too far from the population's to be chance.

    That takes an exact binomial test at 0.001, with Bonferroni's correction, and a gap that
    matters: 5 points, or a ratio of 1.5.
    """
    from scipy import special

    n, marked = len(sample), int(sample.sum())
    low, high = sorted([marked / n, share])
    if high - low < 0.05 and high <= 1.5 * low:
        return False
    tail = min(special.bdtr(marked, n, share), special.bdtr(n - marked, n, 1 - share))
    return bool(2 * tail * comparisons < 0.001)


def _overlap(cell: Ints, drawn: Mask, marked: Mask) -> tuple[float, float]:
    """The mean and standard deviation of the drawn units that chance alone would mark."""
    size = np.maximum(np.bincount(cell), 1)
    n, share = np.bincount(cell, drawn), np.bincount(cell, marked) / size
    variance = n * share * (1 - share) * (size - n) / np.maximum(size - 1, 1)
    return float(n @ share), float(np.sqrt(variance.sum()))
