"""Replies to a lead who tries a draft against the rubric's file: the cost, and then the results."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from tracejury.annotate.labels.rule import CurrentLabels
from tracejury.annotate.review.blindness import Blindness
from tracejury.annotate.review.text_index import name_of
from tracejury.annotate.rubrics.changes import Compared
from tracejury.annotate.rubrics.editor import file_text, parsed
from tracejury.annotate.rubrics.trial import flipped
from tracejury.annotate.rubrics.trial_sample import TrialReviews, effect_of, pick_handful
from tracejury.core.errors import InputError
from tracejury.core.records import Selection, Trace
from tracejury.core.rubric import Rubric, parse_rubric
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.trial import Verdicts, try_rubrics
from tracejury.models.caller import Caller
from tracejury.web import views
from tracejury.web.context import RequestContext, Site
from tracejury.web.messages import JudgeChoice, OnTrace, Since, Try
from tracejury.web.rubric_editor import unsaved
from tracejury.web.runs import Job, Runs
from tracejury.web.views import Json, passages

_EXCERPT = 200


@dataclass
class _Attempt:
    """`rubrics` is the file's and the draft's, or one alone if they are the same or it is new."""

    asked: Try
    rubrics: list[Rubric]
    is_new: bool
    keys: list[int] = field(default_factory=list)
    barred: set[int] = field(default_factory=set)
    job: Job | None = None
    answers: dict[int, list[Verdicts]] = field(default_factory=dict)
    shown: set[int] = field(default_factory=set)
    reviewed: dict[int, dict[str, str]] = field(default_factory=dict)
    score: Json | None = None

    def reviews(self, workspace: Workspace) -> TrialReviews | None:
        if self.is_new:
            return None
        asked, draft = self.asked, self.rubrics[-1]
        return TrialReviews(
            workspace, asked.name, draft, reference=asked.reference, selection=selection_of(asked)
        )


def _last_tries(_: Site) -> dict[tuple[int, str], _Attempt]:
    """By person and rubric."""
    return {}


def selection_of(asked: JudgeChoice) -> Selection:
    return Selection((asked.set,) if asked.set else ())


def _prepared(context: RequestContext, asked: Try) -> _Attempt:
    workspace, name, size = context.workspace, asked.name, asked.size
    saved, draft = parsed(file_text(workspace, name), name), parse_rubric(asked.text, name)
    rubrics = [saved, draft] if saved and saved.content != draft.content else [draft]
    if asked.reference == asked.judge:
        raise InputError("A judge cannot be scored against itself. Choose another reference.")
    attempt, selection = _Attempt(asked, rubrics, is_new=not saved), selection_of(asked)
    barred = Blindness(context.store, [name], context.person).awaiting
    kept = [] if asked.anew else unsaved(context).get(name).handful
    with suppress(InputError):  # they may all be gone, or of another set
        among = replace(selection, keys=tuple(kept))
        fit = pick_handful(workspace, rubrics, len(kept), selection=among, barred=barred)
        attempt.keys = [key for key in kept if key in fit][:size]
    if len(attempt.keys) < size:
        reviews = attempt.reviews(workspace)
        attempt.keys = pick_handful(
            workspace,
            rubrics,
            size,
            selection=selection,
            barred=barred,
            reviewed=reviews.reviewed if reviews else (),
            kept=attempt.keys,
        )
    attempt.barred = barred
    return attempt


def plan(context: RequestContext, asked: Try) -> Json:
    """What a try would cost. It keeps the person's settings too."""
    settings = asked.model_dump(include={"judge", "size", "set", "reference"})
    unsaved(context).update(asked.name, **settings)

    def count(judge: Judge) -> Json:
        attempt, caller = (
            _prepared(context, asked),
            Caller(judge.model, context.store, dry_run=True),
        )
        dry = try_rubrics(judge, caller, attempt.rubrics, attempt.keys)
        asks = {"calls": dry.calls, "cost": dry.cost}
        return {"traces": len(attempt.keys), "awaiting": len(attempt.barred), **asks}

    return context.site.kept(Runs).estimate(context.workspace, asked.judge, count)


def start(context: RequestContext, asked: Try) -> Json:
    attempt = _prepared(context, asked)

    def arrived(trace: Trace, sides: list[Verdicts]) -> None:
        attempt.answers[trace.key] = sides

    def work(workspace: Workspace, job: Job) -> str:
        reviews = attempt.reviews(workspace)  # a wrong reference is found before anything is paid
        attempt.reviewed = {key: reviews.labels_on(key) for key in attempt.keys} if reviews else {}
        caller = Caller(job.model, workspace.store, max_cost=job.max_cost)
        try_rubrics(job.judge, caller, attempt.rubrics, attempt.keys, arrived=arrived)
        job.paused = caller.paused
        if reviews and not caller.paused:
            attempt.score = _score(attempt, reviews)
        return ""

    title = f"Trying {asked.name} with {asked.judge}"
    attempt.job = context.site.kept(Runs).start(context, asked.judge, "try", title, work)
    context.site.kept(_last_tries)[context.person.key, asked.name] = attempt
    earlier = [] if asked.anew else unsaved(context).get(asked.name).handful
    unsaved(context).update(asked.name, handful=list(dict.fromkeys([*attempt.keys, *earlier])))
    return {"run": attempt.job.view()}


