"""`show`: traces with every rater's label, rationale and evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from pydantic import PositiveInt

from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.rule import CurrentLabels
from tracejury.annotate.labels.subsets import read_ratings, with_labels
from tracejury.annotate.review.blindness import Blindness
from tracejury.annotate.review.links import login
from tracejury.core.chunks import chunks
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.likely_names import judge_command
from tracejury.core.progress import log
from tracejury.core.question import shown_steps
from tracejury.core.reading import step_of
from tracejury.core.records import (
    EVERYTHING,
    Label,
    Rater,
    RaterKind,
    Selection,
    Split,
    Stage,
    Status,
    Trace,
)
from tracejury.core.rubric import Rubric
from tracejury.core.steps import Part, parts_of
from tracejury.core.store.traces import TraceRow
from tracejury.core.workspace import Workspace


@dataclass(frozen=True)
class ShownEvidence:
    """`start` and `end` count code points of that step's text."""

    step: int
    start: int
    end: int
    text: str
    flags: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Opinion:
    question: str
    rater: str
    kind: RaterKind
    stage: Stage
    sample: int
    status: Status
    label: str | None
    probability: float | None
    rationale: str
    evidence: list[ShownEvidence]
    unplaced: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class ShownStep:
    step: int
    part: Part
    tool: str | None
    agent: str | None
    text: str
    read: bool
    """Some question reads it. The other steps are context."""


@dataclass(frozen=True, kw_only=True)
class ShownTrace:
    set: str
    trace: str
    split: Split
    steps: list[ShownStep]
    labels: list[Opinion]


@dataclass(frozen=True, kw_only=True)
class ShownTraces:
    rubric: str | None
    name: str
    """Whose blindness this counts for."""
    traces: list[ShownTrace]
    more: bool
    """Further traces have labels."""
    withheld: int
    """Traces left out since they await this person's blind answer or decision."""
    looks: int


def show(
    workspace: Workspace,
    rubric: str | None = None,
    trace: str | None = None,
    *,
    sort: str | None = None,
    selection: Selection = EVERYTHING,
    limit: PositiveInt = 20,
    name: str | None = None,
    yes: bool = False,
) -> ShownTraces:
    """The trace with this id, or else the first that have labels, with what every rater said.

    `name`, by default your login, is no longer blind on them, and test groups count as a look.
    A trace that awaits that person's blind answer or decision is shown only with `yes`. `sort`,
    as `JUDGE` or `JUDGE:QUESTION`, begins with that judge's highest probabilities. Without a
    `rubric`, it is the traces' text alone.
    """
    if rubric is None:
        if sort:
            raise InputError(f"a judge's probabilities are under a rubric; add {flag('--rubric')}")
        return _without_labels(workspace, trace, selection, limit, name)
    store, version = workspace.store, workspace.rubric(rubric, record=False)
    blindness, current = (
        Blindness.named(store, [version.rubric.name], name),
        CurrentLabels(store, version),
    )
    rows = _rows(workspace, with_labels(workspace, selection, rubric), trace)
    if sort:
        rows = _by_probability(read_ratings(workspace, rubric, selection), sort, rows)
    withheld = set() if yes else {row.key for row in rows} & blindness.awaiting
    blindness.withhold(withheld)
    cost = (
        f"a blind answer or decision from {blindness.person.name}. Once you have seen the labels, "
        f"yours is not blind and cannot measure a judge. To see them anyway, add {flag('--yes')}"
    )
    if trace is not None and withheld:
        raise InputError(f'the trace "{trace}" awaits {cost}')
    if withheld:
        log.warning("%d traces are left out, since they await %s", len(withheld), cost)

    def labelled() -> Iterator[tuple[TraceRow, list[Label]]]:
        for some in chunks((row for row in rows if row.key not in withheld), 200):
            labels = current.on([row.key for row in some])
            yield from ((row, labels[row.key]) for row in some if labels[row.key] or trace)

    found = list(islice(labelled(), limit + 1))
    if not (found or withheld):
        raise InputError(
            f"these traces have no labels under {version}; run "
            f"{judge_command(workspace, version.rubric.name)}, or name an earlier version"
        )
    shown = found[:limit]
    told = [row for row, labels in shown if labels]
    if spent := sum(row.key in blindness.awaiting for row in told):
        log.warning("%s is no longer blind on %d queued traces", blindness.person.name, spent)
    with store.transaction():
        blindness.lose([row.key for row in told])
        if any(row.split == "test" for row in told):
            store.tuning.add_look(version.rubric.name, f"labels under {version}")
    texts = store.traces.read(row.key for row, _ in shown)
    return ShownTraces(
        rubric=str(version),
        name=blindness.person.name,
        traces=[
            ShownTrace(
                set=row.set,
                trace=row.id,
                split=row.split,
                steps=_steps(text, version.rubric, labels),
                labels=[
                    _opinion(label, current.raters[label.rater], text)
                    for question in version.rubric.questions
                    for label in sorted(labels, key=lambda x: (x.rater, x.sample, x.key))
                    if label.question == question
                ],
            )
            for (row, labels), text in zip(shown, texts, strict=True)
        ],
        more=len(found) > limit,
        withheld=len(withheld),
        looks=store.tuning.looks(version.rubric.name),
    )


