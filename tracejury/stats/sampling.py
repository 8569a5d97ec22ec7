"""Draws stratified samples, plain or adaptive, in which every unit has a known chance above zero.

The model decides only how narrow an interval is. `layers` keeps estimates unbiased under any model.
"""

import numpy as np

from tracejury.stats.codes import compact
from tracejury.stats.estimate import Floats, Ints


def allocate(sizes: Ints, total: int, claims: Floats | None = None) -> Ints:
    """n_h proportional to the `claims`, or else to sqrt(N_h), with 1 <= n_h <= N_h.

    The root lies between proportional allocation, which is best for an overall rate, and equal
    allocation, which is best for studying the small strata where judges disagree.
    """
    taken = np.minimum(sizes, 1)
    if total < taken.sum():
        raise ValueError("there are more strata than units to draw")
    # Sainte-Laguë: each further seat goes to the stratum with the highest claim / (n + 1/2).
    spare = np.minimum(sizes, total) - taken
    owner = np.repeat(np.arange(len(sizes)), spare)
    held = np.arange(len(owner)) - np.repeat(np.cumsum(spare) - spare, spare) + 1
    claim = (np.sqrt(sizes) if claims is None else claims)[owner] / (held + 0.5)
    winners = owner[np.argsort(-claim, kind="stable")[: total - taken.sum()]]
    return np.asarray(taken + np.bincount(winners, minlength=len(sizes)))


def chances(strata: Ints, size: int, claims: Floats | None = None) -> Floats:
    """Each unit's chance n_h / N_h of being in a sample of this size."""
    sizes = np.bincount(strata)
    return np.asarray(allocate(sizes, size, claims) / sizes)[strata]


def draw(strata: Ints, size: int, rng: np.random.Generator, claims: Floats | None = None) -> Ints:
    """The drawn units, shuffled so that their order hides their strata."""
    sizes = np.bincount(strata)
    order = np.lexsort((rng.random(len(strata)), strata))
    rank = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rng.permutation(order[rank < np.repeat(allocate(sizes, size, claims), sizes)])


_FLOOR = 0.06
_MOST_STRATA = 10


def cut(probability: Floats, part: Ints, size: int) -> tuple[Ints, Floats]:
    """Each unit's stratum, and each stratum's claim on a sample of this size.

    The parts share the sample as plain strata do. Each is sorted by p, and cut into strata of equal
    total sqrt(p (1 - p)) + 0.06. The first term is Neyman's allocation. The second mixes in uniform
    draws, so that a unit of which the model is wrongly sure still has a fair chance.
    """
    spread = np.sqrt(probability * (1 - probability)) + _FLOOR
    rank, claim = np.zeros(len(part), np.int64), np.zeros(len(part))
    for each, draws in enumerate(allocate(np.bincount(part), size)):
        own = np.flatnonzero(part == each)
        own = own[np.argsort(probability[own], kind="stable")]
        share = spread[own] / spread[own].sum()
        # Ten draws a stratum; or as few as four, since one stratum alone is a uniform sample.
        count = np.clip(max(draws // 10, min(draws // 4, 4)), 1, _MOST_STRATA)
        rank[own], claim[own] = (share.cumsum() - share / 2) * count, share * draws
    strata = compact(part * _MOST_STRATA + rank)[1]
    return strata, np.asarray(np.bincount(strata, claim))
