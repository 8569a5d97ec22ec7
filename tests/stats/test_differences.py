"""Differences between conditions. `benchmarks/power.py` has the long simulations."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.support.conditions import Trial, paired_t
from tracejury.stats.arms import sampled_arm
from tracejury.stats.differences import difference, sign_flip
from tracejury.stats.rates import EXEMPT, SIDES, UNKNOWN, Rates
from tracejury.stats.sample_size import detectable


def arm(outcomes, first=0, points=SIDES):
    """A row for each group, numbered from `first`."""
    outcome = np.asarray(outcomes).astype(np.int64).ravel()
    group, cell = first + np.indices(np.shape(outcomes))[0].ravel(), np.zeros_like(outcome)
    rates = Rates.of(outcome, group=group, scope="traces", points=points)
    return sampled_arm(rates, outcome, cell, group)


def hits(counts, rollouts=10):
    return np.arange(rollouts) < np.array(counts)[:, None]


def ends(estimate):
    return pytest.approx((estimate.low, estimate.high))


def test_shared_groups_give_students_paired_interval():
    trial, rng = Trial(groups=50, effect=0.1, coupled=0), np.random.default_rng(0)
    drawn = trial.draw(rng)
    assert paired_t(*drawn) == ends(trial.measure(*drawn, rng))


def test_separate_groups_give_welchs_interval():
    a, b = np.random.default_rng(0).integers(0, 11, (2, 60))
    found = difference(arm(hits(a)), arm(hits(b), first=60))
    welch = stats.ttest_ind(a / 10, b / 10, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(welch), abs=0.002)


def test_scores_are_compared_on_their_own_scale():
    a, b = np.random.default_rng(0).integers(0, 5, (2, 200, 1))
    found = difference(*(arm(each, points=(2, 4, 6, 8, 10)) for each in (a, b)))
    assert tuple(stats.ttest_rel(2 * a[:, 0], 2 * b[:, 0]).confidence_interval()) == ends(found)


@pytest.mark.parametrize("counts", [[0] * 13, [10] * 13, [3] * 13, [0, 10, 4, 7, 1]])
def test_identical_outcomes_leave_room_for_an_effect(counts):
    found = difference(arm(hits(counts)), arm(hits(counts)))
    assert found.value == 0
    assert 0.08 < -found.low == found.high == found.rules_out < 0.5
    more = difference(*[arm(hits(counts * 10))] * 2)
    assert 0 < more.rules_out < found.rules_out / 5


def test_one_flip_rules_out_no_more_than_none():
    before = hits([3] * 13)
    none, one = (difference(arm(x), arm(before)) for x in (before, hits([4] + [3] * 12)))
    assert one.low == pytest.approx(none.low, abs=0.01)
    assert one.high > none.high


@pytest.mark.parametrize(("before", "after"), [(0, 1), (3, 4), (0, 10)])
def test_the_same_change_in_every_group_is_found_and_is_not_certain(before, after):
    found = difference(arm(hits([after] * 8)), arm(hits([before] * 8)))
    assert 0 < found.low < found.value <= found.high <= 1
    assert found.rules_out is None
    back = difference(arm(hits([before] * 8)), arm(hits([after] * 8)))
    assert (-back.high, -back.low) == ends(found)


def test_four_groups_that_change_satisfy_the_t_and_not_the_sign_flips():
    four, five = (hits([1] * changed + [0] * (13 - changed)) for changed in (4, 5))
    assert stats.ttest_1samp(four.mean(1), 0).pvalue < 0.05
    assert not difference(arm(four), arm(0 * four)).excludes_zero
    assert difference(arm(five), arm(0 * five)).excludes_zero


def test_sign_flips_agree_with_scipy():
    changes = np.random.default_rng(0).normal(0.4, 1, 16)
    exact = stats.permutation_test(
        [changes], np.sum, permutation_type="samples", n_resamples=np.inf, vectorized=True
    )
    assert sign_flip(changes) == pytest.approx(exact.pvalue, rel=0.02)


def test_a_few_negative_traces_do_not_differ_from_a_common_rate():
    many = arm(hits([1] * 60 + [0] * 140, 1), first=5)
    assert not difference(arm(hits([0] * 5, 1)), many).excludes_zero


def test_unknown_outcomes_are_bounded_and_exempt_ones_left_out():
    before = hits([3] * 40).astype(int)
    after = np.where(np.arange(10) < 2, UNKNOWN, before)
    found = difference(arm(after), arm(before))
    assert found.value == pytest.approx(1 / 8 - 0.3)
    assert found.low < -0.2 < 0 < found.high
    varied = hits(np.arange(40) % 7)
    padded = np.hstack([varied, np.full((40, 3), EXEMPT)])
    plain = difference(arm(varied), arm(before))
    assert (plain.low, plain.high) == ends(difference(arm(padded), arm(before)))


def test_ten_points_are_found_in_thirteen_groups():
    assert Trial(effect=0.1).simulate(60).found >= 0.85


@pytest.mark.parametrize(
    "trial", [Trial(coupled=0), Trial(shared=0.5, lost=0.2), Trial(failed=0.2), Trial(reviewed=100)]
)
def test_intervals_cover(trial):
    assert replace(trial, effect=0.1).simulate(60).covered >= 0.88


def test_the_size_that_can_be_found_falls_with_more_data():
    assert detectable([10] * 4) is None
    small, deeper, wider, uneven = map(detectable, ([4] * 9, [8] * 9, [4] * 18, [28] + [1] * 8))
    assert uneven.worst > small.worst > deeper.worst > wider.worst > wider.best > 0
