"""Bounds the errors among predicted labels, by asking about as few units as it can, in rounds.

A round fixes a label for each unasked unit i, draws it with a chance pi_i, and bets a stake c that
few errors turn up. An error of weight w multiplies the wealth by exp(c w) if it is not drawn, and
by

    exp(c w) (1 - (1 - exp(-c w)) / pi_i)

if it is. That has mean 1 wherever the errors are, and `pivotal` draws are negatively associated, so
the wealth is a supermartingale. By Ville's inequality it ever reaches 1 / alpha with a chance of at
most alpha. Each error that is still hidden has added w s_i to its logarithm, where s_i sums the
stakes of the rounds that gave the unit its present label. Too many of them would take it past
1 / alpha even where s_i is least, which bounds their number after any round.

So the model may be refitted between rounds, and every answer both teaches it and audits it. Its
doubts decide only how many units are asked about. Compare the risk-limiting financial audits of
Shekhar, Xu, Lipton, Liang and Ramdas (2023).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracejury.stats.codes import combined
from tracejury.stats.estimate import Floats, Ints, Mask

ALPHA = 0.05
UNASKED, UNSURE = -1, -2
"""In place of an answer. An unsure one counts as an error that cannot be mended."""

_LEAST_DOUBT = 1e-4
_MOST_AT_RISK = 0.8
"""The share of the wealth that one error may cost."""
_FEWEST_IN_A_ROUND = 10
_HURRY = 30
"""How much sooner a doubtful unit is drawn, of those that will all be asked about."""
_BANDS = (0.06, 0.2)
_MOST_TAUGHT = 1000
_CUTS = (0.5, 0.25, 0.1)
_TRUST = np.array([1.0, 6.0, 6.0])
"""The errors that the model's own doubts are worth in each band."""


class Goal(NamedTuple):
    error: float
    recall: float | None = None
    """Of outcome 1."""
    tolerance: int = 0
    """How far a score may be off, and still be right."""


class Round(NamedTuple):
    labels: NDArray[np.int16]
    """Of every unit; `UNASKED` for one that the round could not draw."""
    units: Ints
    chances: Floats
    doubts: Floats
    """Like `chances`, of each drawn unit."""
    stakes: tuple[float, ...]
    """On the errors, and then on the recall."""


class Plan(NamedTuple):
    """The rest of the audit, as if it were one round and the model learned no more."""

    chances: Floats
    stakes: tuple[float, ...]


