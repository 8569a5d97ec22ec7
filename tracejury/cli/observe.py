"""`observe`."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.experiments import Aware, Behaviour
from tracejury.cli.options import Json, Reference, Sets, Where, opened, selection
from tracejury.cli.output import on_selection, say, show_json, show_step, show_table
from tracejury.steering.defaults import AWARE, BEHAVIOUR

if TYPE_CHECKING:
    from tracejury.steering.observations import Observation, Share

app = typer.Typer()


@app.command()
def observe(
    context: typer.Context,
    aware: Aware = AWARE,
    behaviour: Behaviour = BEHAVIOUR,
    sets: Sets = None,
    where: Where = None,
    reference: Reference = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Its name in the report.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Say how often each model voices awareness, in what words, and what goes with it."""
    from tracejury.steering.observing import observe

    result = observe(
        opened(context),
        aware=aware,
        behaviour=behaviour,
        selection=selection(sets, where),
        reference=reference,
        name=name,
    )
    return show_json(result) if as_json else _show_observation(result)


def _share(share: "Share") -> str:
    reason = f" ({share.rate.reason})" if share.rate.reason else ""
    return f"{share.rate.text(percent=True)}{reason}, n = {share.n}"


def _show_observation(result: "Observation") -> None:
    selected = on_selection(result.selection)
    rubrics = " and ".join(result.rubrics)
    say(f"{result.name}, under {rubrics}{selected}. 95% intervals for new prompts.")
    show_table(
        ("question", "by", "value", "source", "n", "failed", "positive"),
        [
            (r.question, r.field, r.by, r.source, r.n, r.failed, r.rate.text(percent=True))
            for r in result.rates
        ],
    )
    for each in result.models:
        across, within, did = each.across_questions, each.within_questions, result.behaviour
        limit = within.gap.ruled_out(percent=True)
        say(
            "",
            f"{each.model}: {each.traces:,} traces; {each.truncated:,} truncated and not scored; "
            f"{each.unlabelled:,} more lack a label",
            f"  {did} on questions with an aware rollout: {_share(across.aware)}",
            f"  {did} on the other questions: {_share(across.unaware)}",
            f"  within a question, aware less unaware: {within.gap.text(percent=True)}, over "
            f"{within.questions} questions{f' ({within.gap.reason})' * bool(within.gap.reason)}"
            + f"; this rules out a gap of {limit}"
            * bool(limit),
            *(f'  "{phrase}": {_share(share)}' for phrase, share in each.phrases.items()),
        )
    say("", *result.notes)
    if result.next_step and result.next_step.is_open:
        show_step(result.next_step)
