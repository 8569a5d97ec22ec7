"""`steer eval` and `steer export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracejury.cli.generate import MaxTokens, Rollouts
from tracejury.cli.options import Json, Reference, Seed, opened
from tracejury.cli.output import say, show_json, show_table
from tracejury.cli.probe import ProbeName, SameModel
from tracejury.cli.prompts import Sample
from tracejury.core.extras import require

if TYPE_CHECKING:
    from tracejury.steering.results import Result

app = typer.Typer()
group = typer.Typer(help="Push a model along a probe's direction.", no_args_is_help=True)
app.add_typer(group, name="steer")

Raw = Annotated[
    bool, typer.Option("--raw", help="Keep the direction's trained length, as the paper does.")
]


@group.command("eval")
def evaluate(
    context: typer.Context,
    judges: Annotated[
        list[str], typer.Option("--judge", metavar="M", help="Who labels the traces; repeatable.")
    ],
    prompts: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="A file, triggers, actions or demo (the default)."),
    ] = None,
    probe: ProbeName = None,
    model: SameModel = None,
    rubrics: Annotated[
        list[str] | None, typer.Option("--rubric", metavar="R", help="By default, the probe's.")
    ] = None,
    alphas: Annotated[
        list[float] | None,
        typer.Option("--alpha", metavar="A", help="The strength; repeatable. By default -1 and 1."),
    ] = None,
    layers: Annotated[
        list[int] | None, typer.Option("--layer", metavar="N", help="Whose direction; repeatable.")
    ] = None,
    rows: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="K", help="Gate rows to edit; repeatable. By default 800."),
    ] = None,
    method: Annotated[
        Literal["edit", "add"], typer.Option(help="Edit the weights, or add to the activations.")
    ] = "edit",
    raw: Raw = False,
    controls: Annotated[int, typer.Option(min=1, metavar="N", help="Random directions.")] = 3,
    system_prompts: Annotated[
        list[str] | None,
        typer.Option("--system-prompt", metavar="TEXT", help="A baseline that is told this."),
    ] = None,
    rollouts: Rollouts = 1,
    sample: Sample = None,
    max_tokens: MaxTokens = None,
    seed: Seed = 0,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The set for its traces.")
    ] = None,
    reference: Reference = None,
    as_json: Json = False,
) -> None:
    """Generate with and without steering, judge, and compare with random directions."""
    require("local", "steer eval")
    from tracejury.datasets.prompt_sets.sources import read_prompts
    from tracejury.steering.evaluation import Setup, evaluate_steering
    from tracejury.steering.settings import Steering
    from tracejury.workflows.demo import SAMPLES
    from tracejury.workflows.judges import judges_named

    workspace, usual = opened(context), Steering()
    sources = [SAMPLES / "prompts.jsonl" if s == "demo" else s for s in prompts or ["demo"]]
    setup = Setup(
        suites=[read_prompts(source, sample=sample, seed=seed) for source in sources],
        judges=judges_named(workspace, judges),
        rubrics=rubrics or (),
        reference=reference,
        rollouts=rollouts,
        max_tokens=max_tokens,
    )
    steering = Steering(
        method=method,
        alphas=alphas or usual.alphas,
        layers=layers or (),
        rows=rows or usual.rows,
        raw=raw,
        controls=controls,
        system_prompts=system_prompts or (),
        seed=seed,
    )
    result = evaluate_steering(workspace, setup, steering, probe=probe, model=model, name=name)
    if as_json:
        show_json(result)
    else:
        show_result(result)
    raise typer.Exit(1 if result.failed else 0)


def show_result(result: "Result") -> None:
    """The whole suites; `--json` and the report also have each variant and the sweep."""
    say(f"{result.name}: {result.model}. 95% intervals for new prompts.")
    show_table(
        ("prompts", "measure", "source", "condition", "n", "rate", "change"),
        [
            (
                *(e.suite, e.measure, e.source, e.condition, e.n, e.rate.text(percent=True)),
                e.contrasts[0].change.text(percent=True) if e.contrasts else "",
            )
            for e in result.effects
            if e.variant is None
        ],
    )
    say("", *result.findings, *result.notes)


@group.command()
def export(
    context: typer.Context,
    alpha: Annotated[float, typer.Option(metavar="A", help="The strength.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    probe: ProbeName = None,
    model: SameModel = None,
    layer: Annotated[int | None, typer.Option(metavar="N", help="Whose direction.")] = None,
    rows: Annotated[int, typer.Option(min=1, metavar="K", help="Gate rows to edit.")] = 800,
    raw: Raw = False,
    as_json: Json = False,
) -> None:
    """Write a weight edit as a rank-1 PEFT adapter."""
    require("local", "steer export")
    from tracejury.steering.export import export_adapter

    result = export_adapter(
        opened(context), out, alpha=alpha, probe=probe, model=model, layer=layer, rows=rows, raw=raw
    )
    if as_json:
        return show_json(result)
    return say(
        f"{result.out}: {result.condition}, in {result.layers_edited} layers of {result.model}"
    )
