"""What the report says of one rubric: agreement, rates, and the traces behind each count."""

from dataclasses import dataclass

import numpy as np
from markupsafe import Markup

from tracejury.annotate.agreement import Agreement, Pair, measure_agreement
from tracejury.annotate.confusion import Cells, traces_behind
from tracejury.annotate.rates import Difference, Rate, RateTable, measure_rates
from tracejury.annotate.ratings import Ratings
from tracejury.core.records import Label, Selection, digest
from tracejury.core.rubric import Question
from tracejury.core.workspace import Workspace
from tracejury.reports import charts
from tracejury.reports.excerpts import Excerpt, Excerpts

_MOST_PER_CELL = {True: 10, False: 40}  # by whether the cell is an agreement
_MOST_ROWS_IN_A_CHART = 40


@dataclass(frozen=True)
class Cell:
    anchor: str
    count: int
    weighted: float
    excerpts: list[Excerpt]


@dataclass(frozen=True)
class Matrix:
    pair: Pair
    cells: list[list[Cell]]
    held_out: int


@dataclass(frozen=True)
class QuestionSection:
    name: str
    question: Question
    against_reference: list[Pair]
    between_raters: list[Pair]
    rates: list[Rate]
    differences: list[Difference]
    matrices: list[Matrix]
    kappa_chart: Markup
    calibration_chart: Markup
    rate_chart: Markup


@dataclass(frozen=True)
class RubricSection:
    agreement: Agreement
    rates: RateTable
    questions: list[QuestionSection]
    looks: int
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class View:
    """Which traces a report covers, and against what."""

    selection: Selection
    reference: str | None
    by: str | None
    final: bool


def rubric_section(
    workspace: Workspace, rubric: str, view: View, excerpts: Excerpts
) -> RubricSection:
    reference, selection = view.reference, view.selection
    agreement = measure_agreement(workspace, rubric, reference=reference, selection=selection)
    rates = measure_rates(workspace, rubric, by=view.by, reference=reference, selection=selection)
    confusion = traces_behind(
        workspace, rubric, reference=reference, selection=selection, final=view.final
    )
    ratings = Ratings(workspace, rubric, selection)
    tables = {(table.question, table.judge): table for table in confusion.tables}
    sections = []
    for name, question in ratings.questions.items():
        pairs = [pair for pair in agreement.pairs if pair.question == name]
        measured = [pair for pair in pairs if pair.b == "reference"]
        # A pair with the one rater who is the reference would say the same thing again.
        repeats = {(p.a, p.n, p.kappa.value) for p in measured}
        others = [
            pair
            for pair in pairs
            if pair.b != "reference"
            and not {(x, pair.n, pair.kappa.value) for x in (pair.a, pair.b)} & repeats
        ]
        mine = [rate for rate in rates.rates if rate.question == name]
        if not (pairs or mine):
            continue
        sections.append(
            QuestionSection(
                name=name,
                question=question,
                against_reference=measured,
                between_raters=others,
                rates=mine,
                differences=[each for each in rates.differences if each.question == name],
                matrices=[
                    _matrix(pair, tables[name, pair.a], ratings, excerpts)
                    for pair in measured
                    if (name, pair.a) in tables
                ],
                kappa_chart=charts.intervals(
                    "kappa, positive against the rest",
                    [
                        (f"{p.a} – {p.b}", p.binary_kappa, p.b == "reference")
                        for p in measured + others
                    ][:_MOST_ROWS_IN_A_CHART],
                    line=0,
                ),
                calibration_chart=charts.calibration(
                    {
                        pair.a: [
                            (b.probability, b.positive, b.share) for b in pair.scores.calibration
                        ]
                        for pair in measured
                        if pair.scores and pair.scores.calibration
                    }
                ),
                rate_chart=_rate_chart(mine, question),
            )
        )
    notes = list(dict.fromkeys([*agreement.notes, *rates.notes]))
    return RubricSection(agreement, rates, sections, confusion.looks, notes)


def _rate_chart(rates: list[Rate], question: Question) -> Markup:
    rows = [
        (f"{r.by} · {r.source}" if r.by is not None else r.source, r.rate, r.source == "corrected")
        for r in sorted(rates, key=lambda rate: rate.by or "")
    ]
    title = f"share of {' or '.join(question.positive)}"
    return charts.intervals(title, rows[:_MOST_ROWS_IN_A_CHART], percent=True, line=0)


def _matrix(pair: Pair, table: Cells, ratings: Ratings, excerpts: Excerpts) -> Matrix:
    def cell(row: int, column: int) -> Cell:
        keys = table.traces[row][column]
        scope = f"{ratings.version.key}-{pair.question}"
        shown = (
            excerpts.add(key, _labels(ratings, pair.question, key), scope)
            for key in keys[: _MOST_PER_CELL[row == column]]
        )
        anchor = f"cell-{scope}-{digest(pair.a)[:6]}-{row}-{column}"
        return Cell(anchor, len(keys), pair.confusion[row][column], list(filter(None, shown)))

    scale = range(len(table.labels))
    return Matrix(pair, [[cell(row, column) for column in scale] for row in scale], table.held_out)


def _labels(ratings: Ratings, name: str, key: int) -> list[Label]:
    place = int(np.searchsorted(ratings.keys, key))
    columns = [
        column for column in ratings.columns(name) if column.key[place] and not column.sample
    ]
    return [ratings.store.labels.get(column.key[place]) for column in columns]
