"""How many of the gold labels that nobody reviewed the reference would give otherwise."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.labels.best import FEWEST_LABELS, BestLabels
from tracejury.annotate.labels.certificate import Certificate
from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNSURE
from tracejury.annotate.labels.gold import GoldSet
from tracejury.annotate.measure.sources import Estimator, Source, corrected_source
from tracejury.stats.estimate import Estimate, Floats, Ints, Mask, undefined
from tracejury.stats.rates import SIDES

NO_ERROR = Estimate(0.0, 0.0, 0.0, "traces")
NOT_MEASURED = "no random review has measured them"


class LabelErrors:
    """Of one question. Arrays are over the traces of `best.design`.

    Each reviewed trace is given the label that it would have had without its own answer. Those
    labels are then a weighted sample of all such labels, and the reference shows which are wrong.
    """

    def __init__(self, best: BestLabels, name: str) -> None:
        self._best = best
        self._name = name
        self._ratings = best.design.ratings
        self._question = self._ratings.questions[name]
        self.keys = self._ratings.keys
        self._answers = best.answers(name)
        self.is_answered: Mask = self._answers != MISSING

    @cached_property
    def unreviewed_gold(self) -> GoldSet:
        """Each trace's gold if nobody had reviewed it."""
        every = self._best.every
        return GoldSet(every.ratings, self._name, every, jury_only=True, best=self._best.by_review)

    @cached_property
    def outcome(self) -> Ints:
        """Of `unreviewed_gold`; below zero for none, or for a tie."""
        return np.where(self._ratings.empty, -1, self.unreviewed_gold.outcomes())

    @cached_property
    def is_measured(self) -> Mask:
        """The traces that a certificate speaks for, or else a review of some size."""
        if self._best.certificate(self._name):
            return self._best.trail(self._name).askable
        source = self._source
        is_enough = (source.observed & (source.column.code >= 0)).sum() >= FEWEST_LABELS
        return np.asarray(source.population & ~source.barred & is_enough)

    @cached_property
    def _source(self) -> Source:
        return corrected_source(self._best.design, self._best.reference, self._name)

    @property
    def most_wrong(self) -> int | None:
        """Of all the traces, by a certificate. Those that it does not cover may all be wrong."""
        certificate = self._best.certificate(self._name)
        if certificate is None:
            return None
        beyond = self._best.design.selected & ~self._best.trail(self._name).askable
        return certificate.most_wrong + int(beyond.sum())

    def weights(self) -> dict[int, float]:
        """By key, how many traces each one stands for that a random review or a census has."""
        truth = self._best.reference.column(self._name, binary=True)
        frame = truth and self._best.design.frame(self._name, [truth])
        if not frame or frame.basis == "unweighted":
            return {}
        own = frame.weights > 0
        return dict(zip(self.keys[own].tolist(), frame.weights[own].tolist(), strict=True))

    def chance_outside(self, outcomes: Collection[int]) -> Floats:
        """By the label model: that the reference would give none of these. 0 without a model."""
        prediction = self._best.of(self._name)
        if prediction is None:
            return np.zeros(len(self.keys))
        if prediction.chances is None:
            return np.nan_to_num(1 - prediction.probability)
        return np.asarray(np.nan_to_num(1 - prediction.chances[:, list(outcomes)].sum(1)))

    def share(self, unreviewed: Mask, like: Mask, right: Collection[int] = ()) -> Estimate:
        """The share of the `unreviewed` labels that is wrong.

        `like` has the answered traces that would be among them. A label is wrong if it differs
        from the answer; or, given the `right` outcomes, if the answer is none of those.
        """
        if not unreviewed.any():
            return NO_ERROR
        if certificate := self._best.certificate(self._name):
            return self._certified(unreviewed, certificate)
        source = self._source
        if not self._best.reference.column(self._name):
            return undefined("traces", NOT_MEASURED)
        if source.barred[unreviewed].any():
            return undefined("traces", source.reason)
        column = replace(
            source.column, code=self._wrong(source.column.code, right).astype(np.int16)
        )
        domain = unreviewed | (like & self.is_answered & source.population)
        estimator = Estimator(
            replace(source, column=column, points=SIDES), 1 - domain, self._ratings.group
        )
        rate = estimator.rate(0, "traces")
        if rate.value is None or rate.low is None or rate.high is None:
            return rate
        mended = (self._wrong(self._answers, right)[domain & self.is_answered] == 1).sum()
        ends = np.array([rate.value, rate.low, rate.high])
        if self._best.by_review(self._name):
            # Each answer teaches the labels of the others, which can double the variance.
            ends = rate.value + np.sqrt(2) * (ends - rate.value)
        counts = ends * domain.sum() - mended
        value, low, high = (counts / unreviewed.sum()).clip(0, 1).tolist()
        return Estimate(value, low, high, "traces")

    def _certified(self, unreviewed: Mask, certificate: Certificate) -> Estimate:
        """All the errors that the bound allows may lie among these. The value is the model's."""
        trail = self._best.trail(self._name)
        assert trail.frozen
        doubt = np.nan_to_num(1 - trail.frozen.probability) * ~self.is_answered
        likely = certificate.likely_wrong * doubt[unreviewed].sum() / max(doubt.sum(), 1e-9)
        most = certificate.most_wrong + (unreviewed & ~trail.askable).sum()
        value, high = (np.array([likely, most]) / unreviewed.sum()).clip(max=1).tolist()
        return Estimate(value, 0.0, high, "traces")

    def _wrong(self, answers: NDArray[Any], right: Collection[int]) -> Ints:
        """1 or 0; and `UNSURE` where the answer does not say."""
        tolerance = 0 if self._question.positive else self._question.tolerance
        differs = (
            ~np.isin(answers, list(right)) if right else abs(answers - self.outcome) > tolerance
        )
        known = ((answers >= 0) | (answers == EXEMPT)) & ~self._ratings.empty
        return np.where(known, differs | (answers == EXEMPT), UNSURE).astype(np.int64)


def pooled(parts: Sequence[tuple[Estimate, int]], total: int) -> Estimate:
    """The share of `total` labels that is wrong, from the share in each part and its size.

    The ends of the intervals add up, which errs on the wide side.
    """
    ends = np.zeros(3)
    for share, size in parts:
        if share.value is None:
            return share
        ends += size * np.array([share.value, share.low, share.high])
    value, low, high = (ends / max(total, 1)).clip(0, 1).tolist()
    return Estimate(value, low, high, "traces")


def error_text(error: Estimate, labels: str = "labels") -> str:
    if error.value is None:
        return f"The error of the {labels} is not measured: {error.reason}."
    if error.exact and not error.value:
        return f"All the {labels} are the reference's own."
    return f"By the reference, {error.text(percent=True)} of the {labels} are wrong."
