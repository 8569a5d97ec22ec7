import numpy as np
import pytest
from scipy.stats import binomtest

from tests.support.drifting import checked
from tracejury.stats.drift import drift_p_value


@pytest.mark.parametrize(("lost", "gained"), [(6, 0), (9, 3), (5, 5)])
def test_on_two_occasions_it_is_the_sign_test(lost, gained):
    answers = np.array([[1, 0]] * lost + [[0, 1]] * gained + [[1, 1]] * 40)
    found = drift_p_value(answers, np.ones(len(answers), int), np.ones(len(answers)), 2)
    assert found == pytest.approx(binomtest(lost, lost + gained).pvalue, abs=0.015)


def test_chance_errors_that_a_review_oversampled_are_no_change():
    """Of 1,000 negatives, 20 were flagged by chance and all reviewed, and 2 in 100 of the rest."""
    answers = np.array([[1, 0]] * 20 + [[0, 0]] * 20)
    truth, weight = np.zeros(40, int), np.repeat([1.0, 49.0], 20)
    assert drift_p_value(answers, truth, weight, 2) > 0.5
    assert drift_p_value(answers, truth, np.ones(40), 2) < 0.005


@pytest.mark.parametrize("ordinal", [False, True])
def test_other_errors_at_the_same_rate_are_a_change(ordinal):
    first = np.array([1, 2] * 5 + [2, 2] * 5 + [0] * 30)
    later = np.array([2, 2] * 5 + [1, 2] * 5 + [0] * 30)
    answers, truth = np.column_stack([first, later, later]), np.repeat([2, 0], [20, 30])
    assert drift_p_value(answers, truth, np.ones(50), 3, ordinal=ordinal) < 0.005


def test_the_rounds_tell_a_fall_in_recall_from_noise():
    rngs = [np.random.default_rng(seed) for seed in range(20)]
    assert sum(checked(rng, fall=0.2)[0] for rng in rngs) >= 18
    assert sum(checked(rng, flips=0.05, prevalence=0.1)[0] for rng in rngs) <= 2
    assert checked(rngs[0]) == (False, 1)
