"""`review sample`, and the group that the review tools add their commands to."""

from typing import Annotated

import typer

from tracejury.cli.options import By, Json, RubricName, Seed, Sets, Where, opened, selection
from tracejury.cli.output import say, show_json, show_table

app = typer.Typer()
group = typer.Typer(help="Draw traces for review, and collect the answers.", no_args_is_help=True)
app.add_typer(group, name="review")


@group.command()
def sample(
    context: typer.Context,
    rubric: RubricName,
    size: Annotated[int, typer.Option(min=1, metavar="N", help="How many traces to draw.")],
    seed: Seed = 0,
    sets: Sets = None,
    where: Where = None,
    by: By = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Stratify on this question alone.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Draw disagreements and a calibration sample of agreements, with known chances."""
    from tracejury.annotate.sampling import sample_for_review

    result = sample_for_review(
        opened(context),
        rubric,
        size,
        seed=seed,
        selection=selection(sets, where),
        question=question,
        by=by,
    )
    if as_json:
        return show_json(result)
    say(f"{result.batch}: {len(result.traces)} of {result.population:,} traces, {result.rubric}")
    show_table(
        ("traces", "drawn", "chance", "stratum"),
        [(s.population, s.drawn, f"{s.drawn / s.population:.1%}", s.name) for s in result.strata],
    )
    return say(f"Next: tracejury argilla up, then tracejury review push {result.batch}")
