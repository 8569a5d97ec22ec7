"""What the report says of one rubric: agreement, rates, and the traces behind each count."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from tracejury.annotate.labels.jury import Method
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.measure.analysis import Agreement, Analysis, RateTable
from tracejury.annotate.measure.by_value import ValueTable, value_tables
from tracejury.annotate.measure.confusion import Cells, traces_behind
from tracejury.annotate.measure.pairs import Pair
from tracejury.annotate.measure.rates import Difference, Rate
from tracejury.annotate.review.hand_picked import Doubt, review_doubts
from tracejury.annotate.rubrics.comparison import Comparison, past_comparisons, stored_comparison
from tracejury.core.errors import InputError
from tracejury.core.hints import command
from tracejury.core.records import digest
from tracejury.core.rubric import Question
from tracejury.core.status import NextStep
from tracejury.core.workspace import Workspace
from tracejury.reports import result_charts
from tracejury.reports.charts import Chart
from tracejury.reports.excerpts import Excerpt, Excerpts, LabelExample, examples, excerpt_of
from tracejury.reports.methods import Methods, methods
from tracejury.reports.summary import Summary, summary_of

_MOST_PER_CELL = {True: 10, False: 40}  # by whether the cell is an agreement
_MOST_TRACES_READ = 20_000
_FEWEST_FOR_A_JURY = 3
_ALT_TEST_EPSILON = 0.15  # what its authors suggest for skilled annotators
_DOUBTS = 15
_MOST_POINTS = 21  # in a confusion table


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
    """A pick-all has one with its rates, and then one for each label with all else."""

    name: str
    question: Question
    against_reference: list[Pair]
    between_raters: list[Pair]
    rates: list[Rate]
    differences: list[Difference]
    by_value: list[ValueTable]
    """For many values, these take the place of the two above."""
    matrices: list[Matrix]
    kappa_chart: Chart
    calibration_chart: Chart
    rate_chart: Chart
    distribution_chart: Chart
    examples: list[LabelExample]
    doubts: list[tuple[Doubt, Excerpt | None]]


@dataclass(frozen=True)
class RubricSection:
    agreement: Agreement
    rates: RateTable
    questions: list[QuestionSection]
    looks: int
    comparisons: list[tuple[Comparison, Chart]]
    notes: list[str]
    summary: Summary
    steps: list[NextStep]
    methods: Methods

    def place_of(self, question: str) -> int:
        """That of a pick-all's label is the pick-all's, if the label has no section."""
        names = [each.name for each in self.questions]
        return names.index(question if question in names else question.partition(".")[0]) + 1

    def charts(self) -> Iterator[tuple[str, Chart]]:
        rubric = self.agreement.rubric.partition("@")[0]
        for q in self.questions:
            own = (q.rate_chart, q.distribution_chart, q.kappa_chart, q.calibration_chart)
            yield from ((f"{rubric} {q.name}", chart) for chart in own)
        for each, chart in self.comparisons:
            yield f"{each.a} {each.b} {' '.join(each.splits)}", chart


@dataclass(frozen=True, kw_only=True)
class View:
    """What a report measures against, and what it shows."""

    reference: str | None
    by: str | None
    final: bool


def rubric_section(
    workspace: Workspace, analysis: Analysis, view: View, excerpts: Excerpts
) -> RubricSection:
    ratings, trusted = analysis.ratings, analysis.reference
    sizes = [
        sum(not (trusted.includes(c) or c.sampled.any()) for c in ratings.judges(name))
        for name in ratings.questions
    ]
    judges = min(filter(None, sizes), default=0)
    jury: Method | None = "majority" if judges >= _FEWEST_FOR_A_JURY else None
    small = len(ratings) <= _MOST_TRACES_READ
    agreement = analysis.agreement(jury=jury, alt_test=_ALT_TEST_EPSILON, spans=small, pairs=None)
    rates = analysis.rates(by=view.by, jury=jury)
    rubric, selection = str(ratings.version), ratings.selection
    doubts = (
        review_doubts(workspace, rubric, selection=selection, limit=_DOUBTS).doubts if small else []
    )
    confusion = traces_behind(analysis, final=view.final)
    tables = {(table.question, table.judge): table for table in confusion.tables}
    sections = []
    written = ratings.version.rubric.written
    for name in (x for each in written for x in dict.fromkeys([each, *ratings.named([each])])):
        question = ratings.questions.get(name) or written[name]
        pairs = [pair for pair in agreement.pairs if pair.question == name]
        measured = [pair for pair in pairs if pair.b == "reference"]
        others = [pair for pair in pairs if pair.b != "reference" and not pair.repeats]
        mine = [rate for rate in rates.rates if rate.question == name]
        differences = [each for each in rates.differences if each.question == name]
        if not (pairs or mine or any(panel.question == name for panel in agreement.panels)):
            continue
        sections.append(
            QuestionSection(
                name=name,
                question=question,
                against_reference=measured,
                between_raters=others,
                rates=mine,
                differences=differences,
                by_value=value_tables(mine, differences),
                matrices=[
                    _matrix(pair, tables[name, pair.a], ratings, excerpts)
                    for pair in measured
                    if (name, pair.a) in tables
                    and not (question.scale and len(pair.labels) > _MOST_POINTS)
                ],
                kappa_chart=result_charts.kappas(agreement, name),
                calibration_chart=result_charts.calibration(agreement, name),
                rate_chart=result_charts.rates(rates, name, " or ".join(question.positive)),
                distribution_chart=result_charts.distribution(rates, name),
                examples=examples(ratings, excerpts, name) if name in ratings.questions else [],
                doubts=[
                    (doubt, excerpt_of(ratings, excerpts, name, key))
                    for doubt in doubts
                    if doubt.question == name
                    and (key := workspace.store.traces.find(doubt.set, doubt.id))
                ],
            )
        )
    notes: list[str] = list(dict.fromkeys([*agreement.notes, *rates.notes]))
    if not small:
        notes.append(
            f"With over {_MOST_TRACES_READ:,} traces, span agreement and the doubtful labels are "
            f"left to {command('agreement', '--spans')} and {command('review doubts')}."
        )
    comparisons = _comparisons(workspace, analysis, view)
    return RubricSection(
        agreement=agreement,
        rates=rates,
        questions=sections,
        looks=confusion.looks,
        comparisons=[(each, result_charts.accuracy_changes(each)) for each in comparisons],
        notes=notes,
        summary=summary_of(analysis),
        steps=[rates.next_step, *analysis.improvements()],
        methods=methods(analysis),
    )


def _comparisons(workspace: Workspace, analysis: Analysis, view: View) -> list[Comparison]:
    """Those that were run; and else, from stored labels, one with the version judged before."""
    version = analysis.ratings.version
    found = past_comparisons(workspace, version.rubric.name)
    judged = judged_versions(workspace, version.rubric.name)
    earlier = [each for each in judged if int(each.rpartition("@")[2]) < version.number]
    if earlier and all(each.b != str(version) for each in found):
        with suppress(InputError):  # they have no question in common, or no reviews
            stored = stored_comparison(
                workspace,
                earlier[0],
                str(version),
                reference=view.reference,
                selection=analysis.selection,
            )
            found += [stored] if stored.comparisons else []
    return found


def judged_versions(workspace: Workspace, rubric: str) -> list[str]:
    """Newest first, those under which a judge has labelled half as many traces as under any.

    That leaves out drafts, which are scored on a few reviewed traces.
    """
    store, raters = workspace.store, workspace.store.raters.all()
    questions = {str(v): len(v.rubric.questions) for v in store.rubrics.versions(rubric)}
    traces: dict[str, float] = {}
    for tally in reversed(store.labels.tallies()):
        if tally.rubric in questions and raters[tally.rater].kind == "judge":
            labelled = (tally.labels + tally.failed) / questions[tally.rubric]
            traces[tally.rubric] = max(labelled, traces.get(tally.rubric, 0))
    return [version for version, count in traces.items() if 2 * count >= max(traces.values())]


def _matrix(pair: Pair, table: Cells, ratings: Ratings, excerpts: Excerpts) -> Matrix:
    def cell(row: int, column: int) -> Cell:
        keys = table.traces[row][column]
        shown = (
            excerpt_of(ratings, excerpts, pair.question, key)
            for key in keys[: _MOST_PER_CELL[row == column]]
        )
        anchor = f"cell-{digest(str(ratings.version), pair.question, pair.a, row, column)[:10]}"
        return Cell(anchor, len(keys), pair.confusion[row][column], list(filter(None, shown)))

    scale = range(len(table.labels))
    return Matrix(pair, [[cell(row, column) for column in scale] for row in scale], table.held_out)
