"""`certify`."""

from typing import Annotated

import typer

from tracejury.cli.options import (
    Json,
    MaxCost,
    Reference,
    RubricName,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import PAUSED, calls_text, say, show_json, show_next

app = typer.Typer()


@app.command()
def certify(
    context: typer.Context,
    rubric: RubricName,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Needed if the rubric has several.")
    ] = None,
    error: Annotated[
        float, typer.Option(metavar="SHARE", help="The most wrong labels to allow.")
    ] = 0.05,
    recall: Annotated[
        float | None, typer.Option(metavar="SHARE", help="Also find this share of the positives.")
    ] = None,
    reference: Reference = None,
    size: Annotated[int, typer.Option(min=1, metavar="N", help="Traces in a batch.")] = 50,
    max_cost: MaxCost = None,
    sets: Sets = None,
    where: Where = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say how far it has come, and what is left.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Ask the reference as little as possible, until the labels' error has a 95% bound."""
    from tracejury.api.certification import certify

    result = certify(
        opened(context),
        rubric,
        question=question,
        error=error,
        recall=recall,
        reference=reference,
        size=size,
        max_cost=max_cost,
        selection=selection(sets, where),
        dry_run=dry_run,
    )
    if as_json:
        show_json(result)
    else:
        say(result.text)
        if result.calls:
            say(calls_text(result.calls, result.cost))
        if result.paused:
            say(PAUSED)
        elif result.next:
            show_next(result.next)
        if result.next and not result.certified:
            say("Then run this command again.")
    raise typer.Exit(0 if result.certified or dry_run else 5)
