"""The sampling design: which traces some raters' answers represent, and with what weights.

In the words of survey sampling, the traces are the units, and the *frame* is those that could have
been observed. `_Sample.frame` tells four cases apart:

| Case                | Observed                              | Weights                            |
|---------------------|---------------------------------------|------------------------------------|
| Census              | Every trace                           | 1                                  |
| Convenience sample  | Some traces, which no batch drew      | Equal, so it may be biased         |
| Stratified sample   | What random batches drew              | N / n in each stratum              |
| Adaptive sample     | The same, in strata that went by the  | A stratified estimate for each     |
|                     | earlier answers                       | round, averaged (`stats/layers`)   |

A subset of the traces is a *domain*. It keeps the weights of the whole sample.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, UNASKED, Column
from tracejury.annotate.labels.held_out import held_out
from tracejury.annotate.labels.ratings import Ratings, newest_versions
from tracejury.stats.codes import combined
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.layers import (
    Cells,
    Round,
    first_adaptive,
    layered,
    own_cell,
    set_apart,
    weights,
)
from tracejury.stats.rounds import OUTSIDE, cross, favours, ignores, is_atypical

Basis = Literal["complete", "weighted", "unweighted"]
"""A census, a probability sample, or a convenience sample."""

_MOST_NON_RESPONSE = 0.05
_CHANCE_OF_A_GAP = 0.001


@dataclass(frozen=True)
class Frame:
    basis: Basis
    population: Mask
    """The traces that the answers represent."""
    observed: Mask
    cell: Cells
    """Each trace's stratum. Cell 0 has the traces that represent only themselves."""
    outside: Mask
    """Selected traces that the answers do not represent."""
    textless: Mask | None = None
    """Neither in the population nor outside: traces that a sample could not have drawn."""
    donors: tuple[Ints, Ints] | None = None
    """For a domain: the place and the stratum of each answer in the whole sample."""

    @property
    def weights(self) -> Floats:
        """N / n of its cell for an observed trace, and 0 for any other."""
        return weights(self.cell, self.observed, self.population)


@dataclass(frozen=True)
class Design:
    """Every estimate gets its design from an `Analysis`."""

    ratings: Ratings
    """All the traces that the selected ones were sampled with."""
    excluded: Mask | None = None
    """Traces that are in no frame, such as the test groups while a rubric is tuned."""
    domain: Ints | None = None
    """Which figure each trace is in, or -1 for one that is not selected."""

    @classmethod
    def of(cls, selected: Ratings) -> "Design":
        whole = selected.whole
        if whole is selected:
            return cls(selected)
        return cls(whole, domain=np.where(np.isin(whole.keys, selected.keys), 0, -1))

    def split_by(self, domain: Ints) -> "Design":
        """`domain` has a number for each selected trace. A domain has the same weights beside
        others as when it is selected alone."""
        domains = np.full(len(self.ratings), -1)
        domains[self.selected] = domain
        return replace(self, domain=domains)

    def excluding(self, some: Mask) -> "Design":
        return replace(self, excluded=some if self.excluded is None else some | self.excluded)

    @cached_property
    def selected(self) -> Mask:
        if self.domain is None:
            return np.ones(len(self.ratings), dtype=bool)
        return self.domain >= 0

    @cached_property
    def drawn_tables(self) -> dict[bytes, Floats]:
        """The `memo` of the tables that several figures rest on."""
        return {}

    def applies(self, name: str) -> Mask:
        return self._eligible(name) & self.selected

    def as_given(self, name: str) -> list[Column]:
        """The blind answers of each rater who has any on the selected traces."""
        applies = self.ratings.applies(name) & self.selected
        return [c for c in self.ratings.raters(name) if (c.answered & applies).any()]

    def raters(self, name: str) -> list[Column]:
        """The same for scoring: no judge has a label that the reference helped it to."""
        return [held_out(self.ratings, name, column) for column in self.as_given(name)]

    def judges(self, name: str) -> list[Column]:
        return newest_versions(self.raters(name))

    def frame(self, name: str, columns: Sequence[Column]) -> Frame:
        """The frame of the selected traces that have an answer in every one of the columns."""
        eligible = self._eligible(name)
        for column in columns:
            if column.trained_on is not None:
                eligible = eligible & ~column.trained_on
        usable = [responses(self.ratings, column) for column in columns]
        frame = _Sample(self.ratings, name, usable, eligible).frame()
        if self.domain is None:
            return frame
        if frame.basis != "weighted":
            return _Sample(self.ratings, name, usable, eligible & self.selected).frame()
        return self._of_domains(frame, self.domain, usable, eligible & self.selected)

    def selection_bias(self, name: str, frame: Frame) -> str | None:
        """What shows that a convenience sample is no random one, if anything does.

        A rater who labelled the whole population is an auxiliary variable: a random sample has
        about the population's share of each of its labels.
        """
        if frame.basis != "unweighted":
            return None
        question = self.ratings.questions[name]
        for column in self.ratings.raters(name):
            if not column.answered[frame.population].all():
                continue
            sides = column.by_side(question).code
            names = {1: " or ".join(question.positive)}
            if not question.positive:
                names = dict(enumerate(question.labels))
            for code, label in names.items():
                among_observed = sides[frame.observed] == code
                share = float((sides[frame.population] == code).mean())
                if is_atypical(among_observed, share, comparisons=len(names)):
                    return (
                        f"the labelled traces are no random sample: {column.name} gives {label} to "
                        f"{among_observed.mean():.1%} of them, and to {share:.1%} of all"
                    )
        return None

    def _eligible(self, name: str) -> Mask:
        applies = self.ratings.applies(name)
        return applies if self.excluded is None else applies & ~self.excluded

    def _of_domains(
        self, whole: Frame, domain: Ints, columns: Sequence[Column], selected: Mask
    ) -> Frame:
        """Domain estimation. Where a domain has every answer in some set, that is a census."""
        block = combined([self.ratings.set, domain])[1]
        unanswered = np.bincount(block, selected & ~_answered_by_all(columns))
        census = selected & (unanswered == 0)[block]
        sampled = selected & ~census
        stratum = own_cell(whole.cell)
        donors = np.flatnonzero(whole.observed & (stratum > 0))
        return Frame(
            "weighted" if (whole.population & sampled).any() else "complete",
            population=census | (whole.population & sampled),
            observed=census | (whole.observed & sampled),
            cell=set_apart(whole.cell, census),
            outside=whole.outside & sampled,
            textless=None if whole.textless is None else whole.textless & sampled,
            donors=(donors, stratum[donors]),
        )


