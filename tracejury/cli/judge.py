"""`judge`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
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
from tracejury.cli.output import say, show_json, show_table
from tracejury.core.words import counted, dollars

if TYPE_CHECKING:
    from tracejury.judge.panel import JudgeReport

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
    as_json: Json = False,
) -> None:
    """Label traces under a rubric. Running again does only what is missing or failed."""
    from tracejury.api.judges import judge_traces

    result = judge_traces(
        opened(context),
        rubric,
        judges,
        selection=selection(sets, where),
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
        _show_plan(result)
    else:
        _show_run(result)
    raise typer.Exit(5 if result.paused else 1 if result.failed and not dry_run else 0)


def _show_plan(result: "JudgeReport") -> None:
    for each in result.judges:
        for message in each.prompt or ():
            say(f"--- {each.judge}: {message['role']} ---", message["content"], "")
    say(f"{result.rubric} on {result.traces:,} traces would take about:")
    show_table(
        ("judge", "calls", "input tokens", "output tokens", "cost"),
        [
            (j.judge, j.calls, j.input_tokens, j.output_tokens, dollars(j.cost))
            for j in result.judges
        ],
    )
    for each in result.judges:
        if each.failed:
            say(f"{each.judge} would fail on {each.failed:,} labels:")
            say(*(f"  {failure}" for failure in each.first_failures))
    say(
        "Follow-up questions and retries cost extra. So do the windows of long traces, except for",
        "an `openai` judge that has a `context`. Output is guessed until a judge has run once;",
        "thinking can multiply it, so try --limit 20 --shuffle first.",
    )


def _show_run(result: "JudgeReport") -> None:
    say(f"{result.rubric} on {result.traces:,} traces")
    show_table(
        ("judge", "new labels", "done before", "not applicable", "failed", "calls", "cost"),
        [
            (
                j.judge,
                j.labelled,
                j.already_done,
                j.not_applicable,
                j.failed,
                j.calls,
                dollars(j.cost),
            )
            for j in result.judges
        ],
    )
    for each in result.judges:
        if each.unsure:
            say(f'{each.judge} answered "can\'t tell" {counted(each.unsure, "time")}.')
        quotes = dict(each.evidence)
        if cited := quotes.pop("sentence", 0):
            say(f"{each.judge} cited {counted(cited, 'sentence')} as evidence.")
        for title, counts in (("evidence", quotes), ("failures", each.failures)):
            if counts:
                say(f"{each.judge} {title}: " + ", ".join(f"{n} {k}" for k, n in counts.items()))
        say(*(f"  {failure}" for failure in each.first_failures))
    if result.paused:
        say("Paused: another request could have passed --max-cost. Run again, or raise it.")
    elif result.failed:
        say("Failures are not labels. Run again to retry only them.")
    elif any(each.labelled for each in result.judges):
        say(
            f"To read the labels and their evidence: tracejury show --rubric {result.rubric}",
            "If you will review a sample, do that first: a review after reading is not blind.",
        )
