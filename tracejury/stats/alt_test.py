"""The alternative annotator test (Calderon, Reichart and Dror, 2025).

Each person is left out in turn. On each item, the judge and that person are both scored against
the remaining people, and a tie is a win for both. The judge replaces the person if
rho_person - rho_judge < epsilon by a one-sided t-test, after Benjamini-Yekutieli at 0.05.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tracejury.stats.estimate import Floats, Ints

FEWEST_ITEMS = 30
_FALSE_DISCOVERY_RATE = 0.05


@dataclass(frozen=True)
class AltResult:
    winning_rate: float
    """The share of people whom the judge can replace."""
    advantage_probability: float
    """The mean, over people, of the share of items where the judge is at least as good."""
    people: int


def alt_test(
    judge: Ints,
    people: Ints,
    epsilon: float,
    *,
    weights: Floats,
    group: Ints,
    ordinal: bool = False,
) -> AltResult | None:
    """`people` is (person, item), negative where there is no label. A negative `judge` loses.

    The score is the share of equal labels or, if `ordinal`, the negative root mean square error.
    Items of weight 0 are left out. None if nobody has enough items in common with another.
    """
    labelled = people >= 0
    usable = (weights > 0) & (labelled.sum(0) >= 2)
    advantages, p_values = [], []
    for person in range(len(people)):
        items = usable & labelled[person]
        if items.sum() < FEWEST_ITEMS or len(np.unique(group[items])) < 2:
            continue
        others = np.delete(people[:, items], person, axis=0)
        gap = _loss(judge[items], others, ordinal) - _loss(people[person, items], others, ordinal)
        gap = np.where(judge[items] < 0, 1, gap)
        advantages.append(np.average(gap <= 0, weights=weights[items]))
        p_values.append(_p_below(np.sign(gap) - epsilon, weights[items], group[items]))
    if not p_values:
        return None
    from scipy.stats import false_discovery_control  # half a second that `agreement` seldom needs

    won = false_discovery_control(p_values, method="by") <= _FALSE_DISCOVERY_RATE
    return AltResult(float(won.mean()), float(np.mean(advantages)), len(p_values))


def _loss(labels: Ints, others: Ints, ordinal: bool) -> Ints:
    errors = (others - labels) ** 2 if ordinal else others != labels
    return np.asarray((errors * (others >= 0)).sum(0))


def _p_below(values: Floats, weights: Floats, group: Ints) -> float:
    """Of a weighted mean below zero. With equal weights and groups of one, Student's t-test."""
    group, weights = np.unique(group, return_inverse=True)[1], weights / weights.sum()
    mean, groups = weights @ values, int(group.max()) + 1
    variance = (np.bincount(group, weights * (values - mean)) ** 2).sum() * groups / (groups - 1)
    if variance < 1e-24:
        return float(mean >= 0)
    effective = 1 / (np.bincount(group, weights) ** 2).sum()
    return float(special.stdtr(max(1.0, effective - 1), mean / np.sqrt(variance)))
