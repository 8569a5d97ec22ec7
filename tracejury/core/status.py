"""What a workspace holds, and the step that follows from that."""

from dataclasses import dataclass

from tracejury.core.workspace import Workspace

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


def status_of(workspace: Workspace) -> Status:
    store = workspace.store
    sets, raters, batches = store.traces.sets(), store.raters.all(), store.batches.all()
    tallies = store.labels.tallies()
    answered = {batch.name: store.batches.answered(batch) for batch in batches}

    if not sets:
        step = "tracejury import traces FILE"
    elif not tallies:
        step = "tracejury judge --rubric RUBRIC --judge MODEL"
    elif not batches:
        step = f"tracejury review sample --rubric {tallies[-1].rubric.split('@')[0]} --size 100"
    elif answered[batches[-1].name] < batches[-1].size:
        step = f"tracejury review serve {batches[-1].name}, or `review push` and `pull` for Argilla"
    else:
        step = f"tracejury agreement --rubric {batches[-1].rubric}, then `rates` and `report`"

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
        reviews=[{"batch": b.name, "size": b.size, "answered": answered[b.name]} for b in batches],
        usage=[
            {"model": model, **usage._asdict(), "cost": usage.cost and round(usage.cost, 6)}
            for model, usage in store.calls.usage().items()
        ],
        next=step,
    )