class Audit:
    """`doubt` is the chance that each of the `labels` is wrong. All rounds must be answered."""

    def __init__(
        self, labels: Ints, doubt: Floats, answers: Ints, rounds: Sequence[Round], goal: Goal
    ) -> None:
        self.labels = labels
        self.answers = answers
        self.rounds = rounds
        self.open = answers == UNASKED
        self.doubt = doubt
        self._goal = goal
        self._unsure = int((answers == UNSURE).sum())
        alpha = ALPHA if goal.recall is None else ALPHA / 2
        # Errors are whole, so a bound that is short of the next number will do.
        allowed = np.floor(goal.error * len(labels) + 1e-9) + 0.999 - self._unsure
        self._bounds = [_Bound(self, 0, 1.0, allowed, alpha)]
        if goal.recall is not None:
            # recall >= r exactly if misses + k (false alarms) <= k (labelled positive)
            k = (1 - goal.recall) / goal.recall
            positive = (np.where(self.open, labels, answers) == 1).sum()
            self._bounds.append(_Bound(self, 1, k, k * positive - self._unsure, alpha))

    def is_wrong(self, labels: NDArray[np.int16]) -> Mask:
        """As far as the answers show."""
        differs = (np.abs(labels - self.answers) > self._goal.tolerance) | (self.answers == UNSURE)
        return np.asarray(differs & ~self.open & (labels != UNASKED))

    @property
    def is_certified(self) -> bool:
        return all(bound.holds for bound in self._bounds)

    @property
    def is_possible(self) -> bool:
        """False once the unsure answers alone break the goal."""
        return self._bounds[0].allowed >= 0 and (self.is_certified or bool(self.open.any()))

    @property
    def most_wrong(self) -> int:
        return int(self._bounds[0].upper) + self._unsure

    @property
    def likely_wrong(self) -> float:
        return min(float(self._corrected_doubt[self.open].sum()) + self._unsure, self.most_wrong)

    @cached_property
    def plan(self) -> Plan:
        plans = [bound.plan(self._corrected_doubt) for bound in self._bounds]
        chances, stakes = zip(*plans, strict=True)
        return Plan(np.max(chances, axis=0), stakes)

    def draw(self, size: int, rng: np.random.Generator) -> Round:
        """A part of the plan, with that part of its stakes."""
        from scipy.optimize import brentq  # slow to import

        planned, stakes = self.plan
        shuffled = rng.permutation(len(planned))
        by_doubt = shuffled[np.argsort(-self.doubt[shuffled], kind="stable")]
        if not planned.any():  # these labels are good enough, and a round must put them on record
            planned = np.zeros(len(planned))
            planned[by_doubt[self.open[by_doubt]][:_FEWEST_IN_A_ROUND]] = 1
        # What the plan must ask about comes early, the more so the more doubtful it is.
        hazard = -np.log1p(-planned.clip(max=0.95))
        hazard[planned == 1] += _HURRY * self.doubt[planned == 1]
        asked = int((~self.open).sum())
        if 0 < asked < _MOST_TAUGHT and planned.sum() > 2 * asked:
            # A better model saves more than the audit gains, so half go to the least sure.
            unasked = shuffled[self.open[shuffled]]
            sureness = (
                np.abs(self.doubt[unasked] - 0.5) if self._goal.recall else -self.doubt[unasked]
            )
            hazard[unasked[np.argsort(sureness, kind="stable")[: size // 2]]] = np.inf

        def chances(part: float) -> Floats:
            return np.asarray(-np.expm1(-part * hazard))

        wanted = min(size, max(1.2 * planned.sum(), _FEWEST_IN_A_ROUND))
        part = 10.0
        if chances(part).sum() > wanted:
            part = brentq(lambda x: chances(x).sum() - wanted, 1e-12, part, xtol=1e-14)
        own = chances(part)
        units = rng.permutation(by_doubt[pivotal(own[by_doubt], rng)])
        labels = np.where(self.open, self.labels, UNASKED).astype(np.int16)
        # Before any answer the doubts are a guess, and a bet on them could lose much.
        staked = tuple(min(part, 2.0) * stake if asked else 0.0 for stake in stakes)
        return Round(labels, units, own[units], self.doubt[units], staked)

    @cached_property
    def _corrected_doubt(self) -> Floats:
        """In each band, by the errors that all rounds but the first found against those expected.

        A model that was taught by hard cases is often far too modest about the easy ones.
        """
        found = _TRUST.copy()
        expected = _TRUST.copy()
        for each in self.rounds[1:]:
            band = np.searchsorted(_BANDS, each.doubts)
            np.add.at(found, band, self.is_wrong(each.labels)[each.units])
            np.add.at(expected, band, each.doubts)
        ratio = (found / expected)[np.searchsorted(_BANDS, self.doubt)]
        return np.asarray((self.doubt * ratio).clip(_LEAST_DOUBT, 1))


def audit_for_recall(positive: Floats, answers: Ints, rounds: Sequence[Round], goal: Goal) -> Audit:
    """Labels the units from their chances of being `positive`.

    Calling the doubtful ones positive spends errors that the goal allows, to gain recall. That
    costs precision, so it is done only where it saves most of the questions.
    """
    audits = []
    for cut in _CUTS:
        labels = (positive > cut).astype(np.int64)
        audits.append(Audit(labels, np.abs(labels - positive), answers, rounds, goal))
    asked = (answers != UNASKED).sum()
    cost = [asked + each.plan.chances.sum() for each in audits]
    return next(each for each, own in zip(audits, cost, strict=True) if own <= 2 * min(cost))


class _Bound:
    """On the total weight of the hidden errors. One weighs 1, or `false_alarm` under label 1."""

    def __init__(
        self, audit: Audit, number: int, false_alarm: float, allowed: float, alpha: float
    ) -> None:
        self.allowed = allowed
        self._open = audit.open
        self._lacking = -np.log(alpha)
        """What the hidden errors would have to add to the log wealth, for it to pass 1 / alpha."""
        staked = np.zeros(len(audit.labels))
        for each in audit.rounds:
            if stake := each.stakes[number] if number < len(each.stakes) else 0:
                bet = stake * np.where(each.labels == 1, false_alarm, 1)
                wrong = audit.is_wrong(each.labels)
                found = wrong[each.units]
                at_risk = -np.expm1(-bet[each.units[found]]) / each.chances[found]
                self._lacking -= bet[wrong].sum() + np.log1p(-at_risk).sum()
                staked += stake * (each.labels == audit.labels)
        self._staked = staked[self._open]
        self._weight = np.where(audit.labels[self._open] == 1, false_alarm, 1.0)

    @cached_property
    def upper(self) -> float:
        order = np.argsort(self._staked, kind="stable")
        weight = np.r_[0, self._weight[order].cumsum()]
        wealth = np.r_[0, (self._weight * self._staked)[order].cumsum()]
        return float(np.interp(max(self._lacking, 0), wealth, weight))

    @property
    def holds(self) -> bool:
        return self.upper <= self.allowed

    def plan(self, doubt: Floats) -> tuple[Floats, float]:
        """The fewest questions, and their stake, whose expected log wealth completes the bound."""
        chances = np.zeros(len(doubt))
        if self.holds:
            return chances, 0.0
        doubt = doubt[self._open]
        order = np.argsort(self._staked, kind="stable")
        at = int(np.searchsorted(self._weight[order].cumsum(), self.allowed / 4))
        levels = {self._staked.max(), self._staked[order[min(at, len(order) - 1)]]}
        plans = [(self._without_a_bet(doubt), 0.0), *(self._with_a_bet(doubt, x) for x in levels)]
        chances[self._open], stake = min(filter(None, plans), key=lambda each: each[0].sum())
        return chances, stake

    def _with_a_bet(self, doubt: Floats, before: float) -> tuple[Floats, float] | None:
        """Takes `before` as staked on every unit, and charges for the units that had less.

        With x = (1 - exp(-c w)) / pi, asking about a unit of doubt p and shortfall d adds
        pi (w d + p (w (before + c) + log(1 - x))). At a price of nu a question, the best x solves

            log(1 - x) + x / (1 - x) = (nu - w d) / p - w (before + c).

        This searches the stake c and the price nu, over bins of like units.
        """
        shortfall = (before - self._staked).clip(0)
        kinds = [
            np.rint(4 * np.log(doubt)),
            self._weight == 1,
            np.rint(3 * shortfall / (before or 1)),
        ]
        own = combined(each.astype(np.int64) - int(each.min()) for each in kinds)[1]
        count = np.bincount(own)
        p, w, d = (np.bincount(own, each) / count for each in (doubt, self._weight, shortfall))

        allowed = max(self.allowed, 1e-6)
        stake = np.geomspace(0.1 / allowed, 60 / allowed, 20)[:, None, None]
        held = w * (before + stake)
        price = (before + stake) * np.geomspace(1e-4, 3e4, 100)[:, None]
        risks = np.linspace(0, _MOST_AT_RISK, 100)
        risk = np.interp((price - w * d) / p - held, np.log1p(-risks) + risks / (1 - risks), risks)
        least = -np.expm1(-np.minimum(stake * w, 10))
        pi = least / np.maximum(risk, least)
        gain = (count * (pi * p * (held + np.log1p(-least / pi)) - (1 - pi) * w * d)).sum(-1)
        enough = gain + (before + stake[..., 0]) * allowed >= self._lacking
        cost = np.where(enough & (stake * w < 10).all(-1), (count * pi).sum(-1), np.inf)
        best = np.unravel_index(cost.argmin(), cost.shape)
        return (pi[best][own], float(stake[best[0], 0, 0])) if np.isfinite(cost[best]) else None

    def _without_a_bet(self, doubt: Floats) -> Floats:
        """Asks until the rest would be within the allowance even if all of it were wrong."""
        order = np.lexsort((doubt, self._weight))
        chances = np.zeros(len(doubt))
        chances[order[self._weight[order].cumsum() > self.allowed]] = 1
        return chances


def pivotal(chances: Floats, rng: np.random.Generator) -> Ints:
    """Draws as many units as the chances add up to, each with its own (Deville and Tillé, 1998).

    Neighbours duel: one is settled, in or out, and the other goes on with what is left of both.
    """
    drawn = [np.flatnonzero(chances >= 1)]
    units = np.flatnonzero((chances > 0) & (chances < 1))
    p = chances[units]
    while len(units) > 1:
        end = len(units) // 2 * 2
        a, b = p[0:end:2], p[1:end:2]
        both = a + b
        is_over = both >= 1
        luck = rng.random(len(a))
        first_goes_on = np.where(is_over, luck * (2 - both) < 1 - a, luck * both < a)
        left, right = units[0:end:2], units[1:end:2]
        drawn.append(np.where(first_goes_on, right, left)[is_over])
        units = np.r_[np.where(first_goes_on, left, right), units[end:]]
        p = np.r_[both - is_over, p[end:]]
    drawn.append(units[rng.random(len(units)) < p.round(6)])
    return np.concatenate(drawn)
