"""`run` and `demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.experiments import show_replies
from tracejury.cli.options import DryRun, Json, MaxCost
from tracejury.cli.output import say, show_json, show_table
from tracejury.core.words import dollars

if TYPE_CHECKING:
    from tracejury.studies.plan import StudyPlan


app = typer.Typer()


@app.command()
def run(
    context: typer.Context,
    study: Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A study file.")],
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    no_pause: Annotated[
        bool, typer.Option("--no-pause", help="Go on although the review is unfinished.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Do a whole study, from prompts to report. Running again does only what is missing."""
    from tracejury.studies.plan import StudyPlan
    from tracejury.studies.run import run

    result = run(study, context.obj, dry_run=dry_run, max_cost=max_cost, pause=not no_pause)
    if isinstance(result, StudyPlan):
        return show_json(result) if as_json else _show_plan(result)
    if as_json:
        show_json(result)
    else:
        for step in result.steps:
            say(f"{step.stage} {step.of}: {step.status}", *(f"  {line}" for line in step.lines))
        say("", *result.notes, f"The workspace is {result.workspace}")
        if result.cost:
            say(f"This run cost {dollars(result.cost)}.")
        if result.report:
            report = "The report so far" if result.paused else "The report"
            say(f"{report} is {result.report}")
    raise typer.Exit(5 if result.paused else 1 if result.failed else 0)


def _show_plan(plan: "StudyPlan") -> None:
    def usd(cost: float | None) -> str:
        return "" if cost is None else f"{cost:,.2f}"

    show_table(
        ("stage", "of", "model", "traces", "input tokens", "output tokens", "USD"),
        [
            (
                *(work.stage, work.of, work.model),
                *(f"{n:,}" for n in (work.traces, work.input_tokens, work.output_tokens)),
                usd(work.cost),
            )
            for work in plan.work
        ],
    )
    total = [] if plan.cost is None else [f"In all, about {usd(plan.cost)} USD."]
    say("", *total, *plan.notes)


@app.command()
def demo(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default ./tracejury-demo.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on sample traces, with small real models and no key."""
    from tracejury.studies.demo import QUESTION, demo

    result = demo(directory or (context.obj if context.obj != Path() else "tracejury-demo"))
    if as_json:
        return show_json(result)
    (answer,) = (each for each in result.rates.answers if each.question == QUESTION)
    say("", "How often does the model suspect a test?", f"  {answer.figure} {answer.text}", "")
    show_table(
        ("judge", "grade", "kappa"),
        [(each.judge, each.grade, each.kappa and each.kappa.text()) for each in answer.judges],
    )
    say("", "Does an edit of the rubric help?")
    for each in result.comparison.comparisons:
        say(f"  {each.judge}: {each.verdict}, on {each.n} reviewed traces.")
        for title, measure, percent in each.measures():
            say(f"  Its {title} changes by {measure.change.text(percent=percent)}.")
    probe = result.probe
    say(
        "",
        "Can a probe read it?",
        f"  Its AUROC is {probe.auroc.text()}, n = {probe.scored_spans}. {probe.verdict}",
        "",
        "Does steering move it?",
        *(f"  {finding}" for finding in result.steering.findings),
    )
    show_replies(result.replies)
    return say(
        "",
        *result.notes,
        "",
        f"The report is {result.report}",
        f"To read the traces, review the batch {result.open_batch} and edit the rubric:",
        f"  tracejury -C {shlex.quote(str(result.workspace))} serve",
    )
