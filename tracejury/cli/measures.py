"""`agreement` and `rates`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracejury.cli.options import By, Json, Reference, RubricName, Sets, Where, opened, selection
from tracejury.cli.output import say, show_json, show_table

if TYPE_CHECKING:
    from tracejury.annotate.agreement import Agreement
    from tracejury.annotate.rates import RateTable
    from tracejury.stats.estimate import Estimate

app = typer.Typer()

ScopeName = Annotated[
    Literal["traces", "prompts"],
    typer.Option(help="Intervals speak of these traces, or of new prompts like them."),
]


@app.command()
def agreement(
    context: typer.Context,
    rubric: RubricName,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    scope: ScopeName = "traces",
    as_json: Json = False,
) -> None:
    """Measure how far raters agree, weighted by how the review sample was drawn."""
    from tracejury.annotate.agreement import measure_agreement

    result = measure_agreement(
        opened(context), rubric, reference=reference, selection=selection(sets, where), scope=scope
    )
    if as_json:
        return show_json(result)
    say(f"{result.rubric}. Reference: {result.reference}. 95% intervals for these {scope}.")
    return show_agreement(result)


def show_agreement(result: "Agreement") -> None:
    for question in dict.fromkeys(pair.question for pair in result.pairs):
        pairs = [pair for pair in result.pairs if pair.question == question]
        say("", question)
        show_table(
            ("a", "b", "n", "failed", "basis", "agreement", "kappa", "binary kappa"),
            [
                (
                    *(p.a, p.b, p.n, p.failed, p.basis, p.agreement.text(percent=True)),
                    *(p.kappa.text(), p.binary_kappa.text()),
                )
                for p in pairs
            ],
        )
        if measured := [pair for pair in pairs if pair.b == "reference"]:
            say(
                "",
                f"Reference prevalence: {measured[0].prevalence.text(percent=True)}",
            )
            show_table(
                ("rater", "precision", "recall", "AUROC"),
                [
                    (
                        *(p.a, p.precision.text(percent=True), p.recall.text(percent=True)),
                        p.scores and p.scores.auroc.text(),
                    )
                    for p in measured
                ],
            )
    estimates = [each for p in result.pairs for each in (p.kappa, p.precision, p.recall)]
    show_notes(result.notes, estimates)


@app.command()
def rates(
    context: typer.Context,
    rubric: RubricName,
    by: By = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    scope: ScopeName = "traces",
    as_json: Json = False,
) -> None:
    """Give each judge's rate of positive labels, and the rate corrected by review."""
    from tracejury.annotate.rates import measure_rates

    result = measure_rates(
        opened(context),
        rubric,
        by=by,
        reference=reference,
        selection=selection(sets, where),
        scope=scope,
    )
    if as_json:
        return show_json(result)
    say(f"{result.rubric}. Reference: {result.reference}. 95% intervals for these {scope}.", "")
    return show_rates(result)


def show_rates(result: "RateTable") -> None:
    show_table(
        ("question", "source", result.field or "", "n", "failed", "rate"),
        [
            (r.question, r.source, r.by, r.n, r.failed, r.rate.text(percent=True))
            for r in result.rates
        ],
    )
    if result.differences:
        say("", "Differences, with intervals for new prompts")
        show_table(
            ("question", "source", result.field or "", "less", "difference"),
            [
                (d.question, d.source, d.by, d.baseline, d.difference.text(percent=True))
                for d in result.differences
            ],
        )
    estimates = [*(r.rate for r in result.rates), *(d.difference for d in result.differences)]
    show_notes(result.notes, estimates)


def show_notes(notes: Iterable[str], estimates: Iterable["Estimate"] = ()) -> None:
    reasons = dict.fromkeys(f"Undefined where {each.reason}." for each in estimates if each.reason)
    if lines := [*notes, *reasons]:
        say("", *lines)
