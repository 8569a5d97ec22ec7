"""The loop of `certify` on arrays, with the product's label model and audit."""

from dataclasses import dataclass

import numpy as np

from tests.support.simulation import some_of
from tracejury.stats.audit import UNASKED, Audit, audit_for_recall
from tracejury.stats.label_model import LabelModel, Units, before_any_answer

_AT_ONCE = 100_000


@dataclass(frozen=True)
class World:
    """`said` is (trace, judge). Without `texts`, the doubts are those of the judges' vote."""

    truth: np.ndarray
    said: np.ndarray
    texts: object = None
    group: np.ndarray | None = None
    log_odds: np.ndarray | None = None

    def units(self, places):
        group = places if self.group is None else self.group[places]
        odds = np.zeros((len(places), 0)) if self.log_odds is None else self.log_odds[places]
        return Units(some_of(self.texts, places), group, self.said[places], odds)

    def chances(self, answers):
        known = np.flatnonzero(answers >= 0)
        if self.texts is None or not len(known):
            return before_any_answer(self.said, 2)
        model = LabelModel(self.units(known), answers[known], 2)
        parts = np.array_split(np.arange(len(answers)), len(answers) // _AT_ONCE + 1)
        return np.concatenate([model.predict(self.units(part)) for part in parts])


@dataclass(frozen=True)
class Certified:
    asked: int
    error: float
    recall: float

    def breaks(self, goal):
        return self.error > goal.error + 1e-9 or self.recall < (goal.recall or 0) - 1e-9


def certified(world, goal, rng, *, size=50):
    """Rounds grow as they do for a model."""
    answers, rounds = np.full(len(world.truth), UNASKED), []
    while True:
        chances = world.chances(answers)
        if goal.recall:
            audit = audit_for_recall(chances[:, 1], answers, rounds, goal)
        else:
            audit = Audit(chances.argmax(1), chances.min(1), answers, rounds, goal)
        labels, doubt = audit.labels, audit.doubt
        asked = int((answers != UNASKED).sum())
        drawn = audit.draw(max(size, asked // 10), rng)
        rounds.append(drawn)
        answers[drawn.units] = world.truth[drawn.units]
        if Audit(labels, doubt, answers, rounds, goal).is_certified:
            final = np.where(answers == UNASKED, labels, answers)
            found = (final == 1) & (world.truth == 1)
            recall = found.sum() / max((world.truth == 1).sum(), 1)
            return Certified(asked + len(drawn.units), (final != world.truth).mean(), recall)
