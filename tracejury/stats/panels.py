"""Agreement among any number of raters, who need not all have labelled every unit.

`counts` (pattern, label) says how many raters gave each label, at least two in all. `weights`
(..., pattern) says how many units show each pattern. NaN where only one label was ever given.
"""

import numpy as np

from tracejury.stats.estimate import Floats, Ints, ratio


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
    labels = counts.shape[1]
    pairs = counts[:, :, None] * counts[:, None, :] / (counts.sum(1) - 1)[:, None, None]
    coincidences = (weights @ pairs.reshape(len(counts), -1)).reshape(
        *weights.shape[:-1], labels, labels
    )
    margin = weights @ counts
    rank = np.cumsum(margin, -1) - margin / 2
    distance = (rank[..., :, None] - rank[..., None, :]) ** 2 if ordinal else 1 - np.eye(labels)
    expected = (distance * margin[..., :, None] * margin[..., None, :]).sum((-2, -1))
    return 1 - ratio((margin.sum(-1) - 1) * (distance * coincidences).sum((-2, -1)), expected)
