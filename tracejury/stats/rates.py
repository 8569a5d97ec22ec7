"""Rates and mean scores, with unknown outcomes bounded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracejury.stats.estimate import Estimate, Floats, Ints, Scope, estimate, ratio, undefined
from tracejury.stats.layers import Cells
from tracejury.stats.posterior import DRAWS, FEWEST_GROUPS, Sample, Tables

NEGATIVE, POSITIVE, UNKNOWN, EXEMPT = range(4)
"""`UNKNOWN` is a failure or a "can't tell". `EXEMPT` is in no denominator. A scale of more
than two points has an outcome for each, and then these two."""

SIDES = (0.0, 1.0)
"""A rate is the mean on this scale."""

MOST_UNCOVERED = 1 / 3


def shortfall(drawn: Tables, domain: int = 0) -> str | None:
    """Why a domain's table supports no estimate, if so."""
    uncovered = drawn.uncovered[domain] / max(drawn.size[domain], 1)
    if uncovered == 1:
        return "none of these traces is reviewed"
    if uncovered > MOST_UNCOVERED:
        return f"{uncovered:.0%} of these traces lie in strata with no answer yet"
    if drawn.scope == "prompts" and drawn.groups[domain] < FEWEST_GROUPS:
        return f"fewer than {FEWEST_GROUPS} independent groups cannot speak for new prompts"
    return None


def overturnable(omitted: float, counts: Floats) -> str | None:
    """Why a value that leaves out these units would mislead, if so. `counts` are its labels'.

    A small stratum may hold nearly all of a rare label, so it is compared with the rarer labels.
    """
    if omitted > MOST_UNCOVERED * (counts.sum() - counts.max()):
        return f"{omitted:,.0f} of these traces lie in strata with no answer yet"
    return None


@dataclass(frozen=True)
class Rates:
    """The mean of some traces' outcomes."""

    drawn: Tables
    scope: Scope
    points: Floats
    """What each known outcome is worth, in rising order."""

    @classmethod
    def of(
        cls,
        outcome: Ints,
        *,
        group: Ints,
        scope: Scope,
        cell: Cells | None = None,
        donors: tuple[Ints, Ints] | None = None,
        points: Sequence[float] = SIDES,
        draws: int = DRAWS,
        seed: int = 0,
    ) -> "Rates":
        sample = Sample(
            seen=outcome,
            plausible=np.arange(len(points) + 2) < len(points),
            cell=np.zeros_like(outcome) if cell is None else cell,
            group=group,
            donors=donors,
        )
        return cls(Tables(sample, scope, draws=draws, seed=seed), scope, np.array(points, float))

    def value(self) -> float:
        counts = self.drawn.point[0, 0, :-2]
        return float(ratio(counts @ self.points, counts.sum()))

    def bounds(self) -> tuple[Floats, Floats]:
        """Draws of the mean if every unknown is at the lowest point, and if at the highest."""
        counts = self.drawn.draws[:, 0, 0]
        total, known, unknown = counts[:, :-1].sum(-1), counts[:, :-2] @ self.points, counts[:, -2]
        low, high = (ratio(known + unknown * self.points[end], total) for end in (0, -1))
        return low, high

    def shortfall(self) -> str | None:
        """Why the sample is too thin for a rate, if it is."""
        omitted, sides = self.drawn.omitted[0], self.drawn.point[0, 0, :-2]
        return shortfall(self.drawn) or overturnable(omitted, sides)

    def lack(self) -> str | None:
        """Why the rate is undefined, if it is."""
        if reason := self.shortfall():
            return reason
        # A value would be all borrowed.
        return None if self.drawn.seen[0, 0, :-2].any() else "no trace has a label"

    def rate(self) -> Estimate:
        """sum(point * count) / sum(count), or on two sides positive / (positive + negative)"""
        if reason := self.lack():
            return undefined(self.scope, reason)
        return estimate(self.value(), self.bounds(), self.scope, if_nan="")
