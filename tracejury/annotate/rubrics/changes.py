"""What changed between a judge's labels under two rubric versions, against one reference."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, Column
from tracejury.annotate.labels.crosstab import paired_labels
from tracejury.annotate.labels.design import Basis, Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.pairs import NO_SIDES
from tracejury.core.question import Kind, Question
from tracejury.core.records import Trace, Verdict
from tracejury.stats.estimate import Ints, undefined
from tracejury.stats.paired import Change, accuracy_change, distance_change, kappa_change


@dataclass(frozen=True)
class QuotedVerdict:
    """A verdict whose evidence is given as words instead of offsets."""

    label: str | None
    evidence: list[str]
    rationale: str

    @classmethod
    def of(cls, verdict: Verdict, trace: Trace) -> "QuotedVerdict":
        quotes = [trace.quote(span) for span in verdict.spans]
        return cls(verdict.label, quotes, verdict.rationale)


@dataclass(frozen=True, kw_only=True)
class Moved:
    set: str
    id: str
    reference: str
    before: QuotedVerdict
    after: QuotedVerdict


@dataclass(frozen=True, kw_only=True)
class Compared:
    """`n` counts traces with a label under both versions and from the reference."""

    question: str
    judge: str
    n: int
    unsure: int
    failed: int
    basis: Basis
    verdict: Literal["better", "worse", "no clear change"]
    """By whether the interval of the change in accuracy excludes zero; of a score, in distance."""
    accuracy: Change
    binary_kappa: Change
    fixed: list[Moved]
    broken: list[Moved]
    """A score is fixed if it came closer to the reference, and broken if it moved away."""
    kind: Kind = "rate"
    distance: Change | None = None
    """Of a score: the mean number of points between the judge and the reference."""

    def measures(self) -> list[tuple[str, Change, bool]]:
        """Those to show, each with its title and whether it is a share. The first decides."""
        shown = [("accuracy", self.accuracy, True)]
        if self.distance:
            shown.insert(0, ("points from the reference", self.distance, False))
        if self.kind == "rate":
            shown.append(("binary kappa", self.binary_kappa, False))
        return shown


def have_same_labels(old: Question, new: Question) -> bool:
    """Whether a reference can score both."""
    return (old.kind, {*old.labels}, {*old.positive}) == (new.kind, {*new.labels}, {*new.positive})


def measure_change(
    design: Design,
    trusted: Reference,
    name: str,
    old: Column,
    new: Column,
    *,
    with_kappa: bool = True,
) -> Compared:
    """Without the lists of traces. The columns' codes follow the reference's order of labels."""
    ratings = design.ratings
    question, nobody = ratings.questions[name], ratings.blank("reference")
    truth, sides = (trusted.column(name, binary=x) or nobody for x in (False, True))
    frame = design.frame(name, [truth])
    codes = np.stack([old.code, new.code, truth.code])
    counted = frame.observed & (codes != EXEMPT).all(0)
    paired = partial(paired_labels, design, frame)
    accuracy = accuracy_change(paired(old, new, truth))
    n, failed = (
        int((counted & (codes >= 0).all(0)).sum()),
        int((counted & (codes == FAILED).any(0)).sum()),
    )
    kappa, distance = Change(*[undefined("prompts", NO_SIDES)] * 3), None
    if question.positive and not with_kappa:
        kappa = Change(*[undefined("prompts", "it was not asked for")] * 3)
    elif question.positive:
        kappa = kappa_change(paired(old.binary(question), new.binary(question), sides))
    if question.scale:
        distance = distance_change(paired(old, new, truth), len(question.labels))
    deciding = (distance or accuracy).change
    better = ((deciding.value or 0) > 0) != bool(distance)
    return Compared(
        question=name,
        judge=new.name,
        n=n,
        unsure=int(counted.sum()) - n - failed,
        failed=failed,
        basis=frame.basis,
        verdict=("better" if better else "worse") if deciding.excludes_zero else "no clear change",
        accuracy=accuracy,
        binary_kappa=kappa,
        kind=question.kind,
        distance=distance,
        fixed=[],
        broken=[],
    )


def describe_change(
    design: Design, trusted: Reference, name: str, old: Column, new: Column
) -> Compared:
    """With the traces that were fixed and broken."""
    store, labels = design.ratings.store, list(design.ratings.questions[name].labels)
    truth = trusted.column(name) or design.ratings.blank("reference")
    known = design.frame(name, [truth]).observed & (
        np.stack([old.code, new.code, truth.code]) >= 0
    ).all(0)

    def error(column: Column) -> Ints:
        gap: Ints = np.abs(column.code - truth.code).astype(np.int64)
        return gap if design.ratings.questions[name].scale else gap.clip(max=1)

    def moved(wrong: Column, right: Column) -> list[Moved]:
        places = np.flatnonzero(known & (error(right) < error(wrong)))
        return [
            Moved(
                set=trace.set,
                id=trace.id,
                reference=labels[truth.code[at]],
                before=QuotedVerdict.of(store.labels.get(old.key[at]).verdict, trace),
                after=QuotedVerdict.of(store.labels.get(new.key[at]).verdict, trace),
            )
            for at, trace in zip(
                places, store.traces.read(design.ratings.keys[places]), strict=True
            )
        ]

    measured = measure_change(design, trusted, name, old, new)
    return replace(measured, fixed=moved(old, new), broken=moved(new, old))
