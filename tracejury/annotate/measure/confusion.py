"""The traces behind each cell of a judge's confusion table. Test groups only on request."""

from dataclasses import dataclass

import numpy as np

from tracejury.annotate.measure.analysis import Analysis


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
    tables: list[Cells]
    looks: int
    """How often the test groups have been seen under this rubric, this time included."""


def traces_behind(analysis: Analysis, *, final: bool = False) -> Confusion:
    """For every question and judge. A `final` call counts as one look."""
    ratings, tables = analysis.ratings, cells_of(analysis, final=final)
    shown = [key for table in tables for row in table.traces for keys in row for key in keys]
    tuning, rubric = ratings.store.tuning, ratings.version.rubric.name
    if np.isin(ratings.keys[ratings.is_test], shown).any():
        tuning.add_look(rubric, f"errors of {ratings.version}")
    return Confusion(tables=tables, looks=tuning.looks(rubric))


def cells_of(analysis: Analysis, *, final: bool) -> list[Cells]:
    """Whoever shows `final` ones must note the look."""
    trusted, design, ratings = analysis.reference, analysis.design, analysis.design.ratings
    tables = []
    for name, question in ratings.questions.items():
        labels, truth = list(question.labels), trusted.column(name)
        for column in design.raters(name):
            if not truth or trusted.includes(column) or not column.is_judge:
                continue
            counted = design.frame(name, [column, truth]).observed
            counted = counted & (column.code >= 0) & (truth.code >= 0)
            hidden = counted & ratings.is_test & (not final)
            shown, scale = counted & ~hidden, range(len(labels))
            keys, rows, columns = ratings.keys[shown], column.code[shown], truth.code[shown]
            traces = [[keys[(rows == a) & (columns == b)].tolist() for b in scale] for a in scale]
            tables.append(
                Cells(
                    question=name,
                    judge=column.name,
                    labels=labels,
                    traces=traces,
                    held_out=int(hidden.sum()),
                )
            )
    return tables
