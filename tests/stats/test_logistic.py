import numpy as np
import pytest
from scipy.special import expit

from tracejury.stats.logistic import Prior, fit_logistic, left_out_log_odds


def test_one_newton_step_is_close_to_refitting_without_each_row():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(80), rng.normal(size=(80, 10))])
    positive = rng.random(80) < expit(x[:, 1])
    prior = Prior(np.zeros(11), np.ones(11), np.zeros(11, bool))
    fitted = fit_logistic(x, positive, np.ones(80), prior)
    refitted = [x[n] @ fit_logistic(x, positive, np.arange(80) != n, prior) for n in range(80)]
    assert left_out_log_odds(x, positive, fitted, prior) == pytest.approx(refitted, abs=0.1)
    assert np.abs(x @ fitted - refitted).max() > 0.5