def _score(attempt: _Attempt, reviews: TrialReviews) -> Json:
    tried = set(attempt.keys)
    scores = reviews.score(attempt.asked.judge, attempt.answers, with_kappa=False)
    return {
        "reference": str(reviews.trusted),
        "questions": [change_of(each) for each in scores],
        "notes": reviews.notes(tried),
        "stale": reviews.stale,
        "untried": len(reviews.reviewed - tried - attempt.barred)
        if tried - reviews.reviewed
        else 0,
    }


def change_of(found: Compared) -> Json:
    _, measure, percent = found.measures()[0]
    return {
        "question": found.question,
        "n": found.n,
        "unknown": found.unsure + found.failed,
        "fixed": len(found.fixed),
        "broken": len(found.broken),
        "verdict": found.verdict,
        "measure": "Points off" if found.distance else "Accuracy",
        "reason": measure.change.reason,
        **{name: each.text(percent=percent) for name, each in vars(measure).items()},
    }


def results(context: RequestContext, since: Since) -> Json:
    """Of this person's last try, as far as it has come. None if the page has them already."""
    attempt = context.site.kept(_last_tries).get((context.person.key, since.name))
    if not (attempt and attempt.job):
        return {"tried": None}
    ended, answers = attempt.job.ended, attempt.answers.copy()
    if (stamp := f"{attempt.job.started} {len(answers)} {ended}") == since.stamp:
        return {"tried": None}
    if fresh := answers.keys() - attempt.shown:
        blindness = Blindness(context.store, [since.name], context.person)
        fresh = context.store.traces.in_split(fresh - blindness.awaiting, "train", "dev")
        blindness.lose(fresh)
        attempt.shown |= fresh
    present = context.store.traces.in_split(attempt.shown, "train", "dev")
    traces = context.store.traces.read(
        key for key in attempt.keys if key in present & answers.keys()
    )
    own = _own_labels(context, attempt, present)
    tried = {
        "stamp": stamp,
        "text": attempt.asked.text,
        "judge": attempt.asked.judge,
        "reference": attempt.asked.reference,
        "compared": len(attempt.rubrics) > 1,
        "questions": list(attempt.rubrics[-1].questions),
        "total": len(attempt.keys),
        "ended": ended,
        "rows": [_row(attempt, trace, answers[trace.key], own[trace.key]) for trace in traces],
        "score": attempt.score,
    }
    return {"tried": tried}


def _own_labels(
    context: RequestContext, attempt: _Attempt, keys: set[int]
) -> dict[int, dict[str, str]]:
    """This person's latest, however they were given, on questions that keep their labels."""
    first, last = attempt.rubrics[0], attempt.rubrics[-1]
    same = {
        name
        for name, old in first.questions.items()
        if name in last.questions and old.labels.keys() == last.questions[name].labels.keys()
    }
    current = CurrentLabels(context.store, context.store.rubrics.preview(first))
    return {
        key: {
            x.question: x.verdict.label
            for x in labels
            if x.rater == context.person.key and x.verdict.label and x.question in same
        }
        for key, labels in current.on(list(keys)).items()
    }


def _row(attempt: _Attempt, trace: Trace, sides: list[Verdicts], own: dict[str, str]) -> Json:
    flips, reviewed = flipped(attempt.rubrics, sides), attempt.reviewed.get(trace.key, {})
    return {
        "trace": trace.key,
        "name": name_of(trace),
        "excerpt": (trace.prompt.strip() or trace.answer.strip() or trace.reasoning)[:_EXCERPT],
        "answers": [
            {
                "question": name,
                "sides": [views.verdict(trace, x[name]) if name in x else None for x in sides],
                "flipped": name in flips,
                "reviewed": (right := reviewed.get(name) or own.get(name)),
                "own": name in own and name not in reviewed,
                "effect": right and effect_of(attempt.rubrics[-1], name, sides, right),
            }
            for name in attempt.rubrics[-1].questions
            if name in sides[-1] or name in flips or not sides[-1]
        ],
    }


def text(context: RequestContext, about: OnTrace) -> Json:
    """A tried trace's steps."""
    attempt = context.site.kept(_last_tries).get((context.person.key, about.name))
    if not (attempt and about.trace in attempt.shown):
        raise InputError("This trace was not in your last try.")
    trace = context.store.traces.get(about.trace)
    return {"passages": passages(attempt.rubrics[-1], trace, whole=True)}
