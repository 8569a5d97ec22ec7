"""Learns a yes/no label from texts, and from the sentences that are marked as its evidence.

Two logistic regressions each give a text a margin: one reads it whole, and the other takes its
best sentence. A third, with the sampling weights, turns the margins into a probability.

    examples = Examples(features_of_texts(texts), positive, known, weights)
    probabilities = out_of_fold(examples, folds_of(groups))
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from tracejury.core.records import uniform
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.logistic import Prior, fit_logistic
from tracejury.stats.text_features import WIDTH, Features, Rows

FOLDS = 5
HELD_OUT = FOLDS
"""The fold of texts that nothing learns from."""

_C_WHOLE, _C_SENTENCES = 100.0, 10.0
_WEIGHT_OF_SHORT = 0.1
_MANY_SENTENCES = 4000
_PRIOR_SPREAD = np.array([1.0, 1.0, 3.0])


@dataclass(frozen=True)
class Examples:
    """Some texts, of which those that are `known` have a label."""

    features: Features
    positive: Mask
    known: Mask
    weights: Floats
    """For calibration: how many texts each known one stands for, or 0 if it is not typical."""
    marked: Mask | None = None
    """Which sentences are evidence. Only those of positive texts count."""


class Linear(NamedTuple):
    weight: NDArray[np.float32]
    bias: float

    def margins(self, rows: Rows) -> Floats:
        return np.asarray(rows @ self.weight, np.float64) + self.bias


class Scorer(NamedTuple):
    whole: Linear
    sentence: Linear | None
    """None if no sentence was marked."""
    marked_share: float
    """Of the positive texts, those with a marked sentence."""

    def margins(self, features: Features) -> Floats:
        """A row for each text: its own margin, its best sentence's, and 1 for an intercept."""
        best = np.zeros(len(features))
        if self.sentence:
            best[features.owner] = -np.inf
            np.maximum.at(best, features.owner, self.sentence.margins(features.sentences))
        return np.column_stack([self.whole.margins(features.whole), best, np.ones(len(best))])


class Classifier(NamedTuple):
    scorer: Scorer
    calibration: Floats
    """The coefficients of the scorer's margins."""

    def probabilities(self, features: Features) -> Floats:
        return np.asarray(expit(self.scorer.margins(features) @ self.calibration))

    def sentence_scores(self, features: Features) -> Floats:
        """From 0 to 1, and above a half for evidence. They rank, and are not calibrated."""
        linear = self.scorer.sentence or self.scorer.whole
        return np.asarray(expit(linear.margins(features.sentences)))

    def each_text(self, features: Features) -> Iterator[tuple[float, Floats]]:
        """Its probability and its sentences' scores. To the last bit they are those of the text
        alone, which a product with the whole matrix of margins does not promise."""
        margins = self.scorer.margins(features)
        starts = np.searchsorted(features.owner, np.arange(1, len(features)))
        for row, scores in enumerate(np.split(self.sentence_scores(features), starts)):
            yield expit(margins[row : row + 1] @ self.calibration).item(), scores


def folds_of(groups: Iterable[str | int]) -> Ints:
    """By a hash, so that a group's fold does not depend on which texts have labels."""
    return np.array([int(uniform("fold", str(group)) * FOLDS) for group in groups], np.int64)


def fit(examples: Examples, among: Mask | None = None) -> Scorer:
    """Learns from the known texts, or those of them that are `among`. Both classes weigh the same.

    Each text is also learned in its short form, so that a curt text is not new to a classifier
    that saw only long ones. If a class is missing, every margin is 0.
    """
    features, known = examples.features, examples.known
    known = known if among is None else known & among
    positive = examples.positive & known
    whole = _linear(
        sparse.vstack([features.whole[known], features.short[known]], format="csr"),
        np.tile(positive[known], 2),
        np.repeat([1.0, _WEIGHT_OF_SHORT], known.sum()),
        _C_WHOLE,
    )
    if examples.marked is None or not (marked := examples.marked & positive[features.owner]).any():
        return Scorer(whole, None, 0.0)
    has_marks = np.bincount(features.owner, marked, len(features)) > 0
    # Any sentence of a positive text without marks may be the evidence.
    used = (known & (has_marks | ~positive))[features.owner]
    times = _thinned(features.sentences, used & marked, used & ~marked)
    kept = times > 0
    sentence = _linear(
        features.sentences[kept], marked[kept], times[kept], _C_SENTENCES, favour_positive=True
    )
    return Scorer(whole, sentence, float(has_marks.sum() / positive.sum()))


