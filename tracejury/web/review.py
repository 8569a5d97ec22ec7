"""Replies to a person who answers, checks spans, adjudicates or labels a chosen trace."""

from dataclasses import asdict

from tracejury.annotate.review import adjudication, submissions
from tracejury.annotate.review.layout import askable
from tracejury.annotate.review.session import Desk
from tracejury.annotate.review.trace_search import opening_of
from tracejury.core.errors import InputError
from tracejury.core.records import Trace
from tracejury.core.store.reviews import Draft, Form
from tracejury.web import views
from tracejury.web.browse import PAGE
from tracejury.web.context import Visit
from tracejury.web.messages import About, After, AnswerMessage, Before, DraftMessage, Message, Skip
from tracejury.web.views import Json, passages


def open_form(visit: Visit, about: About) -> Json:
    """A record like those of a batch, with nobody else's answers."""
    viewer = visit.viewer
    trace, own = submissions.undrawn(viewer, about.trace), submissions.given(viewer, about.trace)
    return {
        "trace": trace.key,
        "task": "answer",
        "passages": passages(viewer.rubric, trace),
        "flags": views.flags(viewer, trace, own=True),
        "asked": askable(viewer.rubric, trace),
        "stage": viewer.stage(trace.key),
        "saved": bool(submissions.verdicts_of(own)),
        "basis": submissions.basis_of(own),
        **views.choices(viewer, trace, own),
    }


def save_own_label(visit: Visit, answer: AnswerMessage) -> Json:
    return asdict(submissions.save_own_label(visit.viewer, answer_of(answer)))


def keep_draft(desk: Desk, sent: DraftMessage) -> Json:
    desk.require_drawn(sent.trace)
    if sent.content is None:
        desk.drafts.drop(sent.trace, sent.form)
    else:
        desk.drafts.keep(sent.trace, sent.form, Draft(sent.basis, sent.content))
    return {}


def before(desk: Desk, place: Before) -> Json:
    """The trace that the person saved before this one; the last, if this one is not saved."""
    keys = [trace for trace, form in _saved(desk) if form == place.form]
    earlier = keys[: keys.index(place.trace)] if place.trace in keys else keys
    return {"trace": earlier[-1] if earlier else None}


def mine(desk: Desk, wanted: Skip) -> Json:
    """Unsaved changes first, and then the newest."""
    unsaved = adjudication.unsaved(desk)
    every = list(dict.fromkeys(reversed([*_saved(desk), *unsaved])))
    flags = desk.store.flags.all(desk.batch.rubric)
    flagged = {flag.trace for flag in flags if flag.rater == desk.person.key}
    rows = []
    for key, form in every[wanted.skip : wanted.skip + PAGE]:
        own = (adjudication.own_rulings if form == "decide" else submissions.own_answers)(desk, key)
        rows.append(
            {
                "trace": key,
                "form": form,
                "excerpt": opening_of(desk, desk.trace(key)),
                "labels": [(name, v.label) for name, v in submissions.verdicts_of(own).items()],
                "stage": desk.ruling_stage(key) if form == "decide" else desk.stage(key),
                "unsaved": (key, form) in unsaved,
                "flagged": key in flagged,
            }
        )
    return {"rows": rows, "count": len(every), "progress": views.progress(desk)}


def _saved(desk: Desk) -> list[tuple[int, Form]]:
    saved = desk.store.reviews.saved_by(desk.batch, desk.person.key)
    return [(trace, "decide" if ruling else "answer") for trace, ruling in saved]


def next_record(desk: Desk, _: Message) -> Json:
    key, waiting = desk.next_trace()
    return {
        "record": key and _record(desk, desk.drawn(key)),
        "progress": views.progress(desk) | {"waiting": waiting},
    }


def open_record(desk: Desk, about: About) -> Json:
    """For going back to an answer, or for answering a trace that was found by browsing."""
    return {"record": _record(desk, desk.drawn(about.trace)), "progress": views.progress(desk)}


