"""Two raters' answers as weighted tables, from which any measure of their agreement follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, UNASKED, UNKNOWN, Column
from tracejury.annotate.labels.design import Design, Frame
from tracejury.stats.agreement import Settlements, affinity
from tracejury.stats.estimate import Estimate, Floats, Ints, Scope, estimate, undefined
from tracejury.stats.paired import Paired
from tracejury.stats.posterior import DRAWS, UNSEEN, Sample, Tables
from tracejury.stats.rates import overturnable, shortfall

MOST_LABELS = 100
_MANY_LABELS = 15
_FEW_OMITTED = 0.1  # the overlap of two people seldom reaches every small stratum


@dataclass(frozen=True)
class Crosstab:
    """Rows are `a`'s labels and columns are `b`'s."""

    frame: Frame
    tables: Tables
    labels: int
    n: int
    unsure: int
    failed: int
    cross_fitted: bool
    """One of the two is a learned judge, whose intervals are wider."""
    bias: str | None
    """What shows that the labelled traces are no random sample, where one rater is a judge."""

    @property
    def scope(self) -> Scope:
        return self.tables.scope

    @property
    def point(self) -> Floats:
        return self._square(self.tables.point)[0, : self.labels, : self.labels]

    @cached_property
    def reason(self) -> str | None:
        """Why no figure follows from this table, if so."""
        return self._lack(self.tables.omitted[0])

    @property
    def reason_alone(self) -> str | None:
        """The same for a figure that can borrow nothing from traces outside the population."""
        return self._lack(self.tables.uncovered[0])

    def measure(self, metric: Callable[[Floats], Floats], *, if_nan: str) -> Estimate:
        if reason := self.reason:
            return undefined(self.scope, reason)
        draws = self._settlements.bounding(metric)
        return self.estimate(float(metric(self.point)), draws, if_nan=if_nan)

    def estimate(self, value: float, draws: Sequence[Floats], *, if_nan: str) -> Estimate:
        """Of any measure of these two raters."""
        return estimate(value, draws, self.scope, if_nan=if_nan, cross_fitted=self.cross_fitted)

    @cached_property
    def _settlements(self) -> Settlements:
        return Settlements(self._square(self.tables.draws)[:, :-1, :-1])

    def _square(self, counts: Floats) -> Floats:
        return counts.reshape(-1, self.labels + 2, self.labels + 2)

    def _lack(self, omitted: float) -> str | None:
        if not self.n:
            return "no trace has a label from both"
        margins = [self.point.sum(0), self.point.sum(1)]
        if reason := self.bias or lack(self.tables, omitted, margins):
            return reason
        if overturnable(unseen := self.tables.in_unseen_classes[0], margins[0]):
            return f"{unseen:,.0f} traces have a label of the judge's that no reviewed one has"
        return None


def lack(tables: Tables, omitted: float, margins: Sequence[Floats]) -> str | None:
    """Why no measure of agreement follows, if so. `margins` are counts of each label."""
    many = omitted > _FEW_OMITTED * tables.size[0]
    reasons = [shortfall(tables), *(overturnable(omitted, each) for each in margins if many)]
    return next(filter(None, reasons), None)


def draws_for(labels: int) -> int:
    """A table's size is the square of its labels, so large ones are drawn less often."""
    return DRAWS if labels <= _MANY_LABELS else DRAWS // 4


def outcomes(column: Column, labels: int) -> Ints:
    """The labels' codes, then one for an unknown label, then one for what is in no table."""
    outcome = np.array([*range(labels), *[labels + 1] * -UNASKED])  # codes below 0 from the end
    outcome[list(UNKNOWN)] = labels
    return outcome[column.code]


def crosstab(
    design: Design, name: str, a: Column, b: Column, *, labels: int, scope: Scope
) -> Crosstab | None:
    """None if no trace has an answer from both."""
    frame = design.frame(name, [a, b])
    if not frame.observed.any():
        return None
    return crosstab_in(design, name, frame, a, b, labels=labels, scope=scope)


def crosstab_in(
    design: Design, name: str, frame: Frame, a: Column, b: Column, *, labels: int, scope: Scope
) -> Crosstab:
    """With two `labels`, the columns are by side."""
    question = design.ratings.questions[name]
    within, width = frame.population, labels + 2
    first, second = outcomes(a, labels), outcomes(b, labels)
    both, is_label = first * width + second, np.arange(width) < labels
    # Where `a` is known for every trace, the prior need only speak for `b`.
    complete = bool(a.answered[within].all())
    alike = None
    sides = None
    # `learn` scores a judge before it has totals, and `agreement` must give the same figure.
    if complete and question.positive and frame.basis == "weighted" and not a.is_learned:
        positive = (
            [False, True] if labels == 2 else [x in question.positive for x in question.labels]
        )
        sides = np.array([*positive, 2, 3])
    if labels > 2 and not question.positive:
        alike = np.pad(affinity(labels, ordinal=bool(question.scale)), (0, 2), constant_values=1)
    sample = Sample(
        affinity=alike if complete or alike is None else alike.reshape(1, -1),
        known=first[within] if complete else None,
        rows=width if complete else 1,
        row_class=sides,
        seen=np.where(frame.observed, second if complete else both, UNSEEN)[within],
        plausible=is_label if complete else np.outer(is_label, is_label).ravel(),
        cell=frame.cell[within],
        group=design.ratings.group[within],
        donors=frame.donors and (frame.donors[1], both[frame.donors[0]]),
    )
    worst = np.maximum(first, second)[frame.observed]
    failed = (a.code == FAILED) | (b.code == FAILED)
    memo = design.drawn_tables if labels == 2 and _may_be_reference(design, name, b) else None
    return Crosstab(
        frame=frame,
        tables=Tables(sample, scope, draws=draws_for(labels), memo=memo),
        labels=labels,
        n=int((worst < labels).sum()),
        unsure=int(((worst == labels) & ~failed[frame.observed]).sum()),
        failed=int((within & failed).sum()),
        cross_fitted=a.is_learned or b.is_learned,
        bias=design.selection_bias(name, frame) if a.is_judge or a.rater is None else None,
    )


def _may_be_reference(design: Design, name: str, column: Column) -> bool:
    """A judge's grade and its pair rest on one table, and so does its pair with a sole reviewer."""
    people = [each.rater for each in design.ratings.raters(name) if not each.is_judge]
    return column.rater is None or people == [column.rater]


def paired_labels(
    design: Design, frame: Frame, before: Column, after: Column, truth: Column
) -> Paired:
    """Two judges, or two versions of one, against the reference."""
    within = frame.population
    codes = np.stack([column.code[within] for column in (before, after, truth)]).astype(np.int64)
    return Paired(
        before=codes[0],
        after=codes[1],
        truth=codes[2],
        counted=(codes != EXEMPT).all(0),
        observed=frame.observed[within],
        cell=frame.cell[within],
        group=design.ratings.group[within],
    )
