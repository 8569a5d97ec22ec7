"""`learn`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import Json, RubricName, Sets, Where, opened, selection
from tracejury.cli.output import on_selection, say, show_filled, show_json, show_next
from tracejury.core.hints import command

if TYPE_CHECKING:
    from tracejury.learning.storage import Learned

app = typer.Typer()


@app.command()
def learn(
    context: typer.Context,
    rubric: RubricName,
    question: Annotated[str, typer.Option(metavar="Q", help="A question with positive labels.")],
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="N", help="The judge is learned:N; by default N is Q."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="RATER", help="Learn from this rater instead of people.")
    ] = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Train a fast judge on reviewed labels and spans, and score it beside the others."""
    from tracejury.api.learning import learn

    result = learn(
        opened(context),
        rubric,
        question,
        name=name,
        reference=reference,
        selection=selection(sets, where),
    )
    if as_json:
        return show_json(result)
    show_learned(result)
    words = ["--rubric", rubric, "--judge", result.judge, "--question", question]
    return show_next(command("judge", *words).shell)


def show_learned(result: "Learned") -> None:
    say(
        f"{result.judge} for {result.question}, {result.rubric}{on_selection(result.selection)}. "
        f"Reference: {result.reference}.",
        f"It learned from {result.positives:,} positive traces ({result.with_spans:,} with spans) "
        f"and {result.negatives:,} negative ones, and from none of the {result.in_test:,} in test "
        "groups.",
        "Cross-validated, so that no trace is scored by a classifier that saw its group:",
    )
    scores = result.scores
    show_filled(
        {
            "left out": [each.left_out for each in scores],
            "judge": [each.judge for each in scores],
            "n": [each.n for each in scores],
            "positive": [each.positives for each in scores],
            "binary kappa": [each.binary_kappa.text() for each in scores],
        }
    )
    say(
        *dict.fromkeys(
            f"Undefined: {why}." for s in result.scores if (why := s.binary_kappa.reason)
        )
    )
    if result.kappa_with_half is not None:
        verdict = "still help" if result.more_labels_help else "help little"
        say(
            f"With half of the labels its kappa is {result.kappa_with_half:z.3f}. "
            f"More labels would probably {verdict}."
        )
    say(*result.notes)
