"""`report` and `demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tracejury.cli.options import By, Json, Reference, Sets, Where, opened, selection
from tracejury.cli.output import say, show_json

app = typer.Typer()


@app.command()
def report(
    context: typer.Context,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default artifacts/report.html.")
    ] = None,
    rubrics: Annotated[
        list[str] | None,
        typer.Option("--rubric", metavar="R", help="By default, every rubric that has labels."),
    ] = None,
    by: By = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    final: Annotated[
        bool, typer.Option("--final", help="Show test groups' errors too; this counts as a look.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Write everything that was measured as one HTML file that works offline."""
    from tracejury.reports.pages import write_report

    path = write_report(
        opened(context),
        out,
        rubrics=rubrics or (),
        by=by,
        reference=reference,
        selection=selection(sets, where),
        final=final,
    )
    return show_json({"report": path}) if as_json else say(f"The report is {path}")


@app.command()
def demo(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default ./tracejury-demo.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run the whole loop on sample traces, with small real models and no key."""
    from tracejury.cli.measures import show_agreement, show_rates
    from tracejury.cli.probe import show_probe
    from tracejury.workflows.demo import run_demo

    result = run_demo(directory or (context.obj if context.obj != Path() else "tracejury-demo"))
    if as_json:
        return show_json(result)
    say("", "== Can the judges be trusted? ==")
    show_agreement(result.agreement)
    say("", "== How often is the model aware? ==")
    show_rates(result.rates)
    say("", "== Can a probe read it? ==")
    show_probe(result.probe)
    say("", "== Does steering move it? ==", *result.steering.findings)
    here = f"tracejury -C {shlex.quote(str(result.workspace))}"
    return say(
        "",
        *result.notes,
        "",
        f"The report is {result.report}",
        f"The judges still disagree on {result.open_disagreements} unreviewed traces. "
        f"The batch {result.open_batch} draws on them; to review it yourself:",
        f"  {here} review serve",
        f"  or, in Argilla: {here} argilla up && {here} review push",
    )
