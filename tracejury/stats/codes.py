"""Numbers distinct values from zero, in order and without sorting the units."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejury.stats.estimate import Ints


def compact(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and each unit's place among them. No code is negative."""
    if codes.max(initial=0) > 4 * len(codes):
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[codes]


def combined(keys: Iterable[NDArray[Any]]) -> tuple[Ints, Ints]:
    """One unit with each combination of the keys, and each unit's place among the combinations.

    The keys are arrays of small integers, and the combinations are in lexical order.

    >>> combined([np.array([1, -1, 1]), np.array([0, 5, 0])])[1].tolist()
    [1, 0, 1]
    """
    place = np.zeros(1, dtype=np.int64)
    for key in keys:
        shifted = key.astype(np.int64) - int(key.min(initial=0))
        place = compact(place * (int(shifted.max(initial=0)) + 1) + shifted)[1]
    units = np.zeros(int(place.max(initial=-1)) + 1, dtype=np.int64)
    units[place] = np.arange(len(place))
    return units, place
