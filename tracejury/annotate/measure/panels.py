"""Fleiss's kappa and Krippendorff's alpha among all the people, and among all the judges."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tracejury.annotate.labels.columns import MISSING, Column
from tracejury.annotate.labels.crosstab import draws_for, lack
from tracejury.annotate.labels.design import Basis, Design, Frame, follows_review, responses
from tracejury.annotate.labels.ratings import newest_versions
from tracejury.annotate.measure.pairs import NO_ORDER, NO_SIDES
from tracejury.stats.agreement import fleiss_kappa, krippendorff_alpha
from tracejury.stats.codes import combined
from tracejury.stats.estimate import Estimate, Floats, Ints, Scope, estimate, undefined
from tracejury.stats.posterior import UNSEEN, Sample, Tables

_Metric = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True, kw_only=True)
class Panel:
    """`n` counts traces with two labels or more. Failures and "can't tell" are missing labels."""

    question: str
    kind: str
    """`people` or `judges`."""
    raters: list[str]
    n: int
    selected: int
    basis: Basis
    fleiss_kappa: Estimate
    alpha: Estimate
    ordinal_alpha: Estimate
    binary_fleiss_kappa: Estimate
    binary_alpha: Estimate


def overlap(columns: Sequence[Column]) -> Column:
    """Stands in a frame for "two or more of these raters have answered"."""
    twice = np.sum([column.answered for column in columns], axis=0) >= 2
    return replace(
        Column.blank("overlap", len(twice)),
        code=np.where(twice, 0, MISSING).astype(np.int16),
        sampled=twice & np.any([column.sampled for column in columns], axis=0),
        picked=twice & np.any([column.picked for column in columns], axis=0),
    )


def measure_panels(design: Design, name: str, scope: Scope) -> Iterator[Panel]:
    ratings = design.ratings
    question, labels = ratings.questions[name], len(ratings.questions[name].labels)
    people = [responses(ratings, c) for c in design.raters(name) if not c.is_judge]
    judges = [
        responses(ratings, column)
        for column in newest_versions(design.as_given(name))
        if not follows_review(ratings, name, column)
    ]
    for kind, columns in (("people", people), ("judges", judges)):
        if len(columns) < 2:
            continue
        frame = design.frame(name, [overlap(columns)])
        n = int((frame.observed & (np.sum([c.code >= 0 for c in columns], axis=0) >= 2)).sum())
        if not n:
            continue
        full = _measurer(
            frame, columns, labels, ratings.group, scope, on_scale=bool(question.scale)
        )
        fleiss = alpha = undefined(scope, NO_SIDES)
        if question.positive:
            sides = _measurer(frame, [c.binary(question) for c in columns], 2, ratings.group, scope)
            fleiss, alpha = sides(fleiss_kappa), sides(krippendorff_alpha)
        ordinal = undefined(scope, NO_ORDER)
        if question.kind != "category":
            ordinal = full(partial(krippendorff_alpha, ordinal=True))
        yield Panel(
            question=name,
            kind=kind,
            raters=[column.name for column in columns],
            n=n,
            selected=int(design.selected.sum()),
            basis=frame.basis,
            fleiss_kappa=full(fleiss_kappa),
            alpha=full(krippendorff_alpha),
            ordinal_alpha=ordinal,
            binary_fleiss_kappa=fleiss,
            binary_alpha=alpha,
        )


def _measurer(
    frame: Frame,
    columns: Sequence[Column],
    labels: int,
    group: Ints,
    scope: Scope,
    *,
    on_scale: bool = False,
) -> Callable[[_Metric], Estimate]:
    """A trace's outcome is how many raters gave each label."""
    codes = np.stack([column.code[frame.observed] for column in columns])
    counts = np.stack([(codes == label).sum(0) for label in range(labels)], axis=1)
    # The prior: a usual number of raters who all agree, or of whom one gives the next label.
    raters, one = int(np.median(counts.sum(1)[counts.sum(1) >= 2])), np.eye(labels, dtype=np.int64)
    following = one[[*range(1, labels), labels - 2 if on_scale else 0]]
    prior = [raters * one, (raters - 1) * one + following]
    rows = np.vstack([counts, *prior])
    units, outcome = combined(rows.T)
    patterns, seen = rows[units], np.full(len(group), UNSEEN)
    seen[frame.observed] = outcome[: len(counts)]
    sample = Sample(
        seen=seen[frame.population],
        plausible=np.isin(np.arange(len(patterns)), outcome[len(counts) :]),
        cell=frame.cell[frame.population],
        group=group[frame.population],
    )
    drawn, usable = Tables(sample, scope, draws=draws_for(labels)), patterns.sum(1) >= 2
    point, draws = drawn.point[0, 0, usable], drawn.draws[:, 0, 0, usable]

    label_counts = point @ (patterns[usable] / patterns[usable].sum(1, keepdims=True))
    reason = lack(drawn, drawn.omitted[0], [label_counts])

    def measure(metric: _Metric) -> Estimate:
        if reason:
            return undefined(scope, reason)
        value, each = float(metric(point, patterns[usable])), metric(draws, patterns[usable])
        return estimate(value, [each], scope, if_nan="only one label was ever given")

    return measure
