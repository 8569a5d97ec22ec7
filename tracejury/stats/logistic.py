"""Logistic regression with a normal prior: the last stage of every classifier here."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tracejury.stats.estimate import Floats, Mask


class Prior(NamedTuple):
    """For each coefficient. scikit-learn has neither a prior's mean nor a bound on a sign."""

    mean: Floats
    spread: Floats
    never_negative: Mask


def fit_logistic(x: Floats, positive: Mask, weights: Floats, prior: Prior) -> Floats:
    """The coefficients at the posterior's mode."""
    from scipy.optimize import minimize  # slow to import

    def loss(coefficients: Floats) -> tuple[float, Floats]:
        z = x @ coefficients
        off = (coefficients - prior.mean) / prior.spread
        value = weights @ (np.logaddexp(0, z) - positive * z) + off @ off / 2
        return float(value), (weights * (expit(z) - positive)) @ x + off / prior.spread

    bounds = [(0 if bounded else None, None) for bounded in prior.never_negative]
    return np.asarray(minimize(loss, prior.mean, jac=True, method="L-BFGS-B", bounds=bounds).x)


def left_out_log_odds(x: Floats, positive: Mask, coefficients: Floats, prior: Prior) -> Floats:
    """Each row's log odds by a fit without it, in one Newton step (Rad and Maleki, 2020).

        z_i + (p_i - y_i) h_i / (1 - p_i (1 - p_i) h_i),  h_i = x_i' H^-1 x_i

    H is the Hessian of the loss, over the coefficients that are not at their bound.
    """
    z = x @ coefficients
    p = expit(z)
    free = ~prior.never_negative | (coefficients > 0)
    x = x[:, free]
    hessian = (x.T * p * (1 - p)) @ x + np.diag(prior.spread[free] ** -2.0)
    leverage = (x * np.linalg.solve(hessian, x.T).T).sum(1)
    return np.asarray(z + (p - positive) * leverage / (1 - p * (1 - p) * leverage))
