"""`agreement`: how far each pair of raters agree, and each judge with the reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from tracejury.annotate.design import Basis, Design
from tracejury.annotate.pairs import crosstab
from tracejury.annotate.ratings import Column, Ratings
from tracejury.annotate.reference import Reference
from tracejury.annotate.scores import Scores, score_quality
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.stats import agreement as metrics
from tracejury.stats.estimate import Estimate, Scope

_ONE_LABEL = "both raters gave one and the same label throughout"


@dataclass(frozen=True, kw_only=True)
class Pair:
    """`precision`, `recall` and `prevalence` are of the positive labels, taking `b` as right."""

    question: str
    a: str
    b: str
    n: int
    unsure: int
    failed: int
    basis: Basis
    population: int
    agreement: Estimate
    kappa: Estimate
    ordinal_kappa: Estimate
    ac1: Estimate
    binary_agreement: Estimate
    binary_kappa: Estimate
    binary_ac1: Estimate
    precision: Estimate
    recall: Estimate
    prevalence: Estimate
    scores: Scores | None
    """How good `a`'s probabilities are, if it gives any."""
    labels: list[str]
    confusion: list[list[float]]
    """Estimated counts in the population: a row for each label of `a`."""


@dataclass(frozen=True, kw_only=True)
class Agreement:
    rubric: str
    reference: str
    model_labelled: bool
    pairs: list[Pair]
    stale: int
    notes: list[str]


def measure_agreement(
    workspace: Workspace,
    rubric: str,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    scope: Scope = "traces",
) -> Agreement:
    ratings = Ratings(workspace, rubric, selection)
    ratings.require_labels()
    trusted, design = Reference.named(ratings, reference), Design(ratings, ratings.examples)
    pairs = [
        pair
        for name in ratings.questions
        for full, binary in _pairings(ratings, trusted, name)
        if (pair := measure_pair(design, name, full, binary, scope))
    ]
    ratings.record_version()
    return Agreement(
        rubric=str(ratings.version),
        reference=str(trusted),
        model_labelled=trusted.model_labelled,
        pairs=pairs,
        stale=ratings.stale.total(),
        notes=list(_notes(ratings, trusted, pairs)),
    )


Two = tuple[Column, Column]


def _pairings(ratings: Ratings, trusted: Reference, name: str) -> Iterator[tuple[Two, Two]]:
    """Each pair on the full scale and on the binary one."""
    question, raters = ratings.questions[name], ratings.raters(name)
    full, binary = trusted.column(name), trusted.column(name, binary=True)
    if full and binary:
        for rater in raters:
            if not trusted.includes(rater):
                yield (rater, full), (rater.binary(question), binary)
    # A judge asked several times meets its own later samples: `gpt` and `gpt#2`.
    again = [
        (first, replace(later, name=f"{later.name}#{later.sample + 1}"))
        for first in raters
        for later in ratings.columns(name)
        if later.rater == first.rater and later.stage == "blind" and later.sample
    ]
    for a, b in (*combinations(raters, 2), *again):
        yield (a, b), (a.binary(question), b.binary(question))


def measure_pair(design: Design, name: str, full: Two, binary: Two, scope: Scope) -> Pair | None:
    labels = list(design.ratings.questions[name].labels)
    table = crosstab(design, name, *full, labels=len(labels), scope=scope)
    sides = crosstab(design, name, *binary, labels=2, scope=scope)
    if table is None or sides is None:
        return None
    a, b = full
    return Pair(
        question=name,
        a=a.name,
        b=b.name,
        n=table.n,
        unsure=table.unsure,
        failed=table.failed,
        basis=table.frame.basis,
        population=int(table.frame.population.sum()),
        agreement=table.measure(metrics.percent_agreement, if_nan=""),
        kappa=table.measure(metrics.cohen_kappa, if_nan=_ONE_LABEL),
        ordinal_kappa=table.measure(partial(metrics.cohen_kappa, ordinal=True), if_nan=_ONE_LABEL),
        ac1=table.measure(metrics.gwet_ac1, if_nan=""),
        binary_agreement=sides.measure(metrics.percent_agreement, if_nan=""),
        binary_kappa=sides.measure(metrics.cohen_kappa, if_nan=_ONE_LABEL),
        binary_ac1=sides.measure(metrics.gwet_ac1, if_nan=""),
        precision=sides.measure(metrics.precision, if_nan=f"{a.name} gave no positive label"),
        recall=sides.measure(metrics.recall, if_nan=f"{b.name} gave no positive label"),
        prevalence=sides.measure(metrics.prevalence, if_nan=""),
        scores=score_quality(sides, *binary, design.ratings.group),
        labels=labels,
        confusion=np.round(table.point, 3).tolist(),
    )


def _notes(ratings: Ratings, trusted: Reference, pairs: list[Pair]) -> Iterator[str]:
    if not any(pair.b == "reference" for pair in pairs):
        yield (
            "No judge is measured against a reference yet: have people answer a `review sample`, "
            "or name a rater with --reference."
        )
    if trusted.model_labelled:
        yield f"The reference is model-labelled: {trusted.rater} is a model, not a person."
    if any(pair.basis == "unweighted" for pair in pairs):
        yield (
            "Unweighted figures rest on part of a set that no review batch drew. They hold for the "
            "whole set only if that part is a random one."
        )
    if any(pair.unsure or pair.failed for pair in pairs):
        yield 'Failures, ties and "can\'t tell" are not in n; intervals allow for any label there.'
    if examples := int(ratings.examples.sum()):
        yield f"{examples} traces are the rubric's examples, and count in no figure."
    yield from trusted.notes()
    yield from ratings.notes()
