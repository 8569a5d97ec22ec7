"""Whether one rater's answers differ from the others' by more than chance explains."""

import numpy as np
from scipy.special import ndtri

from tracejury.stats.estimate import Floats, Ints

_ALPHA = 0.03
"""For all raters and measures together. The normal approximation is rough, so it is below 5%."""
_FEWEST_ANSWERS = 10


def outliers(rater: Ints, block: Ints, values: Floats) -> list[int]:
    """The rater who differs most, if beyond chance. Of just two, both: either may be the one.

    `values` is (answer, measure). Within a block, answers are exchangeable if the raters are alike:
    it is one unit that several answered, or the units of a stratum that one each did. The statistic
    is Mantel and Haenszel's: the sum of a rater's values less its mean, over its standard deviation
    when each block's answers are permuted.
    """
    size = np.bincount(block)
    mean = np.stack([np.bincount(block, each) / size for each in values.T], axis=1)
    centred = values - mean[block]
    squares = np.stack([np.bincount(block, each**2) for each in centred.T], axis=1)
    raters = np.flatnonzero(np.bincount(rater) >= _FEWEST_ANSWERS).tolist()
    distances = {}
    for each in raters:
        own = np.bincount(block, rater == each)
        variance = (own * (size - own) / (size * (size - 1)).clip(1)) @ squares
        gap = np.abs(centred[rater == each].sum(0)) - 0.5  # for continuity
        distances[each] = float((gap / np.sqrt(variance.clip(1e-9))).max())
    if not distances:
        return []
    is_pair = len(np.unique(rater)) == 2
    tests = (1 if is_pair else len(raters)) * values.shape[1]
    farthest = max(distances, key=distances.__getitem__)
    if distances[farthest] < ndtri(1 - _ALPHA / 2 / tests):
        return []
    return np.unique(rater).tolist() if is_pair else [farthest]
