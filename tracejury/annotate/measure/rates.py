"""The rows of `rates`: each judge's raw rate, mean score or shares, and the corrected ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import NamedTuple, TypedDict

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, UNASKED, UNSURE
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.subsets import value_name
from tracejury.annotate.measure.sources import Estimator, Source, difference_of
from tracejury.core.errors import InputError, listing
from tracejury.core.question import Kind, Member
from tracejury.stats.estimate import Estimate, Ints, Mask, Scope, undefined

MOST_VALUES_IN_PAIRS = 6
FEWEST_REVIEWS = 5


@dataclass(frozen=True, kw_only=True)
class Rate:
    """`n`, `failed`, `unsure`, `not_applicable` and `unlabelled` add up to `selected`."""

    question: str
    kind: Kind = "rate"
    label: str | None = None
    """The label whose share this is: of a category, a pick-all or a score's distribution."""
    by: str | None
    source: str
    rate: Estimate
    """A share from 0 to 1; or, of a score and with no `label`, the mean on its scale."""
    n: int
    """The labels behind the rate. The interval allows for `failed` and `unsure`."""
    failed: int
    unsure: int
    not_applicable: int
    """There is no text for the question, or the rater's answer to another ruled it out."""
    unlabelled: int
    """Not judged, not reviewed, or with a label that does not count."""
    selected: int
    traces: int
    """The selected traces that have text for the question."""
    uncovered: int
    """The selected traces in strata where none of them is reviewed."""

    @property
    def is_thin(self) -> bool:
        """A corrected figure from so few reviews that a table of many shows the raw ones alone."""
        return self.source == "corrected" and self.n < FEWEST_REVIEWS and self.unlabelled > 0

    def text(self) -> str:
        return self.rate.text(percent=self.kind != "score" or self.label is not None)


@dataclass(frozen=True, kw_only=True)
class Difference:
    """The rate at `by` less the rate at `baseline`, always in scope `prompts`."""

    question: str
    kind: Kind = "rate"
    label: str | None = None
    source: str
    by: str | None
    baseline: str | None
    difference: Estimate
    rules_out: float | None = None
    """Where the interval includes zero: a larger difference, either way, is outside it."""

    def text(self) -> str:
        return self.difference.text(percent=self.kind != "score")


@dataclass(frozen=True)
class RateRows:
    rates: list[Rate] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    distributions: list[Rate] = field(default_factory=list)


class _Heading(TypedDict):
    question: str
    kind: Kind
    label: str | None
    source: str


class Domains:
    """One source's answers, split among the `values` of a field."""

    def __init__(self, design: Design, source: Source, values: Sequence[str | None]) -> None:
        self.design = design
        self.source = source
        self.values = values
        self._domain = (
            np.zeros_like(design.ratings.keys) if design.domain is None else design.domain
        )

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator(self.source, self._domain, self.design.ratings.group)

    def share_of(self, label: int) -> "Domains":
        return Domains(self.design, self.source.share_of(label), self.values)

    def lacks_review(self, number: int) -> bool:
        """Whether a domain has no estimate, though the question may apply there."""
        return self._any_share.estimator.lacks_review(number)

    @cached_property
    def _any_share(self) -> "Domains":
        if len(self.source.points):
            return self
        return Domains(self.design, self.source.share_of_commonest(), self.values)

    def count(self, some: Mask) -> Ints:
        return np.bincount(self._domain[some], minlength=len(self.values))

    def rates(self, name: str, heading: _Heading, scope: Scope) -> Iterator[Rate]:
        code, observed = self.source.column.code, self.source.observed
        kinds = (code >= 0, code == FAILED, np.isin(code, (UNSURE, UNASKED)), code == EXEMPT)
        n, failed, unsure, exempt = (self.count(observed & kind).tolist() for kind in kinds)
        selected = self.count(self.design.selected).tolist()
        for at, traces in enumerate(self.count(self.design.applies(name)).tolist()):
            rate = self.estimator.rate(at, scope)
            if exempt[at] == traces:
                rate = undefined(scope, "the question applies to none of these traces")
            yield Rate(
                **heading,
                by=self.values[at],
                rate=rate,
                n=n[at],
                failed=failed[at],
                unsure=unsure[at],
                not_applicable=selected[at] - traces + exempt[at],
                unlabelled=traces - n[at] - failed[at] - unsure[at] - exempt[at],
                selected=selected[at],
                traces=traces,
                uncovered=self.estimator.uncovered(at),
            )


class _Side(NamedTuple):
    """One side of a difference."""

    value: str | None
    traces: int
    estimator: Estimator
    number: int


def rate_rows(
    name: str, sources: Sequence[Sequence[Domains]], scope: Scope, baseline: str | None = None
) -> RateRows:
    """`sources` has the domains of each. They come in several parts only where a value is a label
    that needs a review to be known."""
    rows = RateRows()
    for parts in sources:
        question = parts[0].design.ratings.questions[name]
        source = parts[0].source.name
        heading = _Heading(question=name, kind=question.kind, label=None, source=source)
        if isinstance(question, Member):
            heading |= {"question": question.family, "kind": "pick-all", "label": question.label}
        figures = [] if question.kind == "category" else [(heading, parts)]
        for code, label in enumerate([] if question.positive else question.labels):
            figures.append((heading | {"label": label}, [part.share_of(code) for part in parts]))
        for own, domains in figures:
            rates = [rate for part in domains for rate in part.rates(name, own, scope)]
            if question.scale and own["label"] is not None:
                rows.distributions.extend(rates)
            else:
                rows.rates.extend(rates)
                rows.differences.extend(_differences(name, own, domains, baseline))
    return rows


def _differences(
    name: str, heading: _Heading, parts: Sequence[Domains], baseline: str | None
) -> Iterator[Difference]:
    sides = [
        _Side(part.values[number], traces, part.estimator, number)
        for part in parts
        for number, traces in enumerate(part.count(part.design.applies(name)).tolist())
    ]
    for base, side in _compared(sides, baseline):
        found = difference_of(side.estimator.arm(side.number), base.estimator.arm(base.number))
        yield Difference(
            **heading,
            by=side.value,
            baseline=base.value,
            difference=found,
            rules_out=found.rules_out,
        )


def _compared(sides: Sequence[_Side], baseline: str | None) -> list[tuple[_Side, _Side]]:
    """Each with the baseline. Without one, every pair of a few, or else each with the largest."""
    present = [side for side in sides if side.traces]
    if baseline is not None:
        names = [value_name(side.value) for side in sides]
        if baseline not in names:
            raise InputError(
                f'the baseline "{baseline}" is not among the values ({listing(names)})'
            )
        base = sides[names.index(baseline)]
    elif len(present) <= MOST_VALUES_IN_PAIRS:
        return list(combinations(present, 2))
    else:
        base = max(present, key=lambda side: side.traces)
    return [(base, side) for side in present if side is not base]
