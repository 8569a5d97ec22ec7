"""Predicts the reference's answer from all the judges and the text, weighed by its answers so far.

It is stacking. First the text, its best sentence and the other answers in its group each give a
margin. A regression then weighs those and the judges. It sees each answered unit's margins as if
that unit had no answer, so whatever says nothing gets no weight.

Best labels, `certify`, adaptive rounds and the strata of many judges all use this one model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, ndtr

from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.logistic import Prior, fit_logistic, left_out_log_odds
from tracejury.stats.text_classifier import Examples, fit
from tracejury.stats.text_features import WIDTH, Features

FEWEST_OF_A_SIDE = 3

_MOST_TEXTS = 1500
_PENALTIES = np.array([1.0, 3.0, 10.0])
_TARGET = 8.0  # so that a ridge's margins are about as large as log odds
_WEIGHT_OF_THE_VOTE = 2.0
"""Before any answer, unanimous judges are taken to be right about 9 times in 10."""


@dataclass(frozen=True)
class Units:
    texts: Features
    group: Ints
    said: Ints
    """(unit, judge): each judge's outcome, or a number below zero."""
    log_odds: Floats
    """(unit, judge): of outcome 1, from those judges that give probabilities; 0 where none."""


class _Margin(NamedTuple):
    held_out: Floats
    """Of each answered unit, by a fit that lacked it."""
    of: Callable[[Units], Floats]
    spread: float = 1.0


class LabelModel:
    """Outcomes are numbered from 0. `marked` says which sentences are evidence of outcome 1."""

    def __init__(
        self,
        known: Units,
        answers: Ints,
        outcomes: int,
        *,
        ordinal: bool = False,
        marked: Mask | None = None,
    ) -> None:
        ridge = _Ridge(known.texts, answers)
        self._outcomes = outcomes
        self._score = _Score(known, answers, outcomes, ridge) if ordinal else None
        self._each: list[_OneAgainstRest] = []
        if not ordinal:
            wanted = [1] if outcomes == 2 else range(outcomes)
            self._each = [_OneAgainstRest(known, answers, k, ridge, marked) for k in wanted]

    def held_out(self) -> Floats:
        """(answered unit, outcome): probabilities that owe nothing to the unit's own answer."""
        if self._score:
            return self._score.probabilities(self._score.held_out)
        return _normalised([each.held_out for each in self._each])

    def predict(self, units: Units) -> Floats:
        """(unit, outcome), for units without an answer."""
        if self._score:
            return self._score.probabilities(self._score.mean(units))
        return _normalised([each.log_odds(units) for each in self._each])


def before_any_answer(said: Ints, outcomes: int) -> Floats:
    """(unit, outcome), while the model has only its prior: the judges' vote.

    Judges count by the first eigenvector of their correlations, which is larger for the more
    accurate ones if their errors are independent (Parisi, Strino, Nadler and Kluger, 2014).
    """
    wanted = [1] if outcomes == 2 else range(outcomes)
    return _normalised(
        [_WEIGHT_OF_THE_VOTE * _spectral_vote(_sides(said, each)) for each in wanted]
    )


def _spectral_vote(sides: Floats) -> Floats:
    varying = sides[:, sides.std(0) > 0] if len(sides) else sides[:, :0]
    if varying.shape[1] < 3:
        return _vote(sides)
    leading = np.linalg.eigh(np.corrcoef(varying.T))[1][:, -1]
    weights = (leading if leading.sum() > 0 else -leading).clip(0)
    return np.asarray(varying @ weights / weights.sum())


def _normalised(log_odds: list[Floats]) -> Floats:
    if len(log_odds) == 1:
        log_odds = [-log_odds[0], log_odds[0]]
    chances = expit(np.column_stack(log_odds))
    return np.asarray(chances / chances.sum(1, keepdims=True))


def _sides(said: Ints, outcome: int) -> Floats:
    """1 for the outcome, -1 for another, and 0 where the judge says nothing."""
    return np.asarray(np.where(said == outcome, 1.0, -1.0) * (said >= 0))


def _vote(sides: Floats) -> Floats:
    return np.asarray(sides.sum(1) / max(sides.shape[1], 1))


class _OneAgainstRest:
    """A judge's weight is its share of the vote's, and a deviation of its own that is shrunk."""

    def __init__(
        self, known: Units, answers: Ints, outcome: int, ridge: "_Ridge", marked: Mask | None
    ) -> None:
        positive = answers == outcome
        target = _TARGET * (positive - positive.mean())
        self._outcome = outcome
        self._margins: list[_Margin] = []
        margins = [ridge.margin(target), _group_margin(known.group, target)]
        if known.said.shape[1]:
            # Words that tell just where the judges err are lost in a regression on the answers.
            self._fit(known, positive)
            margins.append(ridge.margin(_TARGET * (positive - expit(self.held_out))))
        has_both = min(positive.sum(), (~positive).sum()) >= FEWEST_OF_A_SIDE
        if marked is not None and marked.any() and has_both:
            margins.append(_best_sentence(known.texts, positive, marked))
        self._margins = margins
        self._fit(known, positive)

    def _fit(self, known: Units, positive: Mask) -> None:
        judges, scored = known.said.shape[1], known.log_odds.shape[1]
        blocks = [  # count, mean, spread, never negative; in the order of `_columns`
            (1, 0.0, 3.0, False),
            (1, _WEIGHT_OF_THE_VOTE, 3.0, False),
            (judges, 0.0, max(judges, 1) ** -0.5, False),
            (scored, 0.0, max(scored, 1) ** -0.5, False),
            *((1, 0.0, each.spread, True) for each in self._margins),
        ]
        counts, *columns = zip(*blocks, strict=True)
        prior = Prior(*(np.repeat(column, counts) for column in columns))
        x = self._columns(known, [each.held_out for each in self._margins])
        self._coefficients = fit_logistic(x, positive, np.ones(len(x)), prior)
        self.held_out = left_out_log_odds(x, positive, self._coefficients, prior)

    def log_odds(self, units: Units) -> Floats:
        return self._columns(units, [each.of(units) for each in self._margins]) @ self._coefficients

    def _columns(self, units: Units, margins: list[Floats]) -> Floats:
        sides = _sides(units.said, self._outcome)
        ones = np.ones(len(sides))
        return np.column_stack([ones, _vote(sides), sides, units.log_odds / 2, *margins])


