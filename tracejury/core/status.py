"""What a workspace holds, and the steps that follow from counts alone."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from tracejury.core.hints import Hint, command
from tracejury.core.likely_names import judge_command, likely_rubric
from tracejury.core.provenance import StaleResult, stale_results
from tracejury.core.records import Batch, Selection
from tracejury.core.store import Store
from tracejury.core.store.stale_labels import PartlyRead
from tracejury.core.workspace import Workspace

StepKind = Literal[
    "import", "judge", "review", "stale", "sample", "adjudicate", "people", "measure", "export"
]
FIRST_SAMPLE = 100
_ROUND = 50


@dataclass(frozen=True)
class NextStep:
    kind: StepKind
    text: str
    command: str
    """As the shell takes it."""
    batch: str | None = None

    @classmethod
    def of(cls, kind: StepKind, text: str, hint: Hint, batch: Batch | None = None) -> "NextStep":
        return cls(kind, text, hint.shell, batch.name if batch else None)

    @property
    def is_open(self) -> bool:
        """Whether the figures wait for it."""
        return self.kind not in ("people", "export")


def import_step() -> NextStep:
    return NextStep.of("import", "There are no traces yet.", command("import traces", "FILE"))


def judge_step(
    workspace: Workspace, text: str, rubric: str, judge: str | None, flags: Sequence[str] = ()
) -> NextStep:
    return NextStep.of("judge", text, judge_command(workspace, rubric, judge, flags))


def first_judge_step(workspace: Workspace) -> NextStep | None:
    """None once anything is labelled or drawn for review."""
    if rubric_in_use(workspace):
        return None
    if rubric := likely_rubric(workspace):
        text = "No judge has labels yet. Take any rubric of rubrics/, and any model of the config."
        return judge_step(workspace, text, rubric, None)
    return NextStep.of("judge", "There is no rubric yet. Write one.", command("serve"))


def step_after_judging(
    workspace: Workspace, rubric: str, selection: Selection, traces: int, *, is_trial: bool
) -> NextStep:
    """`traces` were judged: a first few if it `is_trial`, and else all of the selection."""
    words = ("--rubric", rubric, *selection.flags)
    if is_trial:
        text = "Read the labels and their evidence. Your review of a trace is then not blind."
        return NextStep.of("judge", text, command("show", *words))
    batches = workspace.store.batches.all()
    if any(batch.measures and batch.rubric == rubric.partition("@")[0] for batch in batches):
        return NextStep.of("measure", "See the figures.", command("rates", *words))
    text = "Review a random sample before you read the labels, so that it is blind."
    size = min(traces, FIRST_SAMPLE)
    return NextStep.of("sample", text, command("review sample", *words, "--size", size))


def review_step(store: Store, batches: Sequence[Batch]) -> NextStep | None:
    """For the newest of these batches that lacks an answer."""
    for batch in reversed(batches):
        complete = store.batches.answered(batch) - store.reviews.awaiting_more(batch)
        if complete < batch.size:
            text = (
                f"Finish the review: {complete:,} of the {batch.size:,} traces in {batch.name} "
                "have their answers."
            )
            return NextStep.of("review", text, command("review serve", batch.name), batch)
    return None


Table = list[dict[str, str | int | float | None]]


@dataclass(frozen=True)
class Status:
    traces: int
    labels: int
    failed: int
    batches: int
    sets: Table
    raters: Table
    reviews: Table
    usage: Table
    next: str
    """The command of `next_step`."""
    next_step: NextStep
    certificates: Table = field(default_factory=list)
    stale: Table = field(default_factory=list)
    """Labels that were given with some of the question's text hidden, and how to redo them."""
    stale_results: list[StaleResult] = field(default_factory=list)
    """Saved results whose labels were undone or have changed."""
    next_round: str | None = None
    """Once a random batch is answered, the command that draws an adaptive one."""
    worth: Table = field(default_factory=list)
    """For a rubric with adaptive rounds: how many uniform labels would give as narrow a rate."""

    @property
    def spent(self) -> float:
        """In USD, on the models that have prices."""
        return sum(float(each["cost"] or 0) for each in self.usage)


