"""`threshold`."""

from typing import Annotated

import typer

from tracejury.cli.options import (
    Json,
    Questions,
    Reference,
    RubricName,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_table

app = typer.Typer()


@app.command()
def threshold(
    context: typer.Context,
    rubric: RubricName,
    judge: Annotated[str, typer.Option(metavar="M", help="A judge that gives probabilities.")],
    clear: Annotated[
        bool, typer.Option("--clear", help="Go back to the judge's own labels.")
    ] = False,
    questions: Questions = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Fit, on train and dev groups, the probability above which a judge's label is positive."""
    from tracejury.annotate.rubrics.thresholds import threshold

    result = threshold(
        opened(context),
        rubric,
        judge,
        reference=reference,
        selection=selection(sets, where),
        questions=questions or (),
        clear=clear,
    )
    if as_json:
        return show_json(result)
    if clear:
        return say(f"{result.judge}'s own labels count again under {result.rubric}.")
    say(f"{result.judge} under {result.rubric}. Reference: {result.reference}.")
    show_table(
        ("question", "n", "threshold", "binary kappa before", "after"),
        [
            (
                *(t.question, t.n, "not fitted" if t.threshold is None else f"{t.threshold:.4g}"),
                *(t.before and t.before.text(), t.after and t.after.text()),
            )
            for t in result.thresholds
        ],
    )
    say(*(f"{each.question}: {each.reason}." for each in result.thresholds if each.reason))
    return say("The kappa after it is cross-fitted, so no trace is scored on its own label.")
