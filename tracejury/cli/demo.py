"""`demo`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from tracejury.cli.agreement_text import show_agreement, show_answers
from tracejury.cli.iteration import show_change
from tracejury.cli.learn import show_learned
from tracejury.cli.options import Json
from tracejury.cli.output import say, show_json
from tracejury.cli.probe import show_probe
from tracejury.cli.rates_text import show_rates

app = typer.Typer()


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
