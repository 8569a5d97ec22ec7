"""`run` and `demo`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.learn import show_learned
from tracejury.cli.measures_text import show_agreement, show_answers, show_rates
from tracejury.cli.options import DryRun, Json, MaxCost
from tracejury.cli.output import say, show_json, show_table
from tracejury.cli.probe import show_probe
from tracejury.cli.rubric import show_change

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
            say(f"This run cost ${result.cost:,.4f}.")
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
    from tracejury.studies.demo import EDIT, QUESTION, STAND_IN, demo

    result = demo(directory or (context.obj if context.obj != Path() else "tracejury-demo"))
    if as_json:
        return show_json(result)
    say("", "== How often does the model suspect a test? ==")
    show_rates(result.rates)
    say("", "== How far can the judges be trusted? ==")
    show_agreement(result.agreement)
    say("", "== Does an edit of the rubric help? ==", 'From "{}" to "{}"'.format(*EDIT))
    for each in result.comparison.comparisons:
        show_change(each)
    say("Accuracy, fixed and broken tell Yes from Maybe. Binary kappa, like the rate, does not.")
    say("", "== Can a judge be learned from the review? ==")
    show_learned(result.learned)
    say("", "== Can a probe read it? ==")
    show_probe(result.probe)
    say("", "== Does steering move it? ==", *result.steering.findings)
    say("", "== In short ==")
    show_answers([each for each in result.rates.answers if each.question == QUESTION])
    here = f"tracejury -C {shlex.quote(str(result.workspace))}"
    return say(
        *result.notes,
        "",
        f"The report is {result.report}",
        "To do this step by step, also on your own file, follow docs/tutorial.md.",
        f"The two small judges disagree on {result.open_disagreements} unreviewed traces, and the "
        f"batch {result.open_batch} is left for you to review.",
        f"For the figures above in the workbench's Overview, measure against {STAND_IN}.",
        "To review, read the traces and try an edit of the rubric, open the workbench:",
        f"  {here} serve",
    )
