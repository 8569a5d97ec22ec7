import numpy as np
import pytest

from tracejury.stats.codes import combined


@pytest.mark.parametrize(("low", "high"), [(-4, 3), (2, 4), (0, 10_000)])
def test_combinations_are_numbered_as_by_a_sort(low, high):
    keys = np.random.default_rng(0).integers(low, high, (40, 30)).astype(np.int16).repeat(3, axis=1)
    distinct, expected = np.unique(keys.T, axis=0, return_inverse=True)
    units, places = combined(keys)
    assert places.tolist() == expected.ravel().tolist()
    assert keys[:, units].T.tolist() == distinct.tolist()
