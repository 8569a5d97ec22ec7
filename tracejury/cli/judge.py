"""`judge`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
    Details,
    DryRun,
    Json,
    Judges,
    MaxCost,
    Questions,
    Ray,
    RubricName,
    Sets,
    Trust,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import PAUSED, say, show_filled, show_json, show_step
from tracejury.core.words import counted, dollars

if TYPE_CHECKING:
    from tracejury.judge.panel import JudgeReport, JudgeSummary

app = typer.Typer()


@app.command()
def judge(
    context: typer.Context,
    rubric: RubricName,
    judges: Judges,
    sets: Sets = None,
    where: Where = None,
    questions: Questions = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only the first N traces.")
    ] = None,
    shuffle: Annotated[
        bool, typer.Option("--shuffle", help="In a fixed random order, for a fair --limit.")
    ] = False,
    batch: Annotated[
        str | None, typer.Option(metavar="B", help="Answer this review batch, as a model.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, metavar="N", help="Ask N times.")] = 1,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    ray: Ray = None,
    trust: Trust = False,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Label traces under a rubric. Running again does only what is missing or failed."""
    from tracejury.api.judges import judge_traces
    from tracejury.core.status import step_after_judging

    workspace, chosen = opened(context), selection(sets, where)
    result = judge_traces(
        workspace,
        rubric,
        judges,
        selection=chosen,
        questions=questions or (),
        limit=limit,
        shuffle=shuffle,
        batch=batch,
        samples=samples,
        dry_run=dry_run,
        max_cost=max_cost,
        ray=ray,
        trust=trust,
    )
    if as_json:
        show_json(result)
    elif dry_run:
        _show_plan(result, details)
    else:
        _show_run(result, details)
        if not (result.paused or result.failed or batch):
            is_trial = result.traces == limit
            show_step(
                step_after_judging(workspace, rubric, chosen, result.traces, is_trial=is_trial)
            )
    raise typer.Exit(5 if result.paused else 1 if result.failed and not dry_run else 0)


def _show_plan(result: "JudgeReport", details: bool) -> None:
    judges = result.judges
    calls = counted(sum(each.calls for each in judges), "call")
    say(f"{result.rubric} on {counted(result.traces, 'trace')} would take about {calls}.")
    show_filled(
        {
            "judge": [each.judge for each in judges],
            "calls": [each.calls for each in judges],
            "input tokens": [each.input_tokens for each in judges],
            "output tokens": [each.output_tokens for each in judges],
            "cost": [dollars(each.cost) for each in judges],
        }
    )
    for each in judges:
        if each.failed:
            say(f"{each.judge} would fail on {counted(each.failed, 'label')}:")
            say(*(f"  {failure}" for failure in each.first_failures))
    if any(each.output_tokens for each in judges):
        say(
            "Follow-up questions, retries and the windows of long traces can cost extra. Output is "
            "guessed until a judge has run, so try --limit 20 --shuffle first."
        )
    if details:
        for each in judges:
            for message in each.prompt or ():
                say("", f"--- {each.judge}: {message['role']} ---", message["content"])
    elif any(each.prompt for each in judges):
        say("--details prints the first request.")


def _show_run(result: "JudgeReport", details: bool) -> None:
    judges = result.judges
    labels = counted(sum(each.labelled for each in judges), "new label")
    say(f"{result.rubric} on {counted(result.traces, 'trace')}: {labels}")
    show_filled(
        {
            "judge": [each.judge for each in judges],
            "new labels": [each.labelled for each in judges],
            "done before": [each.already_done for each in judges],
            "not applicable": [each.not_applicable for each in judges],
            "can't tell": [each.unsure for each in judges],
            "failed": [each.failed for each in judges],
            "calls": [each.calls for each in judges],
            "cost": [dollars(each.cost) for each in judges],
        }
    )
    for each in judges:
        _show_evidence(each, details)
        if each.failures:
            say(f"{each.judge} failures: {_by_kind(each.failures)}")
        say(*(f"  {failure}" for failure in each.first_failures))
    if result.paused:
        say(PAUSED)
    elif result.failed:
        say("Failures are not labels. Run again to retry only them.")


def _show_evidence(summary: "JudgeSummary", details: bool) -> None:
    if details and summary.evidence:
        say(f"{summary.judge} evidence: {_by_kind(summary.evidence)}")
    elif unplaced := summary.evidence.get("unplaced"):
        say(f"{summary.judge} gave {counted(unplaced, 'quote')} that the traces do not have.")


def _by_kind(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