def rubric_in_use(workspace: Workspace) -> str | None:
    """That of the latest batch, or else the labelled one whose version was recorded last."""
    store = workspace.store
    if batches := store.batches.all():
        return batches[-1].rubric
    labelled = [tally.rubric.partition("@")[0] for tally in store.labels.tallies()]
    last = store.rubrics.last_used()
    return last if last in labelled else next(reversed(labelled), None)


def next_round(workspace: Workspace) -> str | None:
    store = workspace.store
    if not (samples := [batch for batch in store.batches.all() if batch.measures]):
        return None
    rubric = samples[-1].rubric
    left = sum(each.traces for each in store.traces.sets() if not each.experiment)
    left -= sum(batch.size for batch in samples if batch.rubric == rubric)
    words = ("--rubric", rubric, "--adaptive", "--size", min(left, _ROUND))
    return command("review sample", *words).shell if left > 0 else None


def status_of(workspace: Workspace) -> Status:
    store = workspace.store
    sets, raters, batches = store.traces.sets(), store.raters.all(), store.batches.all()
    tallies = store.labels.tallies()
    answered = {batch.name: store.batches.answered(batch) for batch in batches}
    complete = {b.name: answered[b.name] - store.reviews.awaiting_more(b) for b in batches}
    stale = store.stale_labels.partly_read()
    unfinished = [b for b in batches if b.purpose == "stale" and answered[b.name] < b.size]
    usual = {each.name for each in sets if not each.experiment}  # what no --set selects

    def naming(names: list[str]) -> str:
        return "".join(f" --set {shlex.quote(name)}" for name in names)

    def redo(labels: PartlyRead) -> str:
        if labels.imported:
            return "tracejury import labels FILE, once their rater has read all of the text"
        if labels.kind == "judge":
            more = f" --batch {labels.batch}" if labels.batch else ""
            more += f" --samples {labels.samples}" if labels.samples > 1 else ""
            more += naming(labels.sets) if set(labels.sets) != usual else ""
            return f"tracejury judge --rubric {labels.rubric} --judge {labels.rater}{more}"
        if queued := [batch.name for batch in unfinished if batch.rubric == labels.rubric]:
            return f"tracejury review serve {queued[-1]}"
        size = sum(batch.size for batch in batches if batch.rubric == labels.rubric)
        more = "" if set(labels.sets) <= usual else naming(labels.sets)
        return f"tracejury review sample --rubric {labels.rubric} --stale --size {size}{more}"

    if not sets:
        step = import_step()
    elif first := first_judge_step(workspace):
        step = first
    elif redoable := [labels for labels in stale if not labels.imported]:
        text = "Some labels were given on part of what their question reads. Have them redone."
        step = NextStep("stale", text, redo(redoable[0]))
    else:
        rates = command("rates", "--rubric", rubric_in_use(workspace))
        step = review_step(store, batches[-1:]) or NextStep.of("measure", "See the figures.", rates)

    return Status(
        traces=sum(each.traces for each in sets),
        labels=sum(tally.labels for tally in tallies),
        failed=sum(tally.failed for tally in tallies),
        batches=len(batches),
        sets=[{"set": s.name, "traces": s.traces, "experiment": s.experiment} for s in sets],
        raters=[
            {
                "rubric": tally.rubric,
                "rater": str(raters[tally.rater]),
                "kind": raters[tally.rater].kind,
                "labels": tally.labels,
                "failed": tally.failed,
            }
            for tally in tallies
        ],
        reviews=[
            {
                "batch": b.name,
                "size": b.size,
                "answered": answered[b.name],
                "complete": complete[b.name],
            }
            for b in batches
        ],
        usage=[
            {"model": model, **usage._asdict(), "cost": usage.cost and round(usage.cost, 6)}
            for model, usage in store.calls.usage().items()
        ],
        next=step.command,
        next_step=step,
        stale_results=stale_results(workspace),
        stale=[
            {"rubric": each.rubric, "rater": each.rater, "labels": each.labels, "redo": redo(each)}
            for each in stale
        ],
    )
