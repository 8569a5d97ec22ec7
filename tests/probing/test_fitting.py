import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from tests.support.paper_probe import plain_sgd
from tracejury.probing.linear import batch_order, fit, softmax_sgd
from tracejury.stats.ranking import Ranking


def classes(count, width, rng, *, gap=1.0, share=0.5):
    positive = rng.random(count) < share
    states = rng.standard_normal((count, width), dtype=np.float32)
    states[:, 0] += gap * positive
    return states, positive


@pytest.mark.parametrize(("count", "width"), [(300, 512), (300, 24)])
def test_the_fast_trainer_takes_the_papers_steps(count, width):
    rng = np.random.default_rng(0)
    states, positive = classes(count, width, rng)
    states = (states - states.mean(0)) / states.std(0)
    start = rng.uniform(-0.04, 0.04, (2, width + 1)).astype(np.float32)
    batches = batch_order(count, rng)
    assert len(batches) == 300 * 3
    fast, plain = (train(states, positive, start, batches) for train in (softmax_sgd, plain_sgd))
    assert np.abs(plain - start).max() > 0.1
    assert np.abs(fast - plain).max() < 1e-4


@pytest.mark.parametrize("method", ["logistic", "paper", "means"])
def test_each_method_finds_a_planted_direction_in_unbalanced_classes(method):
    rng = np.random.default_rng(1)
    (states, positive), (unseen, truth) = (classes(800, 12, rng, gap=4, share=0.2) for _ in "ab")
    probe = fit(method, states + 1, positive)
    assert balanced_accuracy_score(truth, probe.scores(unseen + 1) > 0) > 0.95
    assert probe.direction[0] / np.linalg.norm(probe.direction) > 0.8


def test_ranking_equals_scikit_learn():
    rng = np.random.default_rng(2)
    states, positive = classes(200, 1, rng)
    scores, ranking = states[:, 0].round(1), Ranking(positive, np.arange(200) // 4)
    assert ranking.auroc(scores).value == pytest.approx(roc_auc_score(positive, scores))
    expected = balanced_accuracy_score(positive, scores > 0.5)
    assert ranking.balanced_accuracy(scores > 0.5).value == pytest.approx(expected)


def test_intervals_cover_the_true_auroc_when_spans_come_in_groups():
    rng, truth, covered = np.random.default_rng(3), 0.7602, 0  # Phi(1 / sqrt(2))
    for seed in range(150):
        positive = np.repeat(np.arange(40) < 20, 5)
        scores = np.repeat(0.9 * rng.standard_normal(40), 5) + 0.436 * rng.standard_normal(200)
        found = (
            Ranking(positive, np.arange(200) // 5, seed=seed).auroc(scores + positive).estimate()
        )
        covered += found.low <= truth <= found.high
    assert 0.9 <= covered / 150 < 1


def test_a_perfect_score_on_a_few_spans_is_not_certain():
    positive = np.arange(12) < 6
    found = Ranking(positive, np.arange(12)).auroc(positive.astype(float)).estimate()
    assert found.value == 1
    assert found.low < 0.8
