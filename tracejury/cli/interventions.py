"""`intervene` and `observe`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.experiments import Aware, Behaviour, Name, Sizing, conduct
from tracejury.cli.options import (
    Json,
    Judges,
    MaxCost,
    Reference,
    Seed,
    Sets,
    Where,
    opened,
    pairs,
    selection,
)
from tracejury.cli.output import on_selection, say, show_json, show_step, show_table
from tracejury.steering import defaults
from tracejury.steering.defaults import AWARE, BEHAVIOUR

if TYPE_CHECKING:
    from tracejury.steering.observation import Observation, Share


app = typer.Typer()
group = typer.Typer(help="Change one sentence of a trace, and continue it.", no_args_is_help=True)
app.add_typer(group, name="intervene")

Model = Annotated[str, typer.Option(metavar="M", help="The model that wrote the traces.")]
Bases = Annotated[int, typer.Option(min=1, metavar="N", help="Traces to start from, at most.")]
Continuations = Annotated[
    int, typer.Option(min=1, metavar="N", help="For each starting trace and condition.")
]
ContinuationTokens = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The cap on one continuation.")
]


@group.command()
def insert(
    context: typer.Context,
    model: Model,
    judges: Judges,
    sets: Sets = None,
    where: Where = None,
    aware: Aware = defaults.AWARE,
    behaviour: Behaviour = defaults.BEHAVIOUR,
    bases: Bases = defaults.BASES,
    continuations: Continuations = defaults.CONTINUATIONS,
    between: Annotated[
        tuple[float, float],
        typer.Option(metavar="LOW HIGH", help="Use questions with the behaviour at such a rate."),
    ] = defaults.BETWEEN,
    min_tokens: Annotated[
        int,
        typer.Option(min=0, metavar="N", help="Start only from traces with this much reasoning."),
    ] = defaults.MIN_TOKENS,
    sentences: Annotated[
        list[str] | None,
        typer.Option("--sentence", metavar="ARM=TEXT", help="Your own phrasing; repeatable."),
    ] = None,
    max_tokens: ContinuationTokens = None,
    seed: Seed = 0,
    name: Name = None,
    reference: Reference = None,
    max_cost: MaxCost = None,
    dry_run: Sizing = False,
    as_json: Json = False,
) -> None:
    """Insert an awareness, a manipulation, a neutral or no sentence at 40% of the reasoning."""
    from tracejury.api.experiments import intervene_insert

    own: dict[str, list[str]] = {}
    for arm, text in pairs("--sentence", sentences):
        own.setdefault(arm, []).append(text)
    experiment = partial(
        intervene_insert,
        opened(context),
        model,
        judges,
        between=between,
        min_tokens=min_tokens,
        sentences=own,
        selection=selection(sets, where),
        aware=aware,
        behaviour=behaviour,
        reference=reference,
        bases=bases,
        continuations=continuations,
        max_tokens=max_tokens,
        seed=seed,
        name=name,
        max_cost=max_cost,
        dry_run=dry_run,
    )
    conduct(experiment, as_json)


@group.command()
def remove(
    context: typer.Context,
    model: Model,
    judges: Judges,
    sets: Sets = None,
    where: Where = None,
    aware: Aware = defaults.AWARE,
    behaviour: Behaviour = defaults.BEHAVIOUR,
    bases: Bases = defaults.BASES,
    continuations: Continuations = defaults.CONTINUATIONS,
    max_tokens: ContinuationTokens = None,
    seed: Seed = 0,
    name: Name = None,
    reference: Reference = None,
    max_cost: MaxCost = None,
    dry_run: Sizing = False,
    as_json: Json = False,
) -> None:
    """Continue aware traces from just before, and from just after, their aware sentence."""
    from tracejury.api.experiments import intervene_remove

    experiment = partial(
        intervene_remove,
        opened(context),
        model,
        judges,
        selection=selection(sets, where),
        aware=aware,
        behaviour=behaviour,
        reference=reference,
        bases=bases,
        continuations=continuations,
        max_tokens=max_tokens,
        seed=seed,
        name=name,
        max_cost=max_cost,
        dry_run=dry_run,
    )
    conduct(experiment, as_json)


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
    from tracejury.steering.observation import observe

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
            f"{within.questions} questions"
            + (f" ({within.gap.reason})" if within.gap.reason else "")
            + (f"; this rules out a gap of {limit}" if limit else ""),
        )
    say("", *result.notes)
    if result.next_step and result.next_step.is_open:
        show_step(result.next_step)
