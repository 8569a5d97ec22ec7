"""The Overview's figures, from `agreement` and `rates`, and the traces behind their tables."""

from dataclasses import asdict

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.confusion import Cells, cells_of
from tracejury.annotate.measure.rates import Rate
from tracejury.core.errors import InputError
from tracejury.web.messages import Cell, Figures
from tracejury.web.views import Json
from tracejury.web.visit import Visit


def figures(visit: Visit, wanted: Figures) -> Json:
    """Figures name no trace, so they are no look at the test groups.

    But whoever watches them change with each answer learns what the judges said there. So they are
    held back from a lead who has blind answers to give, unless that lead makes theirs final.
    """
    viewer = visit.viewer
    if viewer.queued and not wanted.insist:
        return {"withheld": True}
    if viewer.queued:
        viewer.close_answers()
    if not visit.version.key:
        return {"problem": f"Nothing has been judged under {visit.version} yet."}
    try:
        return visit.site.latest(
            figures, _state(visit, wanted.reference), lambda: _measured(visit, wanted.reference)
        )
    except InputError as error:
        return {"problem": str(error)}


def _state(visit: Visit, reference: str | None) -> tuple[object, ...]:
    default = visit.workspace.config().reference
    return visit.store.changes.stamp(), visit.version.key, reference, default


def _analysis(visit: Visit, reference: str | None) -> Analysis:
    return Analysis(visit.workspace, str(visit.version), reference=reference)


def _measured(visit: Visit, reference: str | None) -> Json:
    analysis = _analysis(visit, reference)
    table = analysis.rates()
    cells = visit.site.latest(
        _tables, _state(visit, reference), lambda: cells_of(analysis, final=True)
    )
    return {
        "reference": table.reference,
        "rater": analysis.reference.rater and str(analysis.reference.rater),
        "model_labelled": table.model_labelled,
        "positive": {name: each.positive for name, each in visit.version.rubric.questions.items()},
        "answers": list(map(asdict, table.answers)),
        "rates": list(map(_row, table.rates)),
        "worth": [asdict(each) for each in analysis.worth()],
        "tables": [
            {
                "question": each.question,
                "judge": each.judge,
                "labels": each.labels,
                "counts": [list(map(len, row)) for row in each.traces],
            }
            for each in cells
        ],
        "notes": [note.finding for note in table.notes],
        "next": asdict(table.next_step),
    }


def _row(rate: Rate) -> Json:
    """On the page, each label of a pick-all is a question."""
    member = {"question": f"{rate.question}.{rate.label}", "label": None}
    return asdict(rate) | (member if rate.kind == "pick-all" else {})


def _tables(visit: Visit, reference: str | None) -> list[Cells]:
    def read() -> list[Cells]:
        return cells_of(_analysis(visit, reference), final=True)

    return visit.site.latest(_tables, _state(visit, reference), read) if visit.version.key else []


def traces_in(visit: Visit, cell: Cell) -> list[int]:
    """With those of the test groups. A cell that does not exist is empty, since whether it does
    would tell of hidden labels."""
    for table in _tables(visit, cell.reference):
        same = (table.question, table.judge) == (cell.question, cell.judge)
        if same and {cell.said, cell.truth} <= set(table.labels):
            return table.traces[table.labels.index(cell.said)][table.labels.index(cell.truth)]
    return []
