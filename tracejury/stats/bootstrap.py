"""The Bayesian bootstrap over groups: sums in which each group has a random weight of mean 1."""

import numpy as np
from scipy import sparse, special

from tracejury.stats.estimate import Floats

FEWEST_GROUPS = 5
_SLIGHT = 1 / 200


def reweighted(
    content: sparse.csr_array, groups: int, draws: int, rng: np.random.Generator
) -> Floats:
    """The column sums of a non-negative matrix with a row for each group, as (column, draw).

    `groups` is the number that the estimate rests on, which sets the weights' spread.
    """
    shape, totals = shape_for(groups), np.zeros((content.shape[1], draws))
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

    columns, step = content.T.tocsr(), max(1, 2_000_000 // max(1, len(alike)))
    for start in range(0, draws, step):
        weights = rng.standard_gamma(shape * alike[:, None], (len(alike), min(step, draws - start)))
        totals[:, start : start + step] += columns @ weights / shape
    return totals.clip(0)


def shape_for(groups: int) -> float:
    """The gamma shape s at which the bootstrap of a mean is as wide as Student's interval.

    Its variance is v / (sG + 1) for G groups, and Student's is v (t / z)^2 / (G - 1).
    """
    groups = max(groups, FEWEST_GROUPS)
    widening = special.stdtrit(groups - 1, 0.975) / special.ndtri(0.975)
    return float(((groups - 1) / widening**2 - 1) / groups)
