"""`status`. It has a file of its own, which imports little, so that it starts quickly."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace

from tracejury.core.errors import InputError
from tracejury.core.hints import Hint, command
from tracejury.core.records import CertifyGoal, Selection
from tracejury.core.status import NextStep, Status, Table, next_round, rubric_in_use, status_of
from tracejury.core.workspace import Workspace

MOST_TRACES_READ = 50_000
"""Past this, the next step goes by counts, and leaves the rest to `rates`."""


def status(workspace: Workspace) -> Status:
    """What the workspace holds, and the step that follows from that."""
    counts = status_of(workspace)
    step = counts.next_step
    if (rubric := rubric_in_use(workspace)) and step.kind != "stale":
        step = next_step(workspace, counts, rubric)
    rubrics = dict.fromkeys(b.rubric for b in workspace.store.batches.all() if b.adaptive)
    return replace(
        counts,
        next=step.command,
        next_step=step,
        next_round=next_round(workspace) if step.kind in ("measure", "people", "export") else None,
        certificates=list(_certificates(workspace, counts)),
        worth=[row for each in rubrics for row in _worth(workspace, each)],
    )


def next_step(
    workspace: Workspace, counts: Status, rubric: str, reference: str | None = None
) -> NextStep:
    """The analysis's, where that is quick to find."""
    if not 0 < counts.traces <= MOST_TRACES_READ:
        return counts.next_step
    from tracejury.annotate.measure.analysis import Analysis

    with suppress(InputError):  # a rubric's file may be in the middle of an edit
        step = Analysis(workspace, rubric, reference=reference).next_step()
        # An experiment's batch is in no analysis of the usual sets.
        return step if step.is_open or counts.next_step.kind != "review" else counts.next_step
    return counts.next_step


def _certificates(
    workspace: Workspace, counts: Status
) -> Iterator[dict[str, str | int | float | None]]:
    """For each question and reference that `certify` was run on."""
    latest = {
        (batch.rubric, batch.goal.question, batch.goal.reference): batch.goal
        for batch in workspace.store.batches.all()
        if batch.goal
    }
    for (rubric, question, reference), goal in latest.items():
        again = _certify_command(rubric, goal)
        state, text = "open", f"{question} is not certified yet. To go on: {again.shell}"
        if goal.reached and counts.traces > MOST_TRACES_READ:
            state, text = "unchecked", f"{question} was certified. To see if it is: {again.shell}"
        elif certificate := goal.reached and _certificate(workspace, rubric, goal):
            state, text = "certified", str(certificate)
        elif goal.reached:
            state = "ended"
            text = (
                f"The certificate of {question} has ended, since its question, its answers or its "
                f"traces have changed. To renew it: {again.shell}"
            )
        yield {
            "rubric": rubric,
            "question": question,
            "reference": reference,
            "state": state,
            "text": text,
        }


def _certify_command(rubric: str, goal: CertifyGoal) -> Hint:
    words: list[object] = ["--rubric", rubric, "--question", goal.question, "--error", goal.error]
    if goal.recall:
        words += ["--recall", goal.recall]
    if goal.reference:
        words += ["--reference", goal.reference]
    return command("certify", *words, *Selection(goal.sets, goal.where).flags)


def _certificate(workspace: Workspace, rubric: str, goal: CertifyGoal) -> object:
    from tracejury.annotate.measure.analysis import Analysis

    with suppress(InputError):  # the question, the reference or the traces are gone
        selection = Selection(goal.sets, goal.where)
        analysis = Analysis(workspace, rubric, selection, reference=goal.reference or "reference")
        if goal.question in analysis.ratings.questions:
            return analysis.best_labels.certificate(goal.question)
    return None


def _worth(workspace: Workspace, rubric: str) -> Table:
    from tracejury.annotate.measure.analysis import Analysis

    with suppress(InputError):
        return [{"rubric": rubric, **asdict(each)} for each in Analysis(workspace, rubric).worth()]
    return []
