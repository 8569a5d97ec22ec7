"""The same invariants, over every metric."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracejury.stats import agreement
from tracejury.stats.agreement import fleiss_kappa, krippendorff_alpha
from tracejury.stats.estimate import estimate
from tracejury.stats.posterior import UNSEEN, Sample, Tables


@dataclass(frozen=True)
class Metric:
    of_table: object
    labels: int = 3
    symmetric: bool = True
    nominal: bool = True
    corrected: bool = False
    """It is 0 for independent raters who have the same margins."""


def on_pairs(metric, **options):
    def of_table(table):
        one = np.eye(table.shape[-1], dtype=int)
        counts = (one[:, None] + one).reshape(-1, len(one))
        # Scaled up, because alpha has a correction for small samples.
        return metric(1e7 * table.reshape(*table.shape[:-2], -1), counts, **options)

    return of_table


ONE_SIDED = {"labels": 2, "symmetric": False, "nominal": False}
METRICS = {
    "agreement": Metric(agreement.percent_agreement),
    "kappa": Metric(agreement.cohen_kappa, corrected=True),
    "ordinal kappa": Metric(
        partial(agreement.cohen_kappa, ordinal=True), nominal=False, corrected=True
    ),
    "ac1": Metric(agreement.gwet_ac1),
    "fleiss": Metric(on_pairs(fleiss_kappa), corrected=True),
    "alpha": Metric(on_pairs(krippendorff_alpha), corrected=True),
    "ordinal alpha": Metric(
        on_pairs(krippendorff_alpha, ordinal=True), nominal=False, corrected=True
    ),
    "precision": Metric(agreement.precision, **ONE_SIDED),
    "recall": Metric(agreement.recall, **ONE_SIDED),
    "f1": Metric(agreement.f1, labels=2, nominal=False),
    "auroc": Metric(agreement.auroc, **ONE_SIDED),
}
every_metric = pytest.mark.parametrize("metric", METRICS.values(), ids=METRICS)
pytestmark = pytest.mark.filterwarnings("error")


def same(a, b):
    np.testing.assert_allclose(a, b, atol=1e-6)


@every_metric
@settings(max_examples=30)
@given(counts=st.lists(st.sampled_from([0, 0, 1, 2, 7, 50]), min_size=9, max_size=9))
def test_on_any_table(metric, counts):
    size, of = metric.labels, metric.of_table
    table = np.array(counts, dtype=float).reshape(3, 3)[:size, :size]
    value = of(table)
    assert np.isnan(value) or -1 - 1e-9 <= value <= 1 + 1e-9
    same(of(3.7 * table), value)
    same(of(np.stack([table, np.eye(size)])), [value, 1])
    if metric.symmetric:
        same(of(table.T), value)
    if metric.nominal:
        same(of(np.roll(table, 1, axis=(0, 1))), value)
    if size > 2:
        same(of(table[::-1, ::-1]), value)


@every_metric
def test_at_the_edges(metric):
    size, of = metric.labels, metric.of_table
    assert np.isnan(of(np.zeros((size, size))))
    if metric.corrected:
        same(of(np.outer([5.0, 3, 2], [5, 3, 2])), 0)
        assert np.isnan(of(np.diag([9.0, 0, 0])))


@every_metric
@pytest.mark.parametrize("scope", ["traces", "prompts"])
def test_on_a_weighted_sample(metric, scope):
    rng, size = np.random.default_rng(1), metric.labels
    a, cell = rng.integers(size, size=600), rng.integers(3, size=600)
    b = np.where(rng.random(600) < 0.9 - 0.2 * cell, a, rng.integers(size, size=600))
    luck = rng.random(600)

    def measured(observed, order=slice(None), copies=1):
        def each(values):
            return np.repeat(values[order], copies)

        sample = Sample(
            seen=each(np.where(observed, a * size + b, UNSEEN)),
            plausible=np.ones(size**2, dtype=bool),
            cell=each(cell),
            group=each(np.arange(600)),
        )
        drawn = Tables(sample, scope)
        value, draws = (
            metric.of_table(x.reshape(-1, size, size)) for x in (drawn.point, drawn.draws)
        )
        found = estimate(value[0], [draws], scope, if_nan="")
        return found.value, found.high - found.low

    some = luck < 0.1 * (1 + cell)
    weights = (np.bincount(cell) / np.bincount(cell, some))[cell] * some
    table = np.bincount(a * size + b, weights).reshape(size, size)
    value, width = measured(some)
    same(value, metric.of_table(table))
    assert measured(some, rng.permutation(600)) == pytest.approx((value, width), rel=0.1)
    assert measured(luck < 0.8)[1] < 0.75 * width
    assert (measured(luck < 1)[1] < 1e-9) == (scope == "traces")
    if scope == "prompts":  # copies of a trace within its group are no new evidence
        assert measured(some, copies=5) == pytest.approx((value, width), rel=0.1)
