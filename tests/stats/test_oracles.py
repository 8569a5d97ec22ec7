"""Each formula against scikit-learn, statsmodels, SciPy or a published worked example."""

import json

import numpy as np
import pytest
from scipy import sparse, stats
from sklearn import metrics
from statsmodels.stats import inter_rater

from tracejury.stats import agreement
from tracejury.stats.agreement import fleiss_kappa, krippendorff_alpha
from tracejury.stats.alt_test import _p_below, alt_test
from tracejury.stats.bootstrap import reweighted, shape_for
from tracejury.stats.estimate import estimate
from tracejury.stats.jury import dawid_skene
from tracejury.stats.ranking import best_threshold
from tracejury.stats.sampling import allocate, chances, draw

approx = pytest.approx


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def counts_of(codes, labels):
    return np.stack([(codes == label).sum(0) for label in range(labels)], axis=1)


def test_weighted_tables_equal_scikit_learn(rng):
    a = rng.integers(4, size=200)
    b = np.where(rng.random(200) < 0.6, a, rng.integers(4, size=200))
    weights = {"sample_weight": rng.exponential(size=200)}
    table = metrics.confusion_matrix(a, b, **weights)
    quadratic = metrics.cohen_kappa_score(a, b, weights="quadratic", **weights)
    assert agreement.cohen_kappa(table) == approx(metrics.cohen_kappa_score(a, b, **weights))
    assert agreement.cohen_kappa(table, ordinal=True) == approx(quadratic)
    sides = metrics.confusion_matrix(a > 1, b > 1, **weights)
    assert agreement.f1(sides) == approx(metrics.f1_score(b > 1, a > 1, **weights))
    ranked = metrics.confusion_matrix(a, b > 1, **weights)[:, :2]
    assert agreement.auroc(ranked) == approx(metrics.roc_auc_score(b > 1, a, **weights))


def test_ac1_equals_gwets_example():
    table = np.array([[118.0, 5], [2, 0]])  # Gwet (2008), the table with a kappa below zero
    assert agreement.gwet_ac1(table) == approx(0.9408, abs=5e-5)
    assert agreement.cohen_kappa(table) == approx(-0.0234, abs=5e-5)


def test_fleiss_equals_statsmodels_with_weights_as_repeats(rng):
    counts, repeats = counts_of(rng.integers(3, size=(5, 40)), 3), rng.integers(1, 5, size=40)
    expected = inter_rater.fleiss_kappa(np.repeat(counts, repeats, axis=0))
    assert fleiss_kappa(repeats.astype(float), counts) == approx(expected)


def test_alpha_equals_krippendorffs_example_with_missing_labels():
    rows = ("123321412...", "1233224125.3", ".3332342251.", "12332441251.")
    codes = np.array([[-1 if mark == "." else int(mark) - 1 for mark in row] for row in rows])
    counts = counts_of(codes, 5)
    counts = counts[counts.sum(1) >= 2]
    assert krippendorff_alpha(np.ones(11), counts) == approx(0.743, abs=5e-4)
    assert krippendorff_alpha(np.ones(11), counts, ordinal=True) == approx(0.815, abs=5e-4)


def test_the_alt_test_reproduces_all_published_rows(data):
    folder = data / "alttest"
    rows = [json.loads(line) for line in (folder / "published.jsonl").read_text().splitlines()]
    assert len(rows) == 18
    for row in rows:
        people = json.loads((folder / row["set"] / "human_annotations.json").read_text())
        judge = json.loads((folder / row["set"] / "llm_annotations.json").read_text())[row["judge"]]
        raters, ordinal = [judge, *people.values()], row["scoring"] == "rmse"
        labels = sorted({label for rater in raters for label in rater.values()}, key=str)
        codes = np.array([[labels.index(r[i]) if i in r else -1 for i in judge] for r in raters])
        every = np.arange(len(judge))
        found = alt_test(
            codes[0],
            codes[1:],
            row["epsilon"],
            weights=every * 0 + 1.0,
            group=every,
            ordinal=ordinal,
        )
        assert found.winning_rate == approx(row["winning_rate"], abs=0.00501), row
        assert found.advantage_probability == approx(row["advantage_probability"], abs=0.00501), row


def test_the_weighted_t_test_is_students_at_equal_weights(rng):
    values = rng.normal(-0.2, size=40)
    expected = stats.ttest_1samp(values, 0, alternative="less").pvalue
    assert _p_below(values, np.full(40, 7.0), np.arange(40)) == approx(expected)
    copies = np.repeat(np.arange(40), 3)
    assert _p_below(values[copies], np.ones(120), copies) == approx(expected)


def test_dawid_skene_learns_whom_to_trust(rng):
    truth, errors = rng.random(3000) < 0.3, np.array([0.03, 0.05, 0.35, 0.35, 0.35])
    codes = (truth ^ (rng.random((5, 3000)) < errors[:, None])).astype(int)
    majority = codes.sum(0) >= 3
    codes[4, ::2] = -1
    assert (dawid_skene(codes, 2).argmax(1) != truth).mean() < 0.5 * (majority != truth).mean()


def test_the_best_threshold_is_the_best_by_search(rng):
    positive, weights = rng.random(60) < 0.4, rng.exponential(size=60)
    score = np.round(rng.normal(size=60) + positive, 1)

    def kappa(cut):
        return metrics.cohen_kappa_score(positive, score >= cut, sample_weight=weights)

    assert kappa(best_threshold(score, positive, weights)) == approx(max(map(kappa, set(score))))
    assert best_threshold(np.ones(60), positive, weights) is None
    assert best_threshold(1.0 - positive, positive, weights) is None


def test_allocation_follows_the_square_root_and_chances_are_real(rng):
    assert allocate(np.array([10_000, 2500, 100]), 160).tolist() == [100, 50, 10]
    assert allocate(np.array([10_000, 1, 2, 0]), 300).tolist() == [297, 1, 2, 0]
    strata = np.repeat([0, 1, 2], [30, 8, 2])
    times = np.bincount(np.concatenate([draw(strata, 10, rng) for _ in range(2000)]))
    assert times / 2000 == approx(chances(strata, 10), abs=0.04)


@pytest.mark.parametrize("groups", [50, 3000])
def test_the_bootstrap_has_its_exact_moments_with_few_groups_or_many(rng, groups):
    content = np.column_stack([rng.poisson(20, (groups, 2)), np.arange(groups) == 0]).astype(float)
    drawn = reweighted(sparse.csr_array(content), groups, 8000, rng)
    assert drawn.mean(1) == approx(content.sum(0), rel=0.05)
    assert np.cov(drawn[:2]) == approx((content.T @ content)[:2, :2] / shape_for(groups), rel=0.06)
    assert stats.skew(drawn[2]) > 1.5  # a single observation is not made normal


def test_the_mean_distance_equals_scikit_learn(rng):
    points, (a, b) = np.array([0.0, 1, 5]), rng.integers(3, size=(2, 200))
    expected = metrics.mean_absolute_error(points[a], points[b])
    assert agreement.mean_distance(metrics.confusion_matrix(a, b), points) == approx(expected)


@pytest.mark.parametrize("count", [1, 2, 41, 2000])
def test_an_interval_has_numpys_quantiles(rng, count):
    draws = rng.exponential(size=count)
    found = estimate(np.median(draws), [np.append(draws, np.nan)], "traces", if_nan="")
    assert [found.low, found.high] == approx(np.quantile(draws, [0.025, 0.975]))
