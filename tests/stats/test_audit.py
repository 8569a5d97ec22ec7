"""The bound holds wherever the errors are, and draws have the chances that they state."""

import numpy as np
import pytest

from tests.support.certifying import World, certified
from tracejury.stats.audit import UNASKED, UNSURE, Audit, Goal, Round, pivotal


def test_pivotal_draws_have_their_chances_and_a_fixed_size():
    rng = np.random.default_rng(0)
    chances = np.array([0, 1, 0.9, 0.6, 0.25, 0.1, 0.1, 0.05])
    draws = [pivotal(chances, rng) for _ in range(4000)]
    assert {len(set(each)) for each in draws} == {3}
    assert np.bincount(np.concatenate(draws)) / 4000 == pytest.approx(chances, abs=0.025)


def uniform_round(count, units, stake):
    chance = np.full(len(units), len(units) / count)
    return Round(np.zeros(count, np.int16), units, chance, chance * 0, (stake,))


def audit_of(answers, rounds, error=0.05):
    return Audit(np.zeros(len(answers), int), np.zeros(len(answers)), answers, rounds, Goal(error))


def test_a_clean_uniform_sample_gives_the_rule_of_three():
    """With none wrong of n, about 3 / n are at most. The stake here is the highest possible."""
    answers, units = np.full(10_000, UNASKED), np.arange(100)
    answers[units] = 0
    found = audit_of(answers, [uniform_round(10_000, units, -np.log(1 - 0.01))])
    assert (found.most_wrong, found.is_certified) == (298, True)


def test_an_unsure_answer_counts_against_the_bound_and_a_wrong_label_is_mended():
    rounds = [uniform_round(1000, np.arange(200), 0.1)]
    bounds = []
    for answer in (0, 1, UNSURE):
        answers = np.r_[answer, np.zeros(199, int), np.full(800, UNASKED)]
        bounds.append(audit_of(answers, rounds).most_wrong)
    assert bounds[0] < bounds[1] == bounds[2] - 1


def test_labels_that_changed_since_a_round_get_no_credit_from_it():
    answers = np.r_[np.zeros(200, int), np.full(800, UNASKED)]
    labels = np.r_[np.zeros(900, int), np.ones(100, int)]
    found = Audit(
        labels, np.zeros(1000), answers, [uniform_round(1000, np.arange(200), 0.1)], Goal(0.05)
    )
    assert (found.most_wrong, found.is_certified) == (129, False)


@pytest.mark.parametrize(
    ("goal", "positives", "missed"), [(Goal(0.05), 0, 66), (Goal(0.5, 0.9), 270, 40)]
)
def test_errors_where_the_model_is_surest_seldom_pass(goal, positives, missed):
    """Three judges agree on every trace, and are wrong on a few more than the goal allows."""
    said = np.arange(1200) < positives
    truth = np.arange(1200) < positives + missed
    world = World(truth.astype(int), np.tile(said[:, None], 3).astype(int))
    runs = [certified(world, goal, np.random.default_rng(seed), size=100) for seed in range(60)]
    assert sum(run.breaks(goal) for run in runs) <= 5
    assert max(run.asked for run in runs) < 1200
