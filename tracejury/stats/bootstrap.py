"""The Bayesian bootstrap over groups: sums in which each group has a random weight of mean 1."""

from functools import lru_cache

import numpy as np
from scipy import sparse, special

from tracejury.stats.estimate import Floats

FEWEST_GROUPS = 5
_SLIGHT = 1 / 200
_BLOCK, _BLOCKS_KEPT = 64, 32
"""Groups whose weights are made at once, and how many such blocks are kept."""


def reweighted(
    content: sparse.csr_array, groups: int, draws: int, rng: np.random.Generator
) -> Floats:
    """The column sums of a non-negative matrix with a row for each group, as (column, draw).

    `groups` is the number that the estimate rests on, which sets the weights' spread.
    """
    shape, totals = shape_for(groups), np.zeros((content.shape[1], draws))
    seed = int(rng.integers(2**63))
    share = content @ sparse.diags_array(1 / np.maximum(content.sum(0), 1e-300))
    # The weights of m groups with equal content sum to one gamma variate of m times the shape.
    _, first, alike = np.unique(
        content @ rng.random(content.shape[1]), return_index=True, return_counts=True
    )
    content, slight = content[first], share[first].max(1).toarray().ravel() < _SLIGHT

    # Many groups, each a slight share of every sum, add up to a normal variate. Drawing that, with
    # their exact covariance, costs nothing for each group. Rare outcomes keep their skew.
    used = np.flatnonzero(content[slight].sum(0))
    if slight.sum() > max(1 / _SLIGHT, 4 * len(used)):
        bulk = content[slight][:, used]
        covariance = (bulk.T @ sparse.diags_array(alike[slight] / shape) @ bulk).toarray()
        variances, axes = np.linalg.eigh(covariance)
        noise = (axes * np.sqrt(variances.clip(0))) @ rng.standard_normal((len(used), draws))
        totals[used] = (alike[slight] @ bulk)[:, None] + noise
        content, alike = content[~slight], alike[~slight]

    single, several = content[alike == 1], np.flatnonzero(alike > 1)
    for block, start in enumerate(range(0, single.shape[0], _BLOCK)):
        rows = single[start : start + _BLOCK]
        totals += rows.T @ _weights(shape, draws, seed, block)[: rows.shape[0]]
    for start in range(0, len(several), _BLOCK):
        some = several[start : start + _BLOCK]
        sums = rng.standard_gamma(shape * alike[some, None], (len(some), draws))
        totals += content[some].T @ sums / shape
    return totals.clip(0)


@lru_cache(_BLOCKS_KEPT)
def _weights(shape: float, draws: int, seed: int, block: int) -> Floats:
    """Drawing these is most of a bootstrap's work, and one study has many on the same groups."""
    return np.random.default_rng([seed, block]).standard_gamma(shape, (_BLOCK, draws)) / shape


def shape_for(groups: int) -> float:
    """The gamma shape s at which the bootstrap of a mean is as wide as Student's interval.

    Its variance is v / (sG + 1) for G groups, and Student's is v (t / z)^2 / (G - 1).
    """
    groups = max(groups, FEWEST_GROUPS)
    widening = special.stdtrit(groups - 1, 0.975) / special.ndtri(0.975)
    return float(((groups - 1) / widening**2 - 1) / groups)