def _any_record(desk: Desk, trace: Trace, form: Form) -> Json:
    draft = desk.drafts.get(trace.key, form)
    return {
        "trace": trace.key,
        "passages": passages(desk.rubric, trace),
        "draft": draft and draft._asdict(),
        "flags": views.flags(desk, trace, own=form == "answer"),
        "judges_seen": desk.saw_judges(trace.key),
    }


def _record(desk: Desk, trace: Trace) -> Json:
    own = submissions.own_answers(desk, trace.key)
    proposals = desk.store.reviews.proposals(desk.batch, trace.key)
    record = _any_record(desk, trace, "answer") | {
        "task": "check" if proposals else "answer",
        "asked": submissions.asked(desk, trace),
        "stage": desk.stage(trace.key),
        "saved": bool(own),
        "basis": submissions.basis_of(own),
        "decided": desk.person.lead and bool(adjudication.own_rulings(desk, trace.key)),
        **views.choices(desk, trace, own),
    }
    if proposals and not own:
        desk.proposed(trace.key)
        record["choices"] = {
            each.question: {"proposed": each.spans} | ({} if each.tied else {"label": each.label})
            for each in proposals
        }
    return record


def save(desk: Desk, answer: AnswerMessage) -> Json:
    return asdict(submissions.save(desk, answer_of(answer)))


def judges(desk: Desk, about: About) -> Json:
    """The record again, beside the judges. A lead who has yet to decide it gets the dispute."""
    trace = desk.drawn(about.trace)
    desk.require_own_answer(trace.key)
    if trace.key not in desk.queued and desk.must_decide(trace.key):
        return _dispute(desk, trace)
    desk.reveal(trace.key, insist=True)
    labels = [label for _, label in desk.current.judges(trace.key)]
    shown = {"opinions": views.opinions(desk, trace, labels), "stage": "assisted"}
    return {"record": _record(desk, trace) | shown, "progress": views.progress(desk)}


def next_dispute(desk: Desk, place: After) -> Json:
    if place.after in desk.disputes:
        desk.drafts.put_off(place.after)
    if (key := desk.next_dispute()) is None:
        return {"record": None, "disputes": 0, "progress": views.progress(desk)}
    return _dispute(desk, desk.drawn(key))


def open_dispute(desk: Desk, about: About) -> Json:
    """For going back to a decision."""
    return _dispute(desk, desk.drawn(about.trace))


def _dispute(desk: Desk, trace: Trace) -> Json:
    labels, now = desk.dispute(trace.key), adjudication.agenda(desk, trace)
    if not (now.disputed or now.rulings):
        raise InputError("There is nothing to decide on this trace.")
    own = now.made_by(desk.person.key)
    form = views.choices(desk, trace, own)
    record = _any_record(desk, trace, "decide") | {
        "task": "decide",
        "asked": now.asked,
        "stage": desk.ruling_stage(trace.key),
        "saved": not now.disputed,
        "basis": now.basis,
        "choices": {name: {"label": x} for name, x in now.settled.items()} | form["choices"],
        "comment": form["comment"],
        "disputed": now.disputed or list(submissions.verdicts_of(now.rulings)),
        "put_off": bool(now.disputed) and trace.key in desk.drafts.times_put_off(),
        "opinions": views.opinions(desk, trace, [x for x in labels if x not in own]),
    }
    return {"record": record, "disputes": len(desk.disputes), "progress": views.progress(desk)}


def decide(desk: Desk, answer: AnswerMessage) -> Json:
    return asdict(adjudication.decide(desk, answer_of(answer)))


def answer_of(sent: AnswerMessage) -> submissions.Answer:
    choices = {name: submissions.Choice(c.label, c.spans) for name, c in sent.choices.items()}
    return submissions.Answer(sent.trace, choices, sent.comment, sent.seconds, sent.basis)