def responses(ratings: Ratings, column: Column) -> Column:
    """A rater's answers, less those whose presence depends on the traces' labels.

    Those are the answers that only complete another person's review, and all answers of a round
    (or else of a set) with over 5% non-response that is not at random.
    """
    if column.completes.any():
        column = column.without(column.completes)
    owed = column.code == UNASKED
    if not owed.any():
        return column
    block = ratings.set + len(ratings.rounds)
    for number, each in enumerate(ratings.rounds):
        block[each.drawn & column.sampled] = number
    due = np.bincount(block, column.answered & (column.code != EXEMPT))
    too_many = np.bincount(block, owed) > _MOST_NON_RESPONSE * due
    return column.without(too_many[block])


def follows_review(ratings: Ratings, name: str, column: Column) -> bool:
    """Whether the rater was given traces because a batch drew them, as in `rubric compare`."""
    counted = ratings.applies(name) & (ratings.readable(name) | (column.code != EXEMPT))
    if column.answered[counted].all():
        return False
    drawn = np.zeros_like(counted)
    # Round by round, since a later round's strata may themselves follow this rater's labels.
    for number, latest in enumerate(ratings.rounds):
        so_far = ratings.rounds[: number + 1]
        drawn = drawn | latest.drawn
        inside = counted & _in_any_round(so_far)
        if inside.any():
            cell = combined(each.strata[inside] for each in so_far)[1]
            if favours(cell, drawn[inside], column.answered[inside]):
                return True
    return False