class _Score:
    """A ridge regression of the score, with normal errors as wide as its held-out ones."""

    def __init__(self, known: Units, answers: Ints, points: int, ridge: "_Ridge") -> None:
        self._points = points
        self._centre = answers.mean()
        target = answers - self._centre
        spoke = known.said >= 0
        self._judges_centres = (known.said * spoke).sum(0) / spoke.sum(0).clip(1)
        self._margins = [ridge.margin(target), _group_margin(known.group, target)]
        x = self._columns(known, [each.held_out for each in self._margins])
        inverse = np.linalg.inv(x.T @ x + 4 * max(target.var(), 1e-6) * np.eye(x.shape[1]))
        self._coefficients = inverse @ x.T @ target
        leverage = ((x @ inverse) * x).sum(1) + 1 / (len(x) + 1)
        residual = (target - x @ self._coefficients) / (1 - leverage).clip(0.05)
        self.held_out = answers - residual
        self._spread = max(float(np.sqrt(np.mean(residual**2))), 0.1)

    def mean(self, units: Units) -> Floats:
        x = self._columns(units, [each.of(units) for each in self._margins])
        return np.asarray(self._centre + x @ self._coefficients)

    def probabilities(self, mean: Floats) -> Floats:
        edges = np.r_[-np.inf, np.arange(1, self._points) - 0.5, np.inf]
        return np.asarray(np.diff(ndtr((edges - mean[:, None]) / self._spread)))

    def _columns(self, units: Units, margins: list[Floats]) -> Floats:
        return np.column_stack([(units.said - self._judges_centres) * (units.said >= 0), *margins])


class _Ridge:
    """Ridge regression on the whole texts, since it leaves each one out in closed form.

    With H = (X X' + k I)^-1 and a = H y, the weights are X' a, and the margin of text i without its
    own answer is y_i - a_i / H_ii. Those margins choose the penalty k. Of many answers it takes
    `_MOST_TEXTS`, the rare outcomes first.
    """

    def __init__(self, texts: Features, answers: Ints) -> None:
        self._whole = texts.whole
        turn = np.zeros(len(answers))
        for outcome in np.unique(answers):
            own = np.flatnonzero(answers == outcome)
            turn[np.random.default_rng(0).permutation(own)] = np.arange(len(own))
        self._used = np.sort(np.argsort(turn, kind="stable")[:_MOST_TEXTS])
        rows = texts.whole[self._used]
        self._words, column = np.unique(rows.indices, return_inverse=True)
        shape = (len(self._used), len(self._words))
        self._x = sparse.csr_array((rows.data, column, rows.indptr), shape=shape)
        self._values, self._vectors = np.linalg.eigh((self._x @ self._x.T).toarray())

    def margin(self, target: Floats) -> _Margin:
        y = target[self._used] - target[self._used].mean()
        shrunk = 1 / (self._values[:, None] + _PENALTIES)
        duals = self._vectors @ (shrunk * (y @ self._vectors)[:, None])
        residuals = duals / (self._vectors**2 @ shrunk)
        best = (residuals**2).sum(0).argmin()
        dual = duals[:, best]
        weight = np.zeros(WIDTH, np.float32)
        weight[self._words] = dual @ self._x
        held_out = (self._whole @ weight).astype(np.float64)
        held_out[self._used] = y - residuals[:, best]
        return _Margin(held_out, lambda units: (units.texts.whole @ weight).astype(np.float64))


def _group_margin(group: Ints, target: Floats) -> _Margin:
    """The mean of the group's other answers, shrunk as if one more were average."""
    groups, own = np.unique(group, return_inverse=True)
    sums, counts = np.bincount(own, target), np.bincount(own)

    def of(units: Units) -> Floats:
        at = np.searchsorted(groups, units.group).clip(max=len(groups) - 1)
        return np.asarray(np.where(groups[at] == units.group, sums[at] / (counts[at] + 1), 0))

    return _Margin((sums[own] - target) / counts[own], of, spread=0.5)


def _best_sentence(texts: Features, positive: Mask, marked: Mask) -> _Margin:
    """As a learned judge reads a text, from the sentences that are marked as evidence."""
    every = np.ones(len(positive), dtype=bool)
    examples = Examples(texts, positive, every, np.ones(len(positive)), marked)
    fold = np.argsort(np.argsort(positive, kind="stable")) % FEWEST_OF_A_SIDE
    scorers = [fit(examples, fold != each) for each in range(FEWEST_OF_A_SIDE)]

    def margins(of: Features) -> Floats:
        return np.stack([scorer.margins(of)[:, 1] for scorer in scorers])

    held_out = margins(texts)[fold, np.arange(len(fold))]
    return _Margin(held_out, lambda units: np.asarray(margins(units.texts).mean(0)))
