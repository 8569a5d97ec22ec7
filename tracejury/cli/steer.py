"""`steer scan`, `steer eval` and `steer export`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.experiments import Name, Sizing, conduct
from tracejury.cli.generate import MaxTokens, Rollouts, Sample
from tracejury.cli.options import (
    Details,
    Json,
    Judges,
    MaxCost,
    Reference,
    Seed,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_next, show_table
from tracejury.cli.probe import ProbeName, SameModel
from tracejury.core.hints import command
from tracejury.steering import defaults

if TYPE_CHECKING:
    from tracejury.core.workspace import Workspace
    from tracejury.steering.results import Dose, Scan

app = typer.Typer()
group = typer.Typer(help="Push a model along a probe's direction.", no_args_is_help=True)
app.add_typer(group, name="steer")

Raw = Annotated[
    bool, typer.Option("--raw", help="Keep the direction's trained length, as the paper does.")
]
Relative = Annotated[
    bool, typer.Option("--relative", help="For add: alpha is a share of the activations' length.")
]
Rows = Annotated[
    list[int] | None,
    typer.Option(min=1, metavar="K", help="Gate rows to edit; repeatable. By default 800."),
]
Layers = Annotated[
    list[str] | None,
    typer.Option("--layer", metavar="N", help="A layer, or several at once as 10-20; repeatable."),
]
Controls = Annotated[
    int, typer.Option(min=1, metavar="N", help="Random directions to compare with.")
]


@group.command("scan")
def scan_settings(
    context: typer.Context,
    probe: ProbeName = None,
    model: SameModel = None,
    alphas: Annotated[
        list[float] | None,
        typer.Option("--alpha", metavar="A", help="Repeatable. By default five of each sign."),
    ] = None,
    layers: Layers = None,
    rows: Rows = None,
    method: Annotated[
        defaults.Method | None, typer.Option(help="By default edit and add, where both work.")
    ] = None,
    raw: Raw = False,
    relative: Relative = False,
    controls: Controls = defaults.CONTROLS,
    spans: Annotated[
        int, typer.Option(min=2, metavar="N", help="Read this many dev spans of each class.")
    ] = defaults.SPANS,
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take them from `export spans`, not from the workspace."),
    ] = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    seed: Seed = 0,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="By default, PROBE-METHOD.")
    ] = None,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Choose settings by what they do to the likelihood of held-out spans. It generates nothing."""
    from tracejury.api.experiments import steer_scan

    scan = steer_scan(
        opened(context),
        probe=probe,
        model=model,
        alphas=alphas or (),
        layers=layers or (),
        rows=rows or [defaults.ROWS],
        method=method,
        raw=raw,
        relative=relative,
        controls=controls,
        spans=spans,
        data=data,
        reference=reference,
        selection=selection(sets, where),
        seed=seed,
        name=name,
    )
    return show_json(scan) if as_json else _show_scan(scan, details, opened(context))


def _show_scan(scan: "Scan", details: bool, workspace: "Workspace") -> None:
    """Of the random directions, only those beside a chosen setting."""
    from tracejury.core.likely_names import judge_flag, likely_judge, likely_rubric

    say(
        f"{scan.name}: {scan.model}.",
        *scan.findings,
        "",
        f"The change in a token's log-probability, in {scan.spans['positive']} positive and "
        f"{scan.spans['negative']} negative dev spans:",
    )
    chosen = {(dose.alpha, dose.where) for dose in scan.doses if dose.chosen}
    show_table(
        ("condition", "positive", "negative", "other text", "gap", ""),
        [
            (
                d.condition,
                *(None if x is None else f"{x:+z.3f}" for x in (d.positive, d.negative, d.other)),
                d.gap.text(),
                _remark(d),
            )
            for d in scan.doses
            if (details and not d.control) or (d.alpha, d.where) in chosen
        ],
    )
    say("", *scan.notes)
    rubric = scan.rubric or likely_rubric(workspace) or ""
    named = [] if scan.rubric else ["--rubric", rubric]  # a contrast has none of its own
    judge = judge_flag(likely_judge(workspace, rubric))
    show_next(command("steer eval", "--scan", scan.name, *named, *judge).shell)


def _remark(dose: "Dose") -> str:
    if dose.chosen:
        return "chosen"
    return "damages the text" if dose.damaging else ""


@group.command("eval")
def evaluate(
    context: typer.Context,
    judges: Judges,
    prompts: Annotated[
        list[str] | None,
        typer.Option(metavar="SOURCE", help="As for generate; repeatable. By default the demo's."),
    ] = None,
    probe: ProbeName = None,
    model: SameModel = None,
    rubrics: Annotated[
        list[str] | None,
        typer.Option("--rubric", metavar="R", help="Repeatable. By default the probe's."),
    ] = None,
    alphas: Annotated[
        list[float] | None,
        typer.Option("--alpha", metavar="A", help="The strength; repeatable. By default -1 and 1."),
    ] = None,
    layers: Layers = None,
    rows: Rows = None,
    method: Annotated[
        defaults.Method,
        typer.Option(help="Edit the weights, add to the activations, or project out of them."),
    ] = "edit",
    raw: Raw = False,
    relative: Relative = False,
    scan: Annotated[
        str | None, typer.Option(metavar="NAME", help="Take the settings that this scan chose.")
    ] = None,
    controls: Controls = defaults.CONTROLS,
    system_prompts: Annotated[
        list[str] | None,
        typer.Option(
            "--system-prompt", metavar="TEXT", help="Add a baseline that is told this; repeatable."
        ),
    ] = None,
    rollouts: Rollouts = 1,
    sample: Sample = None,
    max_tokens: MaxTokens = None,
    seed: Seed = 0,
    name: Name = None,
    reference: Reference = None,
    max_cost: MaxCost = None,
    dry_run: Sizing = False,
    as_json: Json = False,
) -> None:
    """Generate with and without steering, judge, and compare with random directions."""
    from tracejury.api.experiments import steer_eval

    experiment = partial(
        steer_eval,
        opened(context),
        judges,
        prompts=prompts or (),
        probe=probe,
        model=model,
        rubrics=rubrics or (),
        alphas=alphas or defaults.ALPHAS,
        layers=layers or (),
        rows=rows or [defaults.ROWS],
        method=method,
        raw=raw,
        relative=relative,
        scan=scan,
        controls=controls,
        system_prompts=system_prompts or (),
        rollouts=rollouts,
        sample=sample,
        max_tokens=max_tokens,
        seed=seed,
        name=name,
        reference=reference,
        max_cost=max_cost,
        dry_run=dry_run,
    )
    conduct(experiment, as_json)


@group.command()
def export(
    context: typer.Context,
    alpha: Annotated[float, typer.Option(metavar="A", help="The strength.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder.")],
    probe: ProbeName = None,
    model: SameModel = None,
    layer: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Take the direction here. By default the probe's best layer."
        ),
    ] = None,
    rows: Annotated[
        int, typer.Option(min=1, metavar="K", help="Gate rows to edit.")
    ] = defaults.ROWS,
    raw: Raw = False,
    as_json: Json = False,
) -> None:
    """Write a weight edit as a rank-1 PEFT adapter."""
    from tracejury.api.experiments import steer_export

    result = steer_export(
        opened(context), out, alpha=alpha, probe=probe, model=model, layer=layer, rows=rows, raw=raw
    )
    if as_json:
        return show_json(result)
    return say(
        f"{result.path}: {result.condition}, in {result.layers_edited} layers of {result.model}"
    )
