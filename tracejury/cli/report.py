"""`report`."""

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
    figures: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write each chart there as PDF, SVG and CSV."),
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
        bool,
        typer.Option(
            "--final", help="Show test errors too; later test results are less trustworthy."
        ),
    ] = False,
    as_json: Json = False,
) -> None:
    """Write the answers, charts and methods as one HTML file."""
    from tracejury.reports.pages import write_report

    path = write_report(
        opened(context),
        out,
        rubrics=rubrics or (),
        by=by,
        reference=reference,
        selection=selection(sets, where),
        final=final,
        figures=figures,
    )
    if as_json:
        return show_json({"path": path})
    say(f"The report is {path}")
    if figures and figures.is_dir():
        say(f"Its charts are in {figures.resolve()}")
    elif figures:
        say("It has no chart yet, so no figure was written.")
    return None
