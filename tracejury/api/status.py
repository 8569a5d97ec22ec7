"""`status`. It has a file of its own, which imports little, so that it starts quickly."""

from contextlib import suppress
from dataclasses import asdict, replace

from tracejury.core.errors import InputError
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


def _worth(workspace: Workspace, rubric: str) -> Table:
    from tracejury.annotate.measure.analysis import Analysis

    with suppress(InputError):
        return [{"rubric": rubric, **asdict(each)} for each in Analysis(workspace, rubric).worth()]
    return []
