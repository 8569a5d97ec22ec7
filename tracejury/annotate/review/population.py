"""The traces that the next review sample is drawn from, and their chances at any size."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.design import follows_review
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.subsets import breakdown
from tracejury.annotate.review.strata import Strata, ladder
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.stats.adaptive import cut
from tracejury.stats.codes import compact
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.rounds import OUTSIDE
from tracejury.stats.sampling import chances, draw


class Forecast(NamedTuple):
    """For an adaptive round: each trace's probability of an outcome, by the answers so far."""

    outcome: str
    keys: Ints
    probability: Floats


class Population:
    """`eligible` is a mask of the selected traces. All else indexes the eligible ones."""

    def __init__(
        self,
        ratings: Ratings,
        *,
        question: str | None = None,
        by: str | None = None,
        forecast: Forecast | None = None,
    ) -> None:
        self.eligible: Mask = ratings.askable
        if not self.eligible.any():
            raise InputError(f"no selected trace has text in a field that {ratings.version} reads")
        self._available = np.flatnonzero(~ratings.drawn[self.eligible])
        if not len(self._available):
            raise InputError("earlier batches have drawn every one of these traces")
        said = {
            # Labels that exist only where earlier batches drew say nothing of the other traces.
            name: (
                ratings.questions[name],
                [
                    self._own(c)
                    for c in ratings.judges(name)
                    if not follows_review(ratings, name, c)
                ],
            )
            for name in ratings.named([question] if question else ())
        }
        parts = None
        if by is not None:
            values, codes = breakdown(ratings, by)
            code = codes[self.eligible]
            parts = Strata.of([code], lambda at: f"{by}={values[code[at]]!r}")
        self._ladder = ladder(said, parts, int(self.eligible.sum()))
        self.judged = any(columns for _, columns in said.values())
        self._forecast, self._parts, self._keys = forecast, parts, ratings.keys[self.eligible]
        self._rounds = ratings.rounds if forecast else []

    def _own(self, column: Column) -> Column:
        probability = None if column.probability is None else column.probability[self.eligible]
        return replace(column, code=column.code[self.eligible], probability=probability)

    def strata(self, size: int) -> Strata:
        return self._design(size)[0]

    def chances(self, size: int) -> Floats:
        """Zero for the traces that earlier batches drew."""
        (strata, claims), chance = self._design(size), np.zeros(len(self._keys))
        chance[self._available] = chances(self._open(strata), size, claims)
        return chance

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        strata, claims = self._design(size)
        return self._available[draw(self._open(strata), size, rng, claims)]

    def _open(self, strata: Strata) -> Ints:
        return compact(strata.code[self._available])[1]

    def _design(self, size: int) -> tuple[Strata, Floats | None]:
        """By a forecast; or by the judges, as finely as a sample of this size can afford."""
        for strata, fewest in self._ladder:
            if fewest <= size:
                return self._bands(self._forecast, size) if self._forecast else (strata, None)
        count = len(self._ladder[-1][0].names)
        raise InputError(
            f"a sample of {size} cannot cover {count} values of {flag('--by')}; raise "
            f"{flag('--size')}"
        )

    def _bands(self, forecast: Forecast, size: int) -> tuple[Strata, Floats]:
        left, parts = self._available, self._parts
        # A trace that came in since the forecast takes a neighbour's probability. Any would do.
        probability = np.interp(self._keys[left], forecast.keys, forecast.probability)
        part = self._open(parts) if parts else 0 * left
        # Traces that no earlier round speaks for need draws of their own.
        new = np.all([each.strata[self.eligible][left] == OUTSIDE for each in self._rounds], axis=0)
        finer = compact(2 * part + new)[1]
        band, claims = cut(probability, finer if finer.max() < size else part, size)
        names = []
        for number in range(len(claims)):
            own, value = probability[band == number], parts and parts.named(left[band == number][0])
            name = (
                f"band {number + 1}: {forecast.outcome} {own.min():.0%} to {own.max():.0%} likely"
            )
            names.append(f"{value}; {name}" if value else name)
        code = np.full(len(self._keys), len(names))
        code[left] = band
        return Strata(code, [*names, "drawn before"]), claims
