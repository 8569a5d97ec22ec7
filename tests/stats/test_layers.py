"""Adaptive rounds are unbiased, as shown by going through every sample that could be drawn."""

from itertools import combinations, product

import numpy as np
import pytest

from tracejury.stats.layers import Round, layered, weights
from tracejury.stats.rounds import OUTSIDE
from tracejury.stats.sampling import chances, cut

VALUES = np.array([1.0, 0, 0, 7, 0, 2, 1, 0, 30])
UNITS = np.arange(len(VALUES))


def samples(strata, before, size):
    """Each way to draw `size` more units from each stratum."""
    left = [UNITS[(strata == each) & ~before] for each in np.unique(strata[strata != OUTSIDE])]
    ways = product(*(combinations(units, min(size, len(units))) for units in left))
    return [np.isin(UNITS, sum(way, ())) for way in ways]


def expected_total(rounds, observed, plan):
    """`plan` has, for each further round, its draws a stratum and how many go unanswered."""
    if not plan:
        cells, counted = layered(rounds, UNITS >= 0, observed)
        return weights(cells, counted) @ VALUES
    (size, skipped), totals = plan[0], []
    before = np.any([UNITS < 0, *(each.drawn for each in rounds)], axis=0)
    strata = 0 * UNITS
    if len(rounds) == 1:  # they go by the answers, as unhelpfully as may be
        strata = ((UNITS + VALUES @ observed) % 3 == 0).astype(int)
    for drawn in samples(strata, before, size):
        for unanswered in combinations(UNITS[drawn], skipped):
            seen = observed | (drawn & ~np.isin(UNITS, unanswered))
            totals.append(expected_total([*rounds, Round(strata, drawn, True)], seen, plan[1:]))
    return np.mean(totals)


@pytest.mark.parametrize("plan", [[(1, 0), (1, 0)], [(2, 1), (1, 0)], [(1, 0), (1, 0), (5, 0)]])
def test_the_mean_over_all_samples_is_the_total(plan):
    assert expected_total([], UNITS < 0, plan) == pytest.approx(VALUES.sum())


@pytest.mark.parametrize("size", [2, 9, 50, 400, 5000])
def test_no_chance_is_zero_however_sure_the_model(size):
    probability = np.repeat([0.0, 0.5, 1.0], [900, 50, 50])
    strata, claims = cut(probability, np.arange(1000) % 2, size)
    chance = chances(strata, size, claims)
    assert chance.sum() == pytest.approx(min(size, 1000))
    assert min(size, 1000) / 1000 / 2 <= chance.min() <= chance.max() <= 1
    if size in (50, 400):
        assert chance[900:950].mean() > 2 * chance[:900].mean()
