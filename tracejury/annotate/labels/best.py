"""The label that the reference would most likely give each trace that it has not answered."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.certificate import AuditTrail, Certificate
from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNSURE, Column
from tracejury.annotate.labels.design import Design, follows_review
from tracejury.annotate.labels.gold import marked_sentences
from tracejury.annotate.labels.predictions import Prediction, Texts, outcomes_of, predict
from tracejury.annotate.labels.reference import Reference
from tracejury.stats.estimate import Ints, Mask

FEWEST_LABELS, FEWEST_OF_A_SIDE = 30, 5
"""What a random review needs to grade a judge, and so to weigh the judges."""


@dataclass(frozen=True)
class BestLabels:
    """Get them from an `Analysis`. Arrays are over `design.ratings`."""

    design: Design
    reference: Reference
    _predictions: dict[str, Prediction | None] = field(default_factory=dict)
    _trails: dict[str, AuditTrail] = field(default_factory=dict)

    def of(self, name: str) -> Prediction | None:
        """The certified labels; or else those of `by_review`."""
        certificate = self.certificate(name)
        frozen = self.trail(name).frozen if certificate else None
        return frozen or self.by_review(name)

    def by_review(self, name: str) -> Prediction | None:
        """For the traces that a random review represents. None if it has too few answers."""
        if name not in self._predictions:
            represented = self._represented(name)
            self._predictions[name] = self.fit(name, represented) if represented.any() else None
        return self._predictions[name]

    def certificate(self, name: str) -> Certificate | None:
        has_rounds = any(batch.goal for batch in self.design.ratings.batches)
        return self.trail(name).certificate if has_rounds else None

    def trail(self, name: str) -> AuditTrail:
        if name not in self._trails:
            ratings = self.design.ratings
            askable = self.design.selected & ratings.readable(name) & ~ratings.empty
            self._trails[name] = AuditTrail(self.reference, name, askable, self.answers(name))
        return self._trails[name]

    @cached_property
    def every(self) -> Reference:
        """The reference with all its answers, as gold has them: hand-picked and assisted too."""
        return replace(self.reference, ratings=self.design.ratings.with_picks, assisted=True)

    def answers(self, name: str) -> Ints:
        """Those of `every`, as outcomes."""
        ratings = self.design.ratings
        column = self.every.column(name, binary=True) or ratings.blank("reference")
        return np.where(ratings.empty, MISSING, column.code).astype(np.int64)

    def fit(self, name: str, wanted: Mask, texts: Texts | None = None) -> Prediction:
        ratings = self.design.ratings
        question = ratings.questions[name]
        chances = predict(
            ratings,
            judges=[column.by_side(question) for column in self._judges(name)],
            answers=self.answers(name),
            wanted=wanted & ~ratings.empty,
            outcomes=outcomes_of(question),
            ordinal=bool(question.scale) and not question.positive,
            features=(texts or Texts(ratings.workspace, question)).features,
            evidence=lambda places: marked_sentences(self.every, name, places),
        )
        return Prediction.most_likely(ratings.keys, chances, question)

    def jury(self, name: str) -> tuple[Column, Column] | None:
        """As one more rater, on the full scale and by side."""
        if (prediction := self.by_review(name)) is None:
            return None
        ratings = self.design.ratings
        question = ratings.questions[name]
        side = prediction.outcome.astype(np.int16)
        side[ratings.empty & (self._represented(name) | ratings.drawn)] = UNSURE
        for earlier, wanted in question.conditions.items():
            if joint := self.jury(earlier):
                labels = list(ratings.questions[earlier].labels)
                leads_here = np.isin(joint[0].code, [labels.index(label) for label in wanted])
                side[joint[0].answered & ~leads_here] = EXEMPT
        by_side = replace(ratings.blank("jury"), code=side, cross_fitted=True)
        if not question.positive:
            return by_side, by_side
        assert prediction.chances is not None
        by_side = replace(by_side, probability=prediction.chances[:, 1])
        usual = np.array(self.every.usual_labels(name), np.int16)
        return replace(by_side, code=np.where(side >= 0, usual[side.clip(0)], side)), by_side

    def _judges(self, name: str) -> list[Column]:
        """Those that treat reviewed traces like any others, so that their weights carry over."""
        ratings = self.design.ratings
        return [
            column
            for column in self.design.judges(name)
            if not self.reference.includes(column)
            and column.trained_on is None
            and not follows_review(ratings, name, column)
        ]

    def _represented(self, name: str) -> Mask:
        nothing = np.zeros(len(self.design.ratings), dtype=bool)
        if (truth := self.reference.column(name, binary=True)) is None:
            return nothing
        # The whole review counts, so that a trace has one label in every selection.
        frame = replace(self.design, domain=None).frame(name, [truth])
        answers = truth.code[frame.observed & (truth.code >= 0)]
        counts = np.bincount(answers, minlength=2)
        is_enough = (
            len(answers) >= FEWEST_LABELS and len(answers) - counts.max() >= FEWEST_OF_A_SIDE
        )
        if frame.basis != "weighted" or not is_enough:
            return nothing
        textless = nothing if frame.textless is None else frame.textless
        return np.asarray((frame.population | textless) & self.design.selected)
