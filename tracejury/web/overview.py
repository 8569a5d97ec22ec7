"""Replies for a lead's Overview: what the workspace holds, its figures and the next step."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.confusion import Cells, cells_of
from tracejury.annotate.measure.rates import Rate
from tracejury.annotate.review.queue import Turns
from tracejury.annotate.review.session import Desk
from tracejury.annotate.review.viewer import ForbiddenError
from tracejury.api.exports import export_gold, export_labels
from tracejury.api.review import sample_for_review
from tracejury.api.server import review_invite, review_links, set_answers
from tracejury.api.status import next_step
from tracejury.core.errors import InputError
from tracejury.core.records import Selection
from tracejury.core.status import NextStep, Status, review_step, status_of
from tracejury.formats.cells import caseless
from tracejury.web.context import Visit
from tracejury.web.messages import Cell, Draw, Export, Figures, Invitation, Message
from tracejury.web.views import Json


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
    default = visit.workspace.config_outline().reference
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


def overview(visit: Visit, _: Message) -> Json:
    """Counts alone, which say nothing of any label."""
    status, viewer = status_of(visit.workspace), visit.viewer
    batches = [_progress(visit, turns) for turns in viewer.batches.values()]
    raters = [each for each in status.raters if each["rubric"] == str(visit.version)]
    judged = [each for each in status.raters if each["kind"] == "judge"]
    own = (
        x["rater"] for x in status.raters if str(x["rubric"]).split("@")[0] == viewer.rubric.name
    )
    return {
        "traces": status.traces,
        "sets": status.sets,
        # With follow-up questions, the number of a person's labels tells what they just answered.
        "raters": [each for each in raters if each["kind"] == "judge" or not viewer.queued],
        "references": list(dict.fromkeys(own)),  # an earlier version's labels may still count
        "elsewhere": list(dict.fromkeys(x["rubric"] for x in judged if x not in raters)),
        "spent": sum(float(each["cost"] or 0) for each in status.usage),
        "looks": visit.store.tuning.looks(viewer.rubric.name),
        "batches": batches,
        "people": [vars(each) for each in review_links(visit.workspace).links],
        "next": asdict(_next_step(visit, status)),
    }


def _progress(visit: Visit, turns: Turns) -> Json:
    desk = Desk(visit.store, turns.batch, visit.person)
    return turns.progress() | {
        "batch": turns.batch.name,
        "rubric": str(desk.version),
        "measures": turns.batch.measures,
        "answers": visit.store.reviews.overlap(turns.batch),
        "by": {str(desk.current.raters[who]): n for who, n in turns.answers_by().items()},
        # While answers are still coming, this count would say how each new one compares.
        "disputes": None if visit.viewer.queued else desk.count_disputes(),
    }


def _next_step(visit: Visit, counts: Status) -> NextStep:
    """While a lead has blind answers to give, any other step could tell of the labels."""
    viewer = visit.viewer
    batches = [turns.batch for turns in viewer.batches.values()]
    if viewer.queued and (step := review_step(visit.store, batches)):
        return step
    return next_step(
        visit.workspace, counts, str(visit.version) if visit.version.key else visit.rubric
    )


def draw(visit: Visit, wanted: Draw) -> Json:
    selection = Selection(sets=(wanted.set,) if wanted.set else ())
    sample = sample_for_review(
        visit.workspace, visit.rubric, wanted.size, selection=selection, adaptive=wanted.adaptive
    )
    return _opened(visit, sample.batch, wanted.answers)


def requeue(visit: Visit, _: Message) -> Json:
    """Queues the answers that an edit of the rubric has outdated."""
    sample = sample_for_review(visit.workspace, visit.rubric, None, stale=True)
    return _opened(visit, sample.batch, 1)


def _opened(visit: Visit, name: str, answers: float) -> Json:
    """Annotators' links open the new batch from now on."""
    batch = visit.store.batches.named(name)
    set_answers(visit.workspace, batch, answers)
    if visit.site.offered:
        visit.site.offered.append(batch)
    return {"batch": batch.name, "size": batch.size}


def invite(visit: Visit, wanted: Invitation) -> Json:
    if caseless(wanted.name.strip()) == caseless(visit.person.name):
        raise InputError("That is you, and a new link would end the one that you are using.")
    link = review_invite(visit.workspace, wanted.name, lead=wanted.lead, read_all=wanted.read_all)
    return vars(link)


def export(visit: Visit, wanted: Export) -> Json:
    if visit.viewer.queued:
        raise ForbiddenError(
            "The file would hold the labels of traces that await your blind answer. Finish the "
            f"review first, or run `tracejury export {wanted.what}`."
        )
    name = f"{str(visit.version).replace('@', '-v')}-{wanted.what}.{wanted.format}"
    write = export_gold if wanted.what == "gold" else export_labels
    with TemporaryDirectory() as folder:
        write(visit.workspace, visit.rubric, Path(folder, name))
        return {"name": name, "content": Path(folder, name).read_bytes().decode()}
