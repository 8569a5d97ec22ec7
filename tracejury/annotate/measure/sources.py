"""What a rate is computed from, and its estimate in each part of the traces."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNASKED, UNSURE, Column
from tracejury.annotate.labels.design import Design, follows_review, responses
from tracejury.annotate.labels.jury import Method, jury_columns
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import Subset
from tracejury.stats import rates as stats
from tracejury.stats.arms import Arm, sampled_arm
from tracejury.stats.codes import compact
from tracejury.stats.differences import difference
from tracejury.stats.estimate import Estimate, Ints, Mask, Scope, undefined
from tracejury.stats.layers import Cells, own_cell, set_apart
from tracejury.stats.posterior import UNSEEN

_OWED = "too many of these traces lack an answer that the rubric has come to need"


@dataclass(frozen=True)
class Source:
    name: str
    column: Column
    population: Mask
    observed: Mask
    cell: Cells
    barred: Mask
    """A part of the traces that holds any of these gets no rate, for this `reason`."""
    reason: str = ""
    donors: tuple[Ints, Ints] | None = None
    """As in a `Frame`. By default they are the observed traces of the population."""
    points: Sequence[float] = stats.SIDES
    """What each code is worth. A category's have no worth, so it has only `share_of`."""

    def share_of(self, label: int) -> "Source":
        """Of a category or a score: the rate of this one label."""
        code = self.column.code
        column = replace(self.column, code=np.where(code >= 0, code == label, code))
        return replace(self, column=column, points=stats.SIDES)

    def share_of_commonest(self) -> "Source":
        code = self.column.code
        return self.share_of(int(np.bincount(code[code >= 0], minlength=1).argmax()))


def sources(
    design: Design, trusted: Reference, name: str, *, jury: Method | None = None
) -> Iterator[Source]:
    """Each judge, the jury if one is asked for, and then the corrected rate."""
    ratings = design.ratings
    reference = trusted.column(name, binary=True) or ratings.blank("reference")
    reviewed = ratings.drawn | reference.answered
    raters = design.as_given(name)
    for column in raters:
        if column.is_judge:
            source = _raw(design, name, column.by_side(ratings.questions[name]))
            partial = design.frame(name, [column]).basis != "complete"
            beyond = source.population & ~reviewed & (column.code != EXEMPT)
            if follows_review(ratings, name, column) or (partial and not beyond.any()):
                if trusted.includes(column):
                    continue  # it stood in for people, and the corrected rate is its own
                reason = "it judged only reviewed traces, which are not typical of the rest"
                source = replace(source, barred=source.population, reason=reason)
            yield source
    if jury and (joint := jury_columns(design, trusted, name, raters, jury)):
        yield _raw(design, name, joint[1])
    if ratings.columns(name):
        yield _corrected(design, name, reference)


def corrected_source(design: Design, trusted: Reference, name: str) -> Source:
    reference = trusted.column(name, binary=True) or design.ratings.blank("reference")
    return _corrected(design, name, reference)


def source_among(design: Design, trusted: Reference, name: str, subset: Subset) -> Source:
    """The corrected rate in a subset whose members are known only where someone reviewed.

    The whole sample stands for all traces, and the subset's condition works like a `when`.
    """
    ratings = design.ratings
    reference = trusted.column(name, binary=True) or ratings.blank("reference")
    met = np.full((len(subset.by_review), len(ratings)), MISSING)
    for row, (keys, codes) in zip(met, subset.by_review, strict=True):
        places, known = ratings.places(keys)
        row[places[known]] = codes[known]
    cases = [~reference.answered | (reference.code == EXEMPT)]
    cases += [(met == code).any(0) for code in (0, MISSING, UNSURE)]
    code = np.select(cases, [reference.code, EXEMPT, UNASKED, UNSURE], reference.code)
    source = _corrected(design, name, replace(reference, code=code.astype(np.int16)))
    if not (source.barred & (met == MISSING).any(0) & reference.answered).any():
        return source
    return replace(source, reason="the traces reviewed here lack the labels that select them")


def _raw(design: Design, name: str, column: Column) -> Source:
    applies = design.applies(name)
    judged = applies & responses(design.ratings, column).answered
    barred = applies & column.answered & ~judged
    cell, points = np.zeros(len(judged), int), _points(design, name)
    return Source(column.name, column, judged, judged, cell, barred, _OWED, points=points)


def _points(design: Design, name: str) -> Sequence[float]:
    question = design.ratings.questions[name]
    return stats.SIDES if question.positive else question.points


