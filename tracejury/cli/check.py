"""`check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
    DryRun,
    Json,
    MaxCost,
    Reference,
    Sets,
    Trust,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import PAUSED, say, show_json, show_table
from tracejury.core.words import counted, dollars

if TYPE_CHECKING:
    from tracejury.api.judge_check import JudgeCheck

app = typer.Typer()
_MOST_CHANGES = 20


@app.command("check")
def check_judge(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="A judge that was exported with traces.")
    ] = None,
    rubric: Annotated[str | None, typer.Option(metavar="R", help="In a workspace.")] = None,
    judge: Annotated[str | None, typer.Option(metavar="M", help="In a workspace.")] = None,
    min_kappa: Annotated[
        float | None, typer.Option(metavar="X", help="Also fail if its fresh kappa is below this.")
    ] = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    max_cost: MaxCost = None,
    dry_run: DryRun = False,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Ask a judge again about the reviewed traces, and exit with 4 if it has changed."""
    from tracejury.api.judge_check import check, outlook

    result = check(
        folder or opened(context),
        rubric,
        judge,
        min_kappa=min_kappa,
        reference=reference,
        selection=selection(sets, where),
        max_cost=max_cost,
        dry_run=dry_run,
        trust=trust,
    )
    if as_json:
        show_json(result)
    elif dry_run:
        say(outlook(result))
    elif result.paused:
        say(PAUSED)
    else:
        _show(result)
    if result.changed or (result.minimum and not result.minimum.met):
        raise typer.Exit(4)
    raise typer.Exit(5 if result.paused else 1 if result.failed else 0)


def _show(result: "JudgeCheck") -> None:
    if result.changed:
        say(f"{result.judge} has changed, by more than it varies by itself.")
    elif result.failed:
        say(f"{counted(result.failed, 'request')} failed, so the check is incomplete.")
    elif result.changes:
        say(f"{result.judge} shows no change beyond chance.")
    else:
        say(f"{result.judge} gives every label that it gave.")
    if minimum := result.minimum:
        say(*(f"Below --min-kappa {minimum.kappa}: {miss}." for miss in minimum.misses))
    say("")
    show_table(
        ("question", "n", "differing", "stored kappa", "fresh kappa", "changed"),
        [
            (
                *(each.question, each.n, each.differing),
                *(each.stored_kappa.text(), each.kappa.text(), "yes" if each.changed else "no"),
            )
            for each in result.questions
        ],
    )
    if result.changes:
        say("")
        show_table(
            ("trace", "question", "reference", "stored", "fresh"),
            [
                (f"{x.set}/{x.trace}", x.question, x.reference, x.stored or "-", x.fresh or "-")
                for x in result.changes[:_MOST_CHANGES]
            ],
        )
    if rest := len(result.changes[_MOST_CHANGES:]):
        say(f"and {rest:,} more; --json has them all")
    cost = f", {dollars(result.cost)}" if result.cost else ""
    asked = f"{counted(result.calls, 'call')} in {counted(result.rounds, 'round')}{cost}."
    say("", f"{asked} The 95% intervals are for new prompts.")
