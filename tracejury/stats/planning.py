"""How wide a rate's interval is likely to be after more labels."""

import numpy as np
from scipy import special

from tracejury.stats.estimate import Floats


def expected_margin(counts: Floats, size: Floats, planned: Floats) -> float:
    """Half of the 95% interval in scope `traces`, once each cell has `planned` labels in all.

    `counts` is (cell, outcome) as in `stats.rates`. Each cell's shares are its counts plus
    Jeffreys' prior, so one with no label is taken at its worst, a half. The variance is that of a
    stratified ratio: sum(N^2 (1 - n/N) s^2 / n) / X^2. Unknown labels add half of their share.
    """
    shares = counts + np.array([0.5, 0.5, 0, 0])
    negative, positive, unknown, _ = (shares / shares.sum(1, keepdims=True)).T
    total = size @ (negative + positive)
    rate = size @ positive / total
    mean = positive * (1 - rate) - negative * rate
    spread = positive * (1 - rate) ** 2 + negative * rate**2 - mean**2
    variance = (size * (size - planned).clip(0) * spread / np.maximum(planned, 1)).sum()
    bounds = size @ unknown / (total + size @ unknown)
    return float(special.ndtri(0.975) * np.sqrt(variance) / total + bounds / 2)
