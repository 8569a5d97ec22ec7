"""`agreement` and `rates`."""

from typing import Annotated, Literal

import typer

from tracejury.cli.measures_text import (
    heading,
    show_agreement,
    show_answers,
    show_grades,
    show_rates,
)
from tracejury.cli.options import (
    By,
    Details,
    Json,
    Questions,
    Reference,
    RubricName,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_step

app = typer.Typer()

ScopeName = Annotated[
    Literal["traces", "prompts"],
    typer.Option(help="Give intervals for these traces, or for new prompts like them."),
]
Assisted = Annotated[
    bool, typer.Option("--assisted", help="Also use answers given while seeing the judges.")
]
HandPicked = Annotated[
    bool, typer.Option("--hand-picked", help="Also use the answers to hand-picked batches.")
]
Jury = Annotated[
    Literal["majority", "dawid-skene", "best"] | None,
    typer.Option(help="Add the judges' joint label as the rater `jury`."),
]
_SCOPES = {"traces": "95% intervals for these traces.", "prompts": "95% intervals for new prompts."}


@app.command()
def agreement(
    context: typer.Context,
    rubric: RubricName,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    scope: ScopeName = "traces",
    jury: Jury = None,
    assisted: Assisted = False,
    hand_picked: HandPicked = False,
    questions: Questions = None,
    spans: Annotated[bool, typer.Option("--spans", help="Measure agreement on evidence.")] = False,
    alt_test: Annotated[
        float | None,
        typer.Option(metavar="EPSILON", help="Test whether each judge may replace a person."),
    ] = None,
    min_kappa: Annotated[
        float | None,
        typer.Option(metavar="X", help="Exit with 4 unless every judge reaches this kappa."),
    ] = None,
    judges: Annotated[
        list[str] | None,
        typer.Option("--judge", metavar="M", help="Hold only this judge to it; repeatable."),
    ] = None,
    pairs: Annotated[
        bool | None,
        typer.Option(help="Pair each person with each rater. By default for --json, or up to 8."),
    ] = None,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Say how far each judge agrees with people, and raters with each other."""
    from tracejury.api.measures import measure_agreement

    result = measure_agreement(
        opened(context),
        rubric,
        selection=selection(sets, where),
        hand_picked=hand_picked,
        reference=reference,
        scope=scope,
        assisted=assisted,
        questions=questions or (),
        jury=jury,
        alt_test=alt_test,
        spans=spans,
        min_kappa=min_kappa,
        judges=judges or (),
        pairs=True if as_json and pairs is None else pairs,
    )
    misses = result.minimum.misses if result.minimum else []
    if as_json:
        show_json(result)
    else:
        show_grades(result.answers, details=details)
        say(f"{heading(result)} {_SCOPES[scope]}")
        show_agreement(result, every_pair=bool(pairs), details=details)
        if spans and not result.spans:
            say("No two raters have marked spans for a positive label.")
        say(*(f"Below --min-kappa {min_kappa}: {miss}." for miss in misses))
        show_step(result.next_step)
    raise typer.Exit(4 if misses else 0)


@app.command()
def rates(
    context: typer.Context,
    rubric: RubricName,
    by: By = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Compare the values of --by with this one.")
    ] = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    scope: ScopeName = "traces",
    jury: Jury = None,
    assisted: Assisted = False,
    hand_picked: HandPicked = False,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Give each judge's rate or mean score, and the one corrected by review."""
    from tracejury.api.measures import measure_rates

    result = measure_rates(
        opened(context),
        rubric,
        by=by,
        baseline=baseline,
        selection=selection(sets, where),
        hand_picked=hand_picked,
        reference=reference,
        scope=scope,
        assisted=assisted,
        jury=jury,
    )
    if as_json:
        return show_json(result)
    show_answers(result.answers, details=details)
    say(f"{heading(result)} {_SCOPES[scope]}", "")
    show_rates(result, details=details)
    return show_step(result.next_step)
