"""The traces behind each cell of a judge's confusion table. Test groups only on request."""

from dataclasses import dataclass

import numpy as np

from tracejury.annotate.design import Design
from tracejury.annotate.ratings import Ratings
from tracejury.annotate.reference import Reference
from tracejury.core.errors import InputError
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class Cells:
    """The traces of the `Pair` with this question whose `a` is the judge and `b` the reference."""

    question: str
    judge: str
    labels: list[str]
    traces: list[list[list[int]]]
    """Trace keys, laid out like `Pair.confusion`: a row for each label of the judge."""
    held_out: int
    """Traces of test groups that are in the pair's `n` and not shown."""


@dataclass(frozen=True, kw_only=True)
class Confusion:
    rubric: str
    tables: list[Cells]
    looks: int
    """How often the test groups have been seen under this rubric, this time included."""


def traces_behind(
    workspace: Workspace,
    rubric: str,
    question: str | None = None,
    judge: str | None = None,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    final: bool = False,
) -> Confusion:
    """For every question and judge, unless one is named. A `final` call counts as one look."""
    ratings = Ratings(workspace, rubric, selection)
    trusted, design = Reference.named(ratings, reference), Design(ratings, ratings.examples)
    wanted = ratings.store.raters.named(judge) if judge else None
    if wanted and wanted.kind != "judge":
        raise InputError(f"{judge} is a person, not a judge")
    tables, seen = [], False
    for name in [question] if question else ratings.questions:
        labels, truth = list(ratings.version.rubric.question(name).labels), trusted.column(name)
        for column in ratings.raters(name):
            if not truth or trusted.includes(column) or not column.is_judge:
                continue
            if wanted not in (None, column.rater):
                continue
            counted = design.frame(name, [column, truth]).observed
            counted = counted & (column.code >= 0) & (truth.code >= 0)
            hidden = counted & ratings.is_test & (not final)
            seen |= bool((counted & ratings.is_test & final).any())
            traces: list[list[list[int]]] = [[[] for _ in labels] for _ in labels]
            for at in np.flatnonzero(counted & ~hidden):
                traces[column.code[at]][truth.code[at]].append(int(ratings.keys[at]))
            tables.append(
                Cells(
                    question=name,
                    judge=column.name,
                    labels=labels,
                    traces=traces,
                    held_out=int(hidden.sum()),
                )
            )
    if seen:
        ratings.store.tuning.add_look(ratings.version.rubric.name, f"errors of {ratings.version}")
    return Confusion(rubric=str(ratings.version), tables=tables, looks=looks(workspace, rubric))


def looks(workspace: Workspace, rubric: str) -> int:
    """How often test groups were scored or their errors shown, under any version of the rubric."""
    return workspace.store.tuning.looks(rubric.partition("@")[0])