def _corrected(design: Design, name: str, reference: Column) -> Source:
    frame = design.frame(name, [reference])
    barred, reason = frame.outside, "some of these traces are in no reviewed sample"
    if frame.basis == "unweighted":
        barred = barred | (frame.population & ~frame.observed)
        reason = "the reference covers only some of these traces, not drawn at random"
    if not reference.answered.any():
        reason = "none of these traces is reviewed"
    elif (barred & reference.answered & ~responses(design.ratings, reference).answered).any():
        reason = _OWED
    counted = frame.population, frame.observed, frame.cell
    points = _points(design, name)
    source = Source("corrected", reference, *counted, barred, reason, frame.donors, points)
    return source if frame.textless is None else _bounding(source, frame.textless)


def _bounding(source: Source, textless: Mask) -> Source:
    """Adds the traces that nobody can review as "can't tell", unless they have a label.

    Leaving them out would make the corrected rate speak of other traces than the raw ones do.
    """
    code = source.column.code.copy()
    code[textless & ~source.column.answered] = UNSURE
    return replace(
        source,
        column=replace(source.column, code=code),
        population=source.population | textless,
        observed=source.observed | textless,
        cell=set_apart(source.cell, textless),
    )


def rate_outcomes(source: Source) -> Ints:
    """Each answer's outcome, in the codes of `stats.rates`."""
    if not (points := len(source.points)):
        raise ValueError("a category has no one rate; take the share of a label")
    code = source.column.code.astype(np.int64)
    return np.select([code >= 0, code == EXEMPT], [code, points + 1], points)


def difference_of(arm: Arm | str, baseline: Arm | str) -> Estimate:
    if isinstance(arm, str):
        return undefined("prompts", arm)
    if isinstance(baseline, str):
        return undefined("prompts", baseline)
    return difference(arm, baseline)


class Estimator:
    """A source's rate, or mean score, in each part of the traces."""

    def __init__(self, source: Source, part: Ints, group: Ints) -> None:
        self._reason, self._barred = source.reason, set(np.unique(part[source.barred]).tolist())
        within, outcome = source.population, rate_outcomes(source)
        self._points = source.points
        seen = np.flatnonzero(source.observed & within)
        places, cell = source.donors or (seen, own_cell(source.cell[seen]))
        self._donors = cell, outcome[places]
        self._outcome = np.where(source.observed, outcome, UNSEEN)[within]
        self._group, self._cell = group[within], source.cell[within]
        present, self._domain = compact(part[within])
        self._domains = {value: number for number, value in enumerate(present.tolist())}
        self._arms: dict[int, Arm | str] = {}

    def rate(self, value: int, scope: Scope) -> Estimate:
        if reason := self._lack(value):
            return undefined(scope, reason)
        return self._alone(value, scope).rate()

    def uncovered(self, value: int) -> int:
        """The part's traces in strata where none of its own has a label."""
        return 0 if self._lack(value) else round(self._alone(value, "traces").drawn.uncovered[0])

    def lacks_review(self, value: int) -> bool:
        """Whether the part has no rate for want of reviewed traces. It makes no draws."""
        return bool(self._lack(value) or self._alone(value, "traces").shortfall())

    def difference(self, value: int, baseline: int) -> Estimate:
        """In scope `prompts`, and paired as far as the two parts share groups."""
        return difference_of(self.arm(value), self.arm(baseline))

    def arm(self, value: int) -> Arm | str:
        """One side of a difference, or the reason why the part has no rate for new prompts."""
        if value not in self._arms:
            self._arms[value] = self._arm(value)
        return self._arms[value]

    def _arm(self, value: int) -> Arm | str:
        if reason := self._lack(value) or self._alone(value, "prompts").lack():
            return reason
        own = self._members[self._domains[value]]
        these = self._alone(value, "traces")
        return sampled_arm(these, self._outcome[own], self._cell[own], self._group[own])

    def _lack(self, value: int) -> str | None:
        if value in self._barred:
            return self._reason
        return None if value in self._domains else "none of these traces is labelled"

    @cached_property
    def _members(self) -> list[Ints]:
        order = np.argsort(self._domain, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self._domain))[:-1])

    def _alone(self, value: int, scope: Scope) -> stats.Rates:
        """Apart from the other parts, so that it is the same as when it is selected alone."""
        own = self._members[self._domains[value]]
        return stats.Rates.of(
            self._outcome[own],
            group=self._group[own],
            cell=self._cell[own],
            donors=self._donors,
            points=self._points,
            scope=scope,
        )
