"""How some answers came to exist, which decides the traces they speak for and their weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from tracejury.annotate.ratings import EXEMPT, Column, Ratings
from tracejury.stats.estimate import Ints, Mask
from tracejury.stats.rounds import OUTSIDE, cross

Basis = Literal["complete", "weighted", "unweighted"]
"""`complete`: every trace has the answers. `weighted`: a random batch's answers stand for its
population. `unweighted`: part of a set has them, and nothing says how that part was chosen."""


@dataclass(frozen=True)
class Frame:
    basis: Basis
    population: Mask
    """The traces that the answers speak for."""
    observed: Mask
    cell: Ints
    outside: Mask
    """Selected traces that they cannot speak for."""


@dataclass(frozen=True)
class Design:
    ratings: Ratings

    @cached_property
    def _rounds(self) -> list[tuple[Ints, Mask]]:
        """For each random batch, every trace's stratum and whether it was drawn."""
        rounds = []
        for batch in self.ratings.batches:
            if not batch.measures:
                continue
            names: dict[str, int] = {}
            members = np.fromiter(
                (
                    (m.trace, names.setdefault(m.stratum, len(names)), m.position is not None)
                    for m in self.ratings.store.batches.population(batch)
                ),
                dtype=(np.int64, 3),
            )
            places, selected = self.ratings.places(members[:, 0])
            strata, drawn = np.full(len(self.ratings), OUTSIDE), np.zeros(len(self.ratings), bool)
            strata[places[selected]] = members[selected, 1]
            drawn[places[selected]] = members[selected, 2]
            rounds.append((strata, drawn))
        return rounds

    def frame(self, name: str, columns: Sequence[Column]) -> Frame:
        """The frame of the traces that have an answer in every one of the columns."""
        sets, applies = self.ratings.set, self.ratings.applies(name)

        def in_sets_with(some: Mask) -> Mask:
            return np.isin(sets, np.unique(sets[some]))

        # A rater who was not sampled speaks only for the sets that it has labels in.
        given = [column for column in columns if not column.sampled.any()]
        population = applies.copy()
        for column in given:
            population &= in_sets_with(applies & column.answered & (column.code != EXEMPT))
        observed = population & np.all([column.answered for column in columns], axis=0)
        partial = population & in_sets_with(population & ~observed)
        sampled = partial & np.any([column.sampled for column in columns], axis=0)
        cell = np.zeros(len(sets), dtype=np.int64)

        if sampled.any() and all(column.answered[sampled].all() for column in given):
            observed &= sampled | ~partial
            rounds = self._rounds
            # A round drawn after the last answer tells nothing yet, and would only split the cells.
            last = max(n for n, (_, drawn) in enumerate(rounds) if (drawn & sampled).any())
            inside = partial & np.any([strata != OUTSIDE for strata, _ in rounds[: last + 1]], 0)
            strata = [each[inside] for each, _ in rounds[: last + 1]]
            cell[inside] = 1 + cross(strata, observed[inside])
            population &= inside | ~partial
            return Frame("weighted", population, observed, cell, applies & ~population)

        population &= in_sets_with(observed)
        basis: Basis = "unweighted" if (population & partial).any() else "complete"
        return Frame(basis, population, observed, cell, applies & ~population)