def cross_fit(examples: Examples, fold: Ints, *, nested: bool = True) -> list[Classifier]:
    """A classifier for each fold, `HELD_OUT` too, that depends on no label in that fold.

    Each is calibrated on the other folds, as scored by fits that lack both. Without `nested` those
    fits lack only the fold that they score, which takes under half as long.
    """
    margins_without = cache(lambda *folds: without(*folds).margins(examples.features))

    def without(*folds: int) -> Scorer:
        if len(folds) == 1:
            return scorers[folds[0]]
        return fit(examples, ~np.isin(fold, [*folds, HELD_OUT]))

    scorers = [fit(examples, ~np.isin(fold, [own, HELD_OUT])) for own in range(FOLDS + 1)]
    classifiers = []
    for own, scorer in enumerate(scorers):
        margins = np.zeros((len(fold), 3))
        for other in set(range(FOLDS)) - {own}:
            lacking = {other, own} - {HELD_OUT} if nested else {other}
            margins[fold == other] = margins_without(*sorted(lacking))[fold == other]
        used = examples.known & ~np.isin(fold, [own, HELD_OUT])
        seen = margins[used], examples.positive[used], examples.weights[used]
        classifiers.append(Classifier(scorer, _calibration(*seen, scorer.marked_share)))
    return classifiers


def by_fold(classifiers: list[Classifier], features: Features, fold: Ints) -> Floats:
    """Each text's probability, from its fold's classifier."""
    each = np.stack([classifier.probabilities(features) for classifier in classifiers])
    return np.asarray(each[fold, np.arange(len(fold))])


def out_of_fold(examples: Examples, fold: Ints, *, nested: bool = True) -> Floats:
    """A probability for every text, known or not, that owes nothing to the labels of its fold.

    Known and unknown texts are treated alike, so the known ones remain a fair sample of the errors.
    """
    return by_fold(cross_fit(examples, fold, nested=nested), examples.features, fold)


def _thinned(rows: Rows, marked: Mask, plain: Mask) -> Floats:
    """How many times each sentence counts. Most plain ones teach little and take most of the time,
    so those most like the marked ones are kept, and an even sample stands for the rest."""
    times = (marked | plain).astype(np.float64)
    if plain.sum() > 2 * _MANY_SENTENCES:
        contrast = (marked / marked.sum() - plain / plain.sum()).astype(np.float32)
        places, likeness = np.flatnonzero(plain), rows @ (rows.T @ contrast)
        rest = places[np.argsort(likeness[places], kind="stable")[:-_MANY_SENTENCES]]
        sample = rest[:: len(rest) // _MANY_SENTENCES]
        times[rest], times[sample] = 0, len(rest) / len(sample)
    return times


def _linear(
    rows: Rows, positive: Mask, times: Floats, c: float, *, favour_positive: bool = False
) -> Linear:
    """`favour_positive` scales each feature by its log count ratio (Wang and Manning, 2012), so
    that the few words of the evidence are held back less than the many around it."""
    from sklearn.linear_model import LogisticRegression  # slow to import, and judging needs none

    weight = np.zeros(WIDTH, np.float32)
    if positive.all() or not positive.any() or not rows.nnz:
        return Linear(weight, 0.0)
    present, place = np.zeros(WIDTH, bool), np.empty(WIDTH, np.int32)
    present[rows.indices] = True
    columns = np.flatnonzero(present)
    place[columns] = np.arange(len(columns))
    column, scale = place[rows.indices], np.ones(len(columns))
    if favour_positive:
        yes, no = (
            np.bincount(column, np.repeat(times * side, np.diff(rows.indptr))) + smoothing
            for side, smoothing in ((positive, 0.1), (~positive, 1))
        )
        scale = 0.2 + np.log(yes / yes.sum() * no.sum() / no).clip(0) / 2
    compact = sparse.csr_array((rows.data * scale[column], column, rows.indptr.astype(np.int32)))
    share = np.average(positive, weights=times)
    balance = 0.5 / np.where(positive, share, 1 - share)
    model = LogisticRegression(
        solver="liblinear", dual=True, tol=1.0, max_iter=1000, random_state=0
    )
    model.fit(compact, positive, sample_weight=c * times * balance)
    weight[columns] = model.coef_[0] * scale
    return Linear(weight, float(model.intercept_[0]))


def _calibration(margins: Floats, positive: Mask, weights: Floats, marked_share: float) -> Floats:
    """Platt scaling with a normal prior: without data, the margins are taken as they are.

    The weights are scaled to their effective sample size, and no slope is negative.
    """
    mean = np.array([1 - marked_share, marked_share, 0.0])
    if not weights.any():
        return mean
    prior = Prior(mean, _PRIOR_SPREAD, never_negative=np.array([True, True, False]))
    return fit_logistic(margins, positive, weights * weights.sum() / (weights**2).sum(), prior)
