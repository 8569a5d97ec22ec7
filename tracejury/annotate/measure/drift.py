"""A judge's stored labels on the reviewed traces, and whether its later answers differ."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.crosstab import crosstab
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.held_out import held_out
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.pairs import ONE_LABEL
from tracejury.core.question import Question
from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.drift import drift_p_value
from tracejury.stats.estimate import Estimate, Floats, Ints, Mask, estimate

_DRAWS = 1000
_BEYOND_CHANCE = 0.005
_FAR = 0.1
"""The share of other labels from which stored samples are said to differ."""


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """One question, with an entry for each reviewed trace. A label is its index, or below 0."""

    question: Question
    stored: Ints
    scored: Ints
    """As `agreement` counts it: without the help of an example, or of a fitted threshold."""
    truth: Ints
    weight: Floats
    group: Ints

    def on(self, some: Mask) -> "Baseline":
        arrays = {name: value[some] for name, value in vars(self).items() if name != "question"}
        return Baseline(question=self.question, **arrays)

    def p_value(self, fresh: Ints) -> float:
        """`fresh` is (trace, round)."""
        answers = np.column_stack([self.stored, fresh])
        return _p_value(self.question, answers, self.truth, self.weight)

    def changed(self, fresh: Ints) -> Mask:
        """To another side, where the question has sides."""
        return np.asarray(_outcomes(self.question, fresh) != _outcomes(self.question, self.stored))

    def kappa(self, fresh: Ints) -> Estimate:
        """That of `agreement`, with the labels that differ now. The interval resamples groups."""
        labels = np.where(fresh == self.stored, self.scored, fresh)
        known, size = labels >= 0, len(self.question.labels)
        groups, group = np.unique(self.group[known], return_inverse=True)
        tables = np.zeros((len(groups), size * size))
        np.add.at(tables, (group, (labels * size + self.truth)[known]), self.weight[known])
        rng = np.random.default_rng(0)
        drawn = rng.standard_exponential((_DRAWS, len(groups))) @ tables
        # A prior of one disagreement, so that a sample without any does not rule them out.
        prior = (1 - np.eye(size).ravel()) / (size * (size - 1))
        drawn += rng.standard_gamma(prior, drawn.shape) * self.weight.mean()
        kappa = partial(cohen_kappa, ordinal=bool(self.question.scale))
        point = float(kappa(tables.sum(0).reshape(size, size)))
        return estimate(point, [kappa(drawn.reshape(-1, size, size))], "prompts", if_nan=ONE_LABEL)


def baseline_of(
    design: Design, reference: Reference, name: str, judge: Column
) -> tuple[Ints, Baseline] | None:
    """After the places of its traces. The weights add up to the table that `agreement` has."""
    question = design.ratings.questions[name]
    truth, scored = reference.column(name), held_out(design.ratings, name, judge)
    size = len(question.labels)
    table = truth and crosstab(design, name, scored, truth, labels=size, scope="traces")
    if truth is None or not table:
        return None
    places = np.flatnonzero(table.frame.observed & (truth.code >= 0) & ~design.ratings.empty)
    said, right = (each.code[places].astype(np.int64) for each in (scored, truth))
    weight, known = table.frame.weights[places], said >= 0
    sums = np.zeros((size, size))
    np.add.at(sums, (said[known], right[known]), weight[known])
    weight[known] *= table.point[said[known], right[known]] / sums[said[known], right[known]]
    baseline = Baseline(
        question=question,
        stored=judge.code[places].astype(np.int64).clip(-1),
        scored=said.clip(-1),
        truth=right,
        weight=weight,
        group=design.ratings.group[places],
    )
    return (places, baseline) if len(places) else None


@dataclass(frozen=True)
class ChangedSample:
    """A later sample of a judge that is not like its first."""

    name: str
    n: int
    differing: int


def changed_sample(
    design: Design, reference: Reference, name: str, judge: Column
) -> ChangedSample | None:
    """The last of its stored samples that differs far and beyond chance, if any does."""
    columns = design.ratings.columns(name)
    samples = [each for each in columns if each.rater == judge.rater and each.stage == "blind"]
    first, *later = samples or [judge]
    for column in reversed(later):
        both = design.applies(name) & (first.code >= 0) & (column.code >= 0)
        question = design.ratings.questions[name]
        gap = np.abs(_outcomes(question, first.code[both]) - _outcomes(question, column.code[both]))
        differing = int((gap > question.tolerance).sum())
        if differing > _FAR * both.sum():
            p_values = _p_values(design, reference, name, [first, later[0], column], both)
            if min(p_values, default=1) <= _BEYOND_CHANCE:
                return ChangedSample(f"{judge.name}#{column.sample + 1}", len(gap), differing)
    return None


def _p_values(
    design: Design, reference: Reference, name: str, samples: list[Column], both: Mask
) -> list[float]:
    """Of the last sample: against the reference, in its own shares, and against the second."""
    question, found = design.ratings.questions[name], []
    first, second, last = (each.code.astype(np.int64) for each in samples)
    places, baseline = baseline_of(design, reference, name, samples[0]) or (None, None)
    if baseline and (again := both[places]).any():
        found.append(baseline.on(again).p_value(last[places][again]))

    def unweighted(answers: list[Ints], truth: Ints, some: Mask) -> float:
        pairs = np.column_stack(answers)[some]
        return _p_value(question, pairs, truth[some], np.ones(len(pairs)))

    if both.sum() >= 0.95 * (design.applies(name) & (first >= 0)).sum():  # or they may be untypical
        found.append(unweighted([first, last], np.zeros_like(first), both))
    if samples[1] is not samples[2] and (thrice := both & (second >= 0)).any():
        found.append(unweighted([second, last], first, thrice))
    return found


def _outcomes(question: Question, codes: NDArray[Any]) -> Ints:
    """Sides, where there are positive labels."""
    if not question.positive:
        return np.asarray(codes.clip(-1))
    sides = np.array([label in question.positive for label in question.labels], dtype=np.int64)
    return np.where(codes >= 0, sides[codes.clip(0)], -1)


def _p_value(question: Question, answers: Ints, truth: Ints, weight: Floats) -> float:
    outcomes = 2 if question.positive else len(question.labels)
    answers, truth = _outcomes(question, answers), _outcomes(question, truth)
    return drift_p_value(answers, truth, weight, outcomes, ordinal=bool(question.scale))
