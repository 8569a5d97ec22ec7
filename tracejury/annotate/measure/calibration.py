"""How well a judge's probabilities rank and match another rater's labels."""

from dataclasses import dataclass

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.crosstab import Crosstab, outcomes
from tracejury.stats.agreement import auroc
from tracejury.stats.codes import compact
from tracejury.stats.estimate import Estimate, Floats, Ints, ratio, undefined
from tracejury.stats.layers import weights
from tracejury.stats.posterior import UNSEEN, Sample, Tables

_RANKS = 64  # the interval is drawn on this many steps of score; the value uses every score
_BINS = 10


@dataclass(frozen=True)
class Bin:
    """Of the traces given about this `probability`, the share that is `positive`."""

    probability: float
    positive: float
    share: float


@dataclass(frozen=True)
class Scores:
    auroc: Estimate
    brier: Estimate
    calibration: list[Bin]


def score_quality(sides: Crosstab, a: Column, b: Column, group: Ints) -> Scores | None:
    """`a` and `b` are binary, and `sides` is their table."""
    if a.probability is None:
        return None
    frame, scope = sides.frame, sides.scope
    within = frame.population & np.isfinite(a.probability)
    if sides.reason_alone or not (within & frame.observed).any():
        reason = undefined(scope, sides.reason_alone or "no reviewed trace has a probability")
        return Scores(reason, reason, [])
    if not a.answered[frame.population].all():
        within |= frame.population & ~frame.observed  # the weights need them; their rows are unread
    score = np.where(np.isfinite(a.probability), a.probability, np.nanmedian(a.probability))[within]

    observed, cell = frame.observed[within], frame.cell[within]
    seen = np.where(observed, outcomes(b, 2)[within], UNSEEN)
    weight = weights(cell, observed)[observed]
    distinct, rank = np.unique(score[observed], return_inverse=True)
    sums = [np.bincount(rank, weight * (seen[observed] == side)) for side in (0, 1)]
    exact: Floats = np.stack(sums, axis=1, dtype=np.float64)
    # Half of the steps follow the scores' quantiles and half their values, to resolve both ends.
    grid = np.linspace(0, 1, _RANKS // 2)[1:-1]
    step = compact(np.digitize(score, np.union1d(np.quantile(score, grid), grid)))[1]
    middle = np.bincount(step, score) / np.bincount(step)
    sample = Sample(
        known=step,
        rows=len(middle),
        seen=seen,
        plausible=np.array([True, True, False, False]),
        cell=cell,
        group=group[within],
    )
    drawn = Tables(sample, scope)
    coarse, draws = drawn.point[0, :, :2], drawn.draws[:, 0]
    # "Can't tell" is settled as the judge's side of a half would have it, and the other way.
    side = np.eye(2)[(middle >= 0.5).astype(int)]
    settled = [draws[..., :2] + draws[..., 2:3] * way for way in (side, 1 - side)]

    def measured(value: Floats, on_steps: Floats, each: list[Floats], if_nan: str) -> Estimate:
        shifted = [np.clip(values + (value - on_steps), 0, 1) for values in each]
        return sides.estimate(float(value), shifted, if_nan=if_nan)

    return Scores(
        auroc=measured(
            auroc(exact),
            auroc(coarse),
            [auroc(table) for table in settled],
            f"{b.name} gave labels of one side only",
        ),
        brier=measured(
            _brier(exact, distinct),
            _brier(coarse, middle),
            [_brier(table, middle) for table in settled],
            "",
        ),
        calibration=_calibration(exact, distinct),
    )


def _brier(table: Floats, score: Floats) -> Floats:
    """The mean of (score - label)^2."""
    error = table[..., 0] @ score**2 + table[..., 1] @ (1 - score) ** 2
    return ratio(error, table.sum((-2, -1)))


def _calibration(table: Floats, score: Floats) -> list[Bin]:
    place, weight = np.minimum(score * _BINS, _BINS - 1).astype(int), table.sum(1)
    total, scored, positive = (np.bincount(place, w) for w in (weight, weight * score, table[:, 1]))
    return [
        Bin(
            float(scored[n] / total[n]),
            float(positive[n] / total[n]),
            float(total[n] / total.sum()),
        )
        for n in np.flatnonzero(total)
    ]
