"""Simulated experiments on groups of rollouts, measured by the product's estimator."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from tests.support.simulation import Replay, holds
from tracejury.annotate.labels.columns import FAILED
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.sources import Estimator, sources


class Shares(NamedTuple):
    """Of the runs. `found` is in the direction of the effect, if there is one."""

    found: float
    covered: float
    found_by_t: float


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A group's rate is `rate` times a Beta(2, 2) variate doubled, and `effect` is added to it."""

    groups: int = 13
    rollouts: int = 10
    rate: float = 0.3
    effect: float = 0.0
    affected: float = 1.0
    """The share of groups that have all of the effect between them."""
    scatter: float = 0.0
    """Each group's effect also moves by this much times its rate, up or down."""
    coupled: float = 1.0
    """The share of rollouts that have the same random number in both conditions."""
    deterministic: bool = False
    """A group's rollouts are all alike."""
    shared: float = 1.0
    """The share of a condition's groups that the other has too."""
    more: int = 1
    """The baseline has so many times the groups."""
    lost: float = 0.0
    """The share of rollouts that were never written."""
    failed: float = 0.0
    """The share of the second condition's positive rollouts on which the judge fails."""
    reviewed: int = 0
    """If any, rates are corrected; the judge misses 5% in one condition, and 30% in the other."""

    def draw(self, rng):
        """Each rollout's condition, group and outcome."""
        start = self.groups - round(self.shared * self.groups)
        count = start + self.groups * self.more
        rate = 2 * self.rate * rng.beta(2, 2, (count, 1))
        effect = self.effect / self.affected * (rng.random((count, 1)) < self.affected)
        effect = effect + self.scatter * rate * rng.choice([-1, 1], (count, 1))
        assert np.all((rate + effect >= 0) & (rate + effect <= 1))
        before, other, choice = rng.random((3, count, 1 if self.deterministic else self.rollouts))
        after = np.where(choice < self.coupled, before, other)
        outcome = np.stack([before < rate, after < rate + effect])
        outcome = np.broadcast_to(outcome, (2, count, self.rollouts))
        condition, group, _ = np.indices(outcome.shape)
        kept = np.where(condition, group < self.groups, group >= start)
        kept &= rng.random(outcome.shape) >= self.lost
        return condition[kept], group[kept], outcome[kept]

    def measure(self, condition, group, outcome, rng):
        study = Replay(outcome, group=group)
        slips = np.where(outcome, np.where(condition, 0.3, 0.05), 0.02) * bool(self.reviewed)
        labels = outcome ^ (rng.random(len(group)) < slips)
        failed = outcome & (condition == 1) & (rng.random(len(group)) < self.failed)
        study.judge("judge", np.where(failed, FAILED, labels))
        if self.reviewed:
            study.review(self.reviewed, rng)
        judged, corrected = sources(Design(study, domain=condition), Reference(study), "q")
        return Estimator(corrected if self.reviewed else judged, condition, group).difference(1, 0)

    def simulate(self, runs):
        rows = []
        for seed in range(runs):
            rng = np.random.default_rng(seed)
            drawn = self.draw(rng)
            change = self.measure(*drawn, rng)
            found = change.excludes_zero and change.value * self.effect >= 0
            rows.append((found, holds(change, self.effect), paired_t(*drawn)[0] > 0))
        return Shares(*np.mean(rows, axis=0))


def paired_t(condition, group, outcome):
    """Student's interval on the groups that both conditions have."""
    hits, sizes = np.zeros((2, 2, group.max() + 1))
    np.add.at(hits, (condition, group), outcome)
    np.add.at(sizes, (condition, group), 1)
    both = sizes.all(0)
    if both.sum() < 2:
        return -1.0, 1.0
    changes = np.diff(hits[:, both] / sizes[:, both], axis=0)[0]
    margin = special.stdtrit(both.sum() - 1, 0.975) * changes.std(ddof=1) / both.sum() ** 0.5
    return changes.mean() - margin, changes.mean() + margin