def _without_labels(
    workspace: Workspace, trace: str | None, selection: Selection, limit: int, name: str | None
) -> ShownTraces:
    rows = _rows(workspace, with_labels(workspace, selection), trace)
    texts = workspace.store.traces.read(row.key for row in rows[:limit])
    traces = [
        ShownTrace(
            set=row.set, trace=row.id, split=row.split, steps=_steps(text, None, []), labels=[]
        )
        for row, text in zip(rows[:limit], texts, strict=True)
    ]
    who, more = login() if name is None else name, len(rows) > limit
    return ShownTraces(rubric=None, name=who, traces=traces, more=more, withheld=0, looks=0)


def _by_probability(ratings: Ratings, sort: str, rows: list[TraceRow]) -> list[TraceRow]:
    """Test groups still come last."""
    judge, _, question = sort.rpartition(":")
    if question not in ratings.questions:
        judge, question = sort, next(iter(ratings.questions))
    rater = ratings.store.raters.named(judge)
    column = next((each for each in ratings.raters(question) if each.rater == rater), None)
    if column is None or column.probability is None or np.isnan(column.probability).all():
        raise InputError(f"{judge} gave no probabilities for {question} under {ratings.version}")
    given = dict(zip(ratings.keys.tolist(), np.nan_to_num(column.probability, nan=-1), strict=True))
    return sorted(rows, key=lambda row: (row.split == "test", -given.get(row.key, -1)))


def _rows(workspace: Workspace, selection: Selection, trace: str | None) -> list[TraceRow]:
    """Test groups come last, so that a glance at the first few spares them."""
    traces = workspace.store.traces
    if trace is None:
        return sorted(traces.rows(selection), key=lambda row: row.split == "test")
    set_name, _, rest = trace.partition("/")
    keys = traces.with_id(trace) or {s: k for s, k in traces.with_id(rest).items() if s == set_name}
    if not (selection.sets or selection.where):
        selection = Selection(tuple(keys))  # which may be an experiment's
    rows = [row for row in traces.rows(selection) if row.key in keys.values()] if keys else []
    if not rows:
        raise InputError(f'no selected trace has the id "{trace}"')
    if len(rows) > 1:
        sets = listing([row.set for row in rows])
        raise InputError(
            f'the id "{trace}" is in several sets ({sets}); choose with {flag("--set")}'
        )
    return rows


def _steps(trace: Trace, rubric: Rubric | None, labels: Sequence[Label]) -> list[ShownStep]:
    """What the rubric's raters see, and the whole of any step that was cited."""
    seen = {each.number: each for each in shown_steps(trace, rubric.questions)} if rubric else {}
    cited = {step_of(trace, span) for label in labels for span in label.verdict.spans}
    steps = trace.steps
    cited = cited if rubric else set(range(len(steps)))
    return [
        ShownStep(
            step=number,
            part=part,
            tool=step.tool or None,
            agent=step.agent or None,
            text=step.text if number in cited else seen[number].text,
            read=number in seen and bool(seen[number].read_by),
        )
        for number, (step, part) in enumerate(zip(steps, parts_of(steps), strict=True))
        if number in seen or number in cited
    ]


def _opinion(label: Label, rater: Rater, trace: Trace) -> Opinion:
    verdict = label.verdict
    return Opinion(
        question=label.question,
        rater=str(rater),
        kind=rater.kind,
        stage=label.stage,
        sample=label.sample,
        status=verdict.status,
        label=verdict.label,
        probability=verdict.probability,
        rationale=verdict.rationale,
        evidence=[
            ShownEvidence(step_of(trace, span), span.start, span.end, trace.quote(span), span.flags)
            for span in verdict.spans
        ],
        unplaced=verdict.unplaced,
    )
