"""Replies for a lead's Overview: what the workspace holds, its figures and the next step."""

from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.confusion import Cells, cells_of
from tracejury.annotate.measure.rates import Rate
from tracejury.annotate.review.queue import ReviewQueue
from tracejury.annotate.review.session import ReviewSession
from tracejury.annotate.review.viewer import ForbiddenError
from tracejury.api.exports import export_gold, export_labels
from tracejury.api.review import sample_for_review
from tracejury.api.server import review_invite, review_links, review_revoke, set_answers
from tracejury.api.status import next_step
from tracejury.core.errors import InputError
from tracejury.core.records import Selection
from tracejury.core.status import NextStep, Status, review_step, status_of
from tracejury.formats.cells import caseless
from tracejury.web.context import RequestContext
from tracejury.web.messages import ConfusionCell, Draw, Export, Figures, Invitation, Message
from tracejury.web.views import Json


def figures(context: RequestContext, wanted: Figures) -> Json:
    """Figures name no trace, so they are no look at the test groups.

    But whoever watches them change with each answer learns what the judges said there. So they are
    held back from a lead who has blind answers to give, unless that lead makes theirs final.
    """
    viewer = context.viewer
    if viewer.queued and not wanted.insist:
        return {"withheld": True}
    if viewer.queued:
        viewer.close_answers()
    if not context.version.key:
        return {"problem": f"Nothing has been judged under {context.version} yet."}
    try:
        return context.site.latest(
            figures, _state(context, wanted.reference), lambda: _measured(context, wanted.reference)
        )
    except InputError as error:
        return {"problem": str(error)}


def _state(context: RequestContext, reference: str | None) -> tuple[object, ...]:
    default = context.workspace.config_outline().reference
    return context.store.changes.stamp(), context.version.key, reference, default


def _analysis(context: RequestContext, reference: str | None) -> Analysis:
    return Analysis(context.workspace, str(context.version), reference=reference)


def _measured(context: RequestContext, reference: str | None) -> Json:
    analysis = _analysis(context, reference)
    table = analysis.rates()
    cells = context.site.latest(
        _tables, _state(context, reference), lambda: cells_of(analysis, final=True)
    )
    return {
        "reference": table.reference,
        "rater": analysis.reference.rater and str(analysis.reference.rater),
        "model_labelled": table.model_labelled,
        "positive": {
            name: each.positive for name, each in context.version.rubric.questions.items()
        },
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


def _tables(context: RequestContext, reference: str | None) -> list[Cells]:
    def read() -> list[Cells]:
        return cells_of(_analysis(context, reference), final=True)

    return (
        context.site.latest(_tables, _state(context, reference), read)
        if context.version.key
        else []
    )


def traces_in(context: RequestContext, cell: ConfusionCell) -> list[int]:
    """With those of the test groups. A cell that does not exist is empty, since whether it does
    would tell of hidden labels."""
    for table in _tables(context, cell.reference):
        same = (table.question, table.judge) == (cell.question, cell.judge)
        if same and {cell.said, cell.truth} <= set(table.labels):
            return table.traces[table.labels.index(cell.said)][table.labels.index(cell.truth)]
    return []


def overview(context: RequestContext, _: Message) -> Json:
    """Counts alone, which say nothing of any label."""
    status, viewer = status_of(context.workspace), context.viewer
    batches = [_progress(context, turns) for turns in viewer.batches.values()]
    raters = [each for each in status.raters if each["rubric"] == str(context.version)]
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
        "spent": status.spent,
        "looks": context.store.tuning.looks(viewer.rubric.name),
        "batches": batches,
        "people": [vars(each) for each in review_links(context.workspace).links],
        "next": asdict(_next_step(context, status)),
    }


def _progress(context: RequestContext, turns: ReviewQueue) -> Json:
    session = ReviewSession(context.store, turns.batch, context.person)
    return turns.progress() | {
        "batch": turns.batch.name,
        "rubric": str(session.version),
        "measures": turns.batch.measures,
        "answers": context.store.reviews.overlap(turns.batch),
        "by": {str(session.current.raters[who]): n for who, n in turns.answers_by().items()},
        # While answers are still coming, this count would say how each new one compares.
        "disputes": None if context.viewer.queued else session.count_disputes(),
    }


def _next_step(context: RequestContext, counts: Status) -> NextStep:
    """While a lead has blind answers to give, any other step could tell of the labels."""
    viewer = context.viewer
    batches = [turns.batch for turns in viewer.batches.values()]
    if viewer.queued and (step := review_step(context.store, batches)):
        return step
    return next_step(
        context.workspace, counts, str(context.version) if context.version.key else context.rubric
    )


def draw(context: RequestContext, wanted: Draw) -> Json:
    selection = Selection(sets=(wanted.set,) if wanted.set else ())
    sample = sample_for_review(
        context.workspace,
        context.rubric,
        wanted.size,
        selection=selection,
        adaptive=wanted.adaptive,
    )
    return offer(context, sample.batch, wanted.answers)


def requeue(context: RequestContext, _: Message) -> Json:
    """Queues the answers that an edit of the rubric has outdated."""
    sample = sample_for_review(context.workspace, context.rubric, None, stale=True)
    return offer(context, sample.batch)


def offer(context: RequestContext, name: str, answers: float | None = None) -> Json:
    """Annotators' links open the new batch from now on."""
    batch = context.store.batches.named(name)
    if answers:
        set_answers(context.workspace, batch, answers)
    if context.site.offered and batch not in context.site.offered:
        context.site.offered.append(batch)
    return {"batch": batch.name, "size": batch.size}


def invite(context: RequestContext, wanted: Invitation) -> Json:
    if caseless(wanted.name.strip()) == caseless(context.person.name):
        raise InputError("That is you, and a new link would end the one that you are using.")
    link = review_invite(context.workspace, wanted.name, lead=wanted.lead, read_all=wanted.read_all)
    return vars(link)


def revoke(context: RequestContext, wanted: Invitation) -> Json:
    if caseless(wanted.name.strip()) == caseless(context.person.name):
        raise InputError("That is the link that you are using.")
    return asdict(review_revoke(context.workspace, wanted.name))


def export(context: RequestContext, wanted: Export) -> Json:
    if context.viewer.queued:
        raise ForbiddenError(
            "The file would hold the labels of traces that await your blind answer. Finish the "
            f"review first, or run `tracejury export {wanted.what}`."
        )
    name = f"{str(context.version).replace('@', '-v')}-{wanted.what}.{wanted.format}"
    write = export_gold if wanted.what == "gold" else export_labels
    with TemporaryDirectory() as folder:
        write(context.workspace, context.rubric, Path(folder, name))
        return {"name": name, "content": Path(folder, name).read_bytes().decode()}
