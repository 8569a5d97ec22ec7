"""`review status`: a batch's progress, each annotator's pace and agreement, and what is open."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from tracejury.annotate.labels.crosstab import crosstab
from tracejury.annotate.labels.design import Basis
from tracejury.annotate.labels.disputes import disputes
from tracejury.annotate.labels.gold import GoldSet
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference, consensus
from tracejury.annotate.measure.analysis import Analysis
from tracejury.core.records import WITHDRAWN, Batch, Label, RaterKind, Selection, Trace
from tracejury.core.workspace import Workspace
from tracejury.stats.agreement import percent_agreement
from tracejury.stats.estimate import Estimate


@dataclass(frozen=True, kw_only=True)
class Annotator:
    """Counts are of traces."""

    name: str
    kind: RaterKind
    answered: int
    assisted: int
    """Answered or revised after seeing others' answers."""
    unsure: int
    decided: int
    timed: int
    median_seconds: float | None
    """To the first answer on a trace, over the `timed` ones. Only the page keeps time."""


@dataclass(frozen=True, kw_only=True)
class WithOthers:
    """A person's blind answers against the other people's consensus, in all the rubric's rounds."""

    annotator: str
    question: str
    n: int
    same: int
    """Of the `n` traces with both labels. A batch favours hard ones, so this reads low."""
    basis: Basis
    agreement: Estimate
    """For the whole population, with the sampling weights."""


@dataclass(frozen=True, kw_only=True)
class Tie:
    """No `labels` means that nobody could tell."""

    trace: str
    set: str
    question: str
    labels: list[str]


@dataclass(frozen=True, kw_only=True)
class Flagged:
    trace: str
    set: str
    question: str
    annotator: str
    comment: str


@dataclass(frozen=True, kw_only=True)
class ReviewStatus:
    batch: str
    rubric: str
    purpose: str
    size: int
    answered: int
    answers: float
    """How many people should answer each trace."""
    complete: int
    """Of the answered traces, those that lack no further answer."""
    from_models: int
    """Of the answered traces, those that only a model answered."""
    disputed: int
    """Traces that await a lead: people differ, even if most agree, or could not tell."""
    annotators: list[Annotator]
    agreement: list[WithOthers]
    ties: list[Tie]
    flags: list[Flagged]


def review_status(workspace: Workspace, batch: str | None = None) -> ReviewStatus:
    """A batch's progress, annotators, open ties and flagged cases; by default the latest's."""
    store = workspace.store
    chosen = store.batches.named(batch)
    version, raters = store.rubrics.get(chosen.rubric_version), store.raters.all()
    queue = [member.trace for member in store.batches.queue(chosen)]
    traces = {trace.key: Trace(set=trace.set, id=trace.id) for trace in store.traces.read(queue)}
    selection = Selection(sets=tuple({trace.set for trace in traces.values()}))
    given: dict[int, list[Label]] = defaultdict(list)
    for label in (label for trace in queue for label in store.labels.history(trace)):
        if label.batch == chosen.key and label.verdict.status in ("ok", "unsure"):
            given[label.rater].append(label)
    people = {rater for rater in given if raters[rater].kind == "human"}
    rulings = {ruling.key for ruling in store.reviews.assisted_rulings()}
    answered, erased = store.batches.answered(chosen), chosen.size - len(queue)
    is_check = chosen.purpose == "spans"
    analysis = Analysis(
        workspace, str(version), selection, reference="reference", hand_picked=is_check
    )
    every = analysis.ratings.with_picks if chosen.method == "hand-picked" else analysis.ratings
    return ReviewStatus(
        batch=chosen.name,
        rubric=str(version),
        purpose=chosen.purpose,
        size=chosen.size,
        answered=answered,
        answers=store.reviews.overlap(chosen),
        complete=answered - store.reviews.awaiting_more(chosen),
        from_models=answered - erased - len({x.trace for rater in people for x in given[rater]}),
        disputed=len(disputes(store, version, queue)),
        annotators=[
            _annotator(str(raters[rater]), raters[rater].kind, given[rater], rulings)
            for rater in sorted(given)
        ],
        agreement=list(_with_others(analysis, chosen, people)),
        ties=list(_ties(every, traces)),
        flags=[
            Flagged(
                trace=traces[flag.trace].id,
                set=traces[flag.trace].set,
                question=flag.question,
                annotator=str(raters[flag.rater]),
                comment=flag.comment,
            )
            for flag in store.flags.all(chosen.rubric)
            if flag.trace in traces
        ],
    )


def _annotator(name: str, kind: RaterKind, labels: list[Label], rulings: set[int]) -> Annotator:
    decisions = {x.key for x in labels if x.stage == "adjudication" or x.key in rulings}
    answers = [label for label in labels if label.key not in decisions]
    first = {label.trace: label.seconds for label in reversed(answers)}
    seconds = [each for each in first.values() if each is not None]
    last = {(label.trace, label.question): label for label in answers}.values()
    return Annotator(
        name=name,
        kind=kind,
        answered=len(first),
        assisted=len({label.trace for label in answers if label.stage == "assisted"}),
        unsure=len({x.trace for x in last if x.verdict.label is None and x.verdict != WITHDRAWN}),
        decided=len({label.trace for label in labels if label.key in decisions}),
        timed=len(seconds),
        median_seconds=round(median(seconds), 1) if seconds else None,
    )


def _with_others(analysis: Analysis, batch: Batch, people: set[int]) -> Iterator[WithOthers]:
    design, ratings = analysis.design, analysis.design.ratings
    if not batch.blind:
        return
    for name, question in ratings.questions.items():
        columns = [column for column in design.raters(name) if not column.is_judge]
        for own in columns:
            others = [column for column in columns if column is not own]
            if not (others and own.rater and own.rater.key in people):
                continue
            joint = replace(
                ratings.blank("others"),
                code=consensus([other.code for other in others], ratings, name),
                sampled=np.asarray(np.any([other.sampled for other in others], axis=0)),
            )
            labels = len(question.labels)
            if table := crosstab(design, name, own, joint, labels=labels, scope="traces"):
                same = table.frame.observed & (own.code >= 0) & (own.code == joint.code)
                yield WithOthers(
                    annotator=own.name,
                    question=name,
                    n=table.n,
                    same=int(same.sum()),
                    basis=table.frame.basis,
                    agreement=table.measure(percent_agreement, if_nan=""),
                )


def _ties(ratings: Ratings, traces: dict[int, Trace]) -> Iterator[Tie]:
    places, _ = ratings.places(np.array(list(traces), dtype=np.int64))
    sets = {
        name: GoldSet(ratings, name, Reference(ratings), copies=False) for name in ratings.questions
    }
    for place, trace in zip(places.tolist(), traces.values(), strict=True):
        for name, gold_set in sets.items():
            gold = gold_set.at(place)
            if gold and gold.quality == "reviewed" and gold.label is None:
                yield Tie(trace=trace.id, set=trace.set, question=name, labels=list(gold.labels))
