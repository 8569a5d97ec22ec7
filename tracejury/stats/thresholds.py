"""Where to cut a score so that it agrees best with given labels."""

import numpy as np

from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.estimate import Floats, Mask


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
