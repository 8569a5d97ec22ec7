"""`rubric compare --try`: the labels that flip on a handful of traces. It needs no review, and
stores no version, rater or label."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tracejury.annotate.labels.subsets import with_labels
from tracejury.annotate.review.blindness import Blindness
from tracejury.annotate.rubrics.changes import QuotedVerdict
from tracejury.annotate.rubrics.comparison import Comparison
from tracejury.annotate.rubrics.trial_sample import TrialReviews, pick_handful
from tracejury.core.errors import InputError
from tracejury.core.records import Selection, Trace
from tracejury.core.rubric import Rubric
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.judge.trial import Verdicts, try_rubrics
from tracejury.models.caller import Caller
from tracejury.models.costs import Bill


@dataclass(frozen=True, kw_only=True)
class Flip:
    """A label is null where the question no longer applies, or did not before."""

    set: str
    trace: str
    question: str
    judge: str
    before: str | None
    after: str | None
    why_before: QuotedVerdict | None
    why_after: QuotedVerdict | None


@dataclass(frozen=True, kw_only=True)
class Tried(Comparison):
    """`comparisons` are of the tried traces that are reviewed, if any."""

    tried: int
    """The traces that every judge answered under both rubrics."""
    flips: list[Flip]


def flipped(rubrics: Sequence[Rubric], sides: Sequence[Verdicts]) -> list[str]:
    """The questions of both rubrics whose label differs. A failure is no flip."""

    def is_known(name: str, rubric: Rubric, verdicts: Verdicts) -> bool:
        if name in verdicts:
            return not verdicts[name].failed
        conditions = rubric.questions[name].conditions
        return any(
            is_known(other, rubric, verdicts) and _label(verdicts, other) not in wanted
            for other, wanted in conditions.items()
        )

    return [
        name
        for name in rubrics[-1].questions
        if name in rubrics[0].questions
        and all(is_known(name, *each) for each in zip(rubrics, sides, strict=True))
        and _label(sides[0], name) != _label(sides[-1], name)
    ]


def _label(verdicts: Verdicts, name: str) -> str | None:
    return verdicts[name].label if name in verdicts else None


def try_versions(
    workspace: Workspace,
    a: str,
    b: str,
    judges: Sequence[Judge],
    size: int,
    *,
    reference: str | None,
    selection: Selection,
    questions: Sequence[str],
    max_cost: float | None,
    name: str | None,
) -> Tried:
    store, bill = workspace.store, Bill(max_cost)
    old, new = (workspace.rubric(each, record=False) for each in (a, b))
    rubrics, selection = [old.rubric, new.rubric], with_labels(workspace, selection, a)
    if old.rubric.content == new.rubric.content:
        raise InputError(f"{a} and {b} are both {new}; edit the rubric first")
    if not judges or reference in [judge.model.name for judge in judges]:
        raise InputError("name a judge, and one that is not the reference")
    for judge in judges:
        bill.check(judge.model)
    blindness = Blindness.named(store, [each.name for each in rubrics], name)
    reviews = TrialReviews(workspace, a, new.rubric, reference=reference, selection=selection)
    barred, reviewed = blindness.awaiting, reviews.reviewed
    keys = pick_handful(
        workspace, rubrics, size, selection=selection, barred=barred, reviewed=reviewed
    )

    def keep(answers: dict[int, list[Verdicts]], trace: Trace, sides: list[Verdicts]) -> None:
        answers[trace.key] = sides

    flips, compared, done, shown = list[Flip](), [], set(keys), set[int]()
    for judge in judges:
        caller, answers = (
            Caller(judge.model, store, max_cost=bill.left),
            dict[int, list[Verdicts]](),
        )
        asked = new.rubric.expanded(questions)
        spent = try_rubrics(
            judge, caller, rubrics, keys, questions=asked, arrived=partial(keep, answers)
        )
        failed = sum(v.failed for sides in answers.values() for x in sides for v in x.values())
        bill.add(spent.calls, spent.cost, failed=failed, paused=caller.paused)
        done &= answers.keys()
        for trace in store.traces.read(sorted(answers)):
            for flip in _flips(judge, rubrics, trace, answers[trace.key]):
                flips.append(flip)
                shown.add(trace.key)
        compared += reviews.score(judge.model.name, answers)
    blindness.lose(shown)
    notes = reviews.notes(keys) + [
        f"{each} is not in both rubrics, so it has no flips."
        for each in sorted(old.rubric.questions.keys() ^ new.rubric.questions.keys())
    ]
    if barred:
        notes.append(
            f"Traces that await a blind answer from {blindness.person.name} were not tried."
        )
    return Tried(
        a=str(old),
        b=str(new),
        reference=str(reviews.trusted),
        model_labelled=reviews.trusted.model_labelled,
        splits=["train", "dev"],
        looks=max(store.tuning.looks(each.name) for each in rubrics),
        comparisons=[] if bill.paused else compared,
        bill=bill,
        notes=notes,
        tried=len(done),
        flips=flips,
    )


def _flips(
    judge: Judge, rubrics: Sequence[Rubric], trace: Trace, sides: Sequence[Verdicts]
) -> Iterator[Flip]:
    for name in flipped(rubrics, sides):
        before, after = (QuotedVerdict.of(x[name], trace) if name in x else None for x in sides)
        yield Flip(
            set=trace.set,
            trace=trace.id,
            question=name,
            judge=judge.model.name,
            before=_label(sides[0], name),
            after=_label(sides[1], name),
            why_before=before,
            why_after=after,
        )
