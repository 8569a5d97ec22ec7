"""Dawid and Skene's estimate of the true labels, from raters of unequal reliability."""

import numpy as np
from scipy import special

from tracejury.stats.codes import combined
from tracejury.stats.estimate import Floats, Ints

_MOST_STEPS = 500


def dawid_skene(codes: Ints, labels: int) -> Floats:
    """P(true label) as (unit, label), from `codes` (rater, unit), negative where there is none.

    EM from the vote shares, for P(true = k) * prod(P(rater says l | k)). It assumes that raters
    err independently. Each row of a rater's confusion matrix starts with one right answer and one
    spread over all labels, so that a rater with few labels is not taken to be perfect.
    """
    units, pattern_of = combined(codes.clip(-1))
    patterns, sizes = codes[:, units].T, np.bincount(pattern_of)
    said = (patterns[:, :, None] == np.arange(labels)).astype(float)
    sizes = sizes * said.any((1, 2))
    votes = said.sum(1) + 1e-9
    belief, flat = votes / votes.sum(1, keepdims=True), said.reshape(len(patterns), -1)
    for _ in range(_MOST_STEPS):
        mass = belief * sizes[:, None]
        confusion = (flat.T @ mass).reshape(-1, labels, labels) + np.eye(labels) + 1 / labels
        confusion /= confusion.sum(1, keepdims=True)  # (rater, said, true)
        evidence = flat @ np.log(confusion).reshape(-1, labels)
        belief, before = (
            special.softmax(np.log(mass.sum(0) + 1 / labels) + evidence, axis=1),
            belief,
        )
        if np.abs(belief - before).max() < 1e-6:
            break
    return np.asarray(belief[pattern_of])