class _Sample:
    """The traces, among the `eligible` ones, that have an answer in every one of the columns."""

    def __init__(
        self, ratings: Ratings, name: str, columns: Sequence[Column], eligible: Mask
    ) -> None:
        self._ratings = ratings
        self._name = name
        self._columns = columns
        self._eligible = eligible
        self._unsampled_raters = [column for column in columns if not column.sampled.any()]
        self._population = self._coverage()
        self._observed = self._population & _answered_by_all(columns)
        self._incomplete = self._population & self._in_sets_with(self._population & ~self._observed)
        """The sets of which there is no census."""
        self._drawn = self._incomplete & self._answered_in_a_batch()

    def frame(self) -> Frame:
        if self._drawn.any():
            return self._probability_sample()
        return self._census_or_convenience_sample()

    def _coverage(self) -> Mask:
        """A rater whom no batch asked covers only the sets that it has labels in."""
        covered = self._eligible.copy()
        for column in self._unsampled_raters:
            labelled = self._eligible & column.answered & (column.code != EXEMPT)
            covered &= self._in_sets_with(labelled)
        return covered

    def _answered_in_a_batch(self) -> Mask:
        """Where a rater has answered a whole set, it no longer matters what it was first asked."""
        asked = [
            column.sampled & self._in_sets_with(self._eligible & ~column.answered)
            for column in self._columns
        ]
        return np.asarray(np.any(asked, axis=0))

    def _census_or_convenience_sample(self) -> Frame:
        population = self._population & self._in_sets_with(self._observed)
        if (population & ~self._observed).any():
            population &= ~self._imported_later(population)
        basis: Basis = "unweighted" if (population & ~self._observed).any() else "complete"
        one_cell = np.zeros(len(population), dtype=np.int64)
        return Frame(basis, population, self._observed, one_cell, self._eligible & ~population)

    def _imported_later(self, population: Mask) -> Mask:
        """Undercoverage: imports in which nothing is observed, and that chance would not miss."""
        arrival = combined([self._ratings.set, self._ratings.arrival])[1]
        share = np.bincount(arrival, population) / population.sum()
        chance_of_none = (1 - share) ** self._observed.sum()
        unobserved = np.bincount(arrival, self._observed) == 0
        gap: Mask = (unobserved & (chance_of_none < _CHANCE_OF_A_GAP))[arrival]
        return gap

    def _probability_sample(self) -> Frame:
        rounds = self._answered_rounds()
        # Traces without text are outside the sampling frame.
        textless = self._incomplete & ~self._ratings.readable(self._name)
        in_frame = self._incomplete & ~textless & _in_any_round(rounds)
        for column in self._unsampled_raters:
            in_frame &= self._reach(column)
        population = self._population & (in_frame | ~self._incomplete)
        if first_adaptive(rounds) < len(rounds):
            cell, observed = self._adaptive(rounds, population, in_frame)
        else:
            cell, observed = self._stratified(rounds, population, in_frame)
        outside = self._eligible & ~population & ~textless
        return Frame("weighted", population, observed, cell, outside, textless)

    def _answered_rounds(self) -> list[Round]:
        """A round drawn after the last answer tells nothing yet, and would only split the cells."""
        rounds = self._ratings.rounds
        last = max(n for n, each in enumerate(rounds) if (each.drawn & self._drawn).any())
        return rounds[: last + 1]

    def _stratified(
        self, rounds: Sequence[Round], population: Mask, in_frame: Mask
    ) -> tuple[Cells, Mask]:
        """The strata of all rounds, crossed."""
        stratified = in_frame & ~self._certainty_units(rounds, in_frame)
        observed = self._observed & population & (self._drawn | ~stratified)
        cell = np.zeros(len(population), dtype=np.int64)
        if stratified.any():
            strata = [each.strata[stratified] for each in rounds]
            cell[stratified] = 1 + cross(strata, observed[stratified])
        return cell, observed

    def _adaptive(
        self, rounds: Sequence[Round], population: Mask, in_frame: Mask
    ) -> tuple[Cells, Mask]:
        """It has no certainty units, since picks may go by the same answers as the strata do."""
        observed = self._observed & population & (self._drawn | ~in_frame)
        return layered(rounds, in_frame, observed)

    def _certainty_units(self, rounds: Sequence[Round], in_frame: Mask) -> Mask:
        """Hand-picked traces represent only themselves, drawn or not, and the sample the rest.

        That holds only if the picking ignored the draw. If not, the sample represents them too.
        """
        picked: Mask = in_frame & self._observed & np.any([c.picked for c in self._columns], axis=0)
        if not picked.any():
            return picked
        cell = combined(each.strata[in_frame] for each in rounds)[1]
        return picked & ignores(cell, self._ratings.drawn[in_frame], picked[in_frame])

    def _reach(self, column: Column) -> Mask:
        """The traces that the reviewed ones among a judge's labels represent.

        Those are the traces that it labelled. If it was given only reviewed ones, they are all the
        sets and splits in which it was.
        """
        if not follows_review(self._ratings, self._name, column):
            return column.answered
        block = combined([self._ratings.set, self._ratings.split])[1]
        skipped = np.setdiff1d(block[self._drawn], block[self._drawn & column.answered])
        return ~np.isin(block, skipped)

    def _in_sets_with(self, some: Mask) -> Mask:
        sets = self._ratings.set
        present = np.zeros(sets.max() + 1, dtype=bool)
        present[sets[some]] = True
        return np.asarray(present[sets])


def _answered_by_all(columns: Sequence[Column]) -> Mask:
    return np.asarray(np.all([column.answered for column in columns], axis=0))


def _in_any_round(rounds: Sequence[Round]) -> Mask:
    return np.asarray(np.any([each.strata != OUTSIDE for each in rounds], axis=0))
