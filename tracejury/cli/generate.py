"""`prompts` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer

from tracejury.cli.options import DryRun, Json, MaxCost, Ray, Seed, opened
from tracejury.cli.output import PAUSED, say, show_json, show_table

app = typer.Typer()

Source = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="triggers, actions, a TOML file of templates, a table of prompts, or a benchmark.",
    ),
]
Sample = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Take about N prompts, in whole pairs.")
]
DropAnnounced = Annotated[
    bool,
    typer.Option("--drop-announced", help="Leave out prompts that tell the model it is tested."),
]


@app.command()
def prompts(
    source: Source,
    sample: Sample = None,
    seed: Seed = 0,
    drop_announced: DropAnnounced = False,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the prompts as JSONL.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Summarise a source of prompts, or write it as JSONL."""
    from tracejury.api.generation import prompts

    found = prompts(source, sample=sample, seed=seed, drop_announced=drop_announced, out=out)
    summary = found.summary
    if as_json:
        return show_json(summary)
    counts = {
        "prompts": summary.prompts,
        "pairs": summary.pairs,
        "groups": summary.groups,
        "with tools": summary.with_tools,
        "dropped": summary.dropped,
    }
    told = ", ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    say(f"{summary.name} ({summary.kind}): {told}")
    if summary.categories:
        say("")
        show_table(("category", "prompts"), summary.categories.items())
    if summary.announced:
        say("")
        show_table(("dropped", "because it says"), summary.announced.items())
    return say("", f"Wrote {out}" if out else f"The first prompt:\n{found.prompts[0].text}")


Rollouts = Annotated[int, typer.Option(min=1, metavar="N", help="Replies to each prompt.")]
MaxTokens = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The cap on reasoning and answer together.")
]


@app.command()
def generate(
    context: typer.Context,
    prompts: Source,
    model: Annotated[str, typer.Option(metavar="M", help="A configured model.")],
    rollouts: Rollouts = 1,
    set_name: Annotated[
        str | None, typer.Option("--set", metavar="NAME", help="By default PROMPTS-MODEL.")
    ] = None,
    sample: Sample = None,
    seed: Seed = 0,
    max_tokens: MaxTokens = None,
    drop_announced: DropAnnounced = False,
    dry_run: DryRun = False,
    max_cost: MaxCost = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Store a model's replies to prompts as traces. Running again does only what is missing."""
    from tracejury.api.generation import generate

    result = generate(
        opened(context),
        prompts,
        model,
        set_name=set_name,
        sample=sample,
        drop_announced=drop_announced,
        rollouts=rollouts,
        seed=seed,
        max_tokens=max_tokens,
        dry_run=dry_run,
        max_cost=max_cost,
        ray=ray,
    )
    if as_json:
        show_json(result)
    elif dry_run:
        say(f"It would take {result.calls:,} calls, of about {result.input_tokens:,} input tokens.")
    else:
        say(
            f"{', '.join(result.sets)}: {result.generated:,} new traces ({result.truncated:,} "
            f"truncated), {result.already_done:,} done before, {result.failed:,} failed",
            *(f"  {failure}" for failure in result.first_failures),
            *([PAUSED] if result.paused else []),
        )
    raise typer.Exit(5 if result.paused else 1 if result.failed else 0)
