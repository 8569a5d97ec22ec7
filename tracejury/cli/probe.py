"""`probe train`, `probe score` and `probe show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracejury.cli.exports import Balance, MaxError, MinQuality
from tracejury.cli.options import (
    Details,
    Json,
    Ray,
    Reference,
    Seed,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import on_selection, plain, say, show_json, show_table

if TYPE_CHECKING:
    from tracejury.probing.probe import Manifest
    from tracejury.probing.probe_scores import ProbeScores
    from tracejury.probing.token_scores import TokenScores

app = typer.Typer()
group = typer.Typer(
    help="Train linear probes on curated spans or on a condition.", no_args_is_help=True
)
app.add_typer(group, name="probe")

ProbeName = Annotated[
    str | None, typer.Option(metavar="NAME", help="A probe; needed if there are several.")
]
SameModel = Annotated[
    str | None, typer.Option(metavar="M", help="The probe's model, if it now has another name.")
]
Contrast = Annotated[
    str | None,
    typer.Option(metavar="FIELD=A,B", help="Two conditions, the positive one first."),
]


@group.command()
def train(
    context: typer.Context,
    model: Annotated[str, typer.Option(metavar="M", help="The configured model to probe.")],
    rubric: Annotated[
        str | None, typer.Option(metavar="R", help="With --question: the workspace's gold spans.")
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="The question to probe.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Or a dataset from `export spans`.")
    ] = None,
    contrast: Contrast = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="By default, the question's.")
    ] = None,
    method: Annotated[
        Literal["logistic", "paper", "means"],
        typer.Option(help="Logistic regression, the paper's SGD, or a difference of means."),
    ] = "logistic",
    position: Annotated[
        Literal["span_mean", "span_last", "prompt_last", "reasoning_end"] | None,
        typer.Option(help="Where it reads: span_mean, or for a contrast prompt_last."),
    ] = None,
    compare_positions: Annotated[
        bool, typer.Option("--compare-positions", help="Also try the other three.")
    ] = False,
    transfer: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Also test on this export; repeatable.")
    ] = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    min_quality: MinQuality = "any",
    max_error: MaxError = 0.1,
    balance: Balance = False,
    seed: Seed = 0,
    ray: Ray = None,
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Fit a probe at every layer, choose one on dev, and score it on test beside its controls."""
    from tracejury.api.probes import probe_train

    manifest = probe_train(
        opened(context),
        model,
        rubric=rubric,
        question=question,
        data=data,
        contrast=contrast,
        name=name,
        method=method,
        position=position,
        compare_positions=compare_positions,
        transfer=transfer or (),
        reference=reference,
        selection=selection(sets, where),
        min_quality=min_quality,
        max_error=max_error,
        balance=balance,
        seed=seed,
        ray=ray,
    )
    return show_json(manifest) if as_json else show_probe(manifest, details=details)


def show_probe(probe: "Manifest", *, details: bool = False) -> None:
    say(
        f"Probe {probe.name} on {probe.checkpoint}, layer {probe.layer} of {len(probe.layers) - 1}"
        f"{on_selection(probe.selection)}. {probe.verdict}",
        *probe.findings,
        "",
    )
    others = [each for each in probe.others if details or not each.auroc.reason]
    show_table(
        ("on test spans", "n", "AUROC", "balanced accuracy", "probe's lead in AUROC"),
        [
            ("probe", probe.scored_spans, probe.auroc.text(), probe.accuracy.text(), ""),
            *(
                (c.name, c.n, c.auroc.text(), *(e and e.text() for e in (c.accuracy, c.lead)))
                for c in others
            ),
        ],
    )
    if details:
        _show_scores(probe)
        sizes = ", ".join(f"{s} {n['positive']}+{n['negative']}" for s, n in probe.spans.items())
        say(
            "",
            f"Method {probe.method}, position {probe.position}, threshold {probe.threshold:.3g}. "
            f"Positive+negative spans: {sizes}.",
            *(f"Undefined for {c.name}: {c.auroc.reason}." for c in others if c.auroc.reason),
        )
    say("", *probe.notes)


def _show_scores(scores: "Manifest | ProbeScores") -> None:
    rows = [
        (each.name, each.n, each.auroc.text(), each.kappa.text(), each.recall.text(percent=True))
        for each in scores.traces
    ]
    for each in (each for each in scores.unvoiced if not each.auroc.reason):
        rows.append((f"probe, {each.name}", each.n, each.auroc.text(), "", ""))
        rows.append((f"words, {each.name}", each.n, each.words.text(), "", ""))
    if rows:
        say("")
        show_table(("on test traces", "n", "AUROC", "kappa", "recall at 1% false alarms"), rows)


@group.command()
def score(
    context: typer.Context,
    probe: ProbeName = None,
    rubric: Annotated[
        str | None, typer.Option(metavar="R", help="By default the probe's own.")
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Its labels say which traces voice it.")
    ] = None,
    contrast: Contrast = None,
    model: SameModel = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Say whether a probe sees more than the words do, where nothing is voiced."""
    from tracejury.api.probes import probe_score

    scores = probe_score(
        opened(context),
        probe=probe,
        rubric=rubric,
        question=question,
        contrast=contrast,
        model=model,
        reference=reference,
        selection=selection(sets, where),
    )
    if as_json:
        return show_json(scores)
    selected = on_selection(scores.selection)
    say(f"Probe {scores.probe}, by {scores.question} of {scores.rubric}{selected}.")
    say(*(each.verdict for each in scores.unvoiced))
    _show_scores(scores)
    return say(*scores.notes)


@group.command()
def show(
    context: typer.Context,
    trace: Annotated[str, typer.Argument(help="A trace's id.")],
    probe: ProbeName = None,
    set_name: Annotated[
        str | None, typer.Option("--set", metavar="NAME", help="Its set, if the id is in several.")
    ] = None,
    layer: Annotated[int | None, typer.Option(metavar="N", help="By default, the best.")] = None,
    model: SameModel = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML page.")] = None,
    as_json: Json = False,
) -> None:
    """Colour a trace token by token with the probe's probability."""
    from tracejury.api.probes import probe_show

    colouring = probe_show(
        opened(context), trace, probe=probe, set_name=set_name, model=model, layer=layer, out=out
    )
    if as_json:
        return show_json(colouring)
    return say(f"The page is {out}") if out else _show_colours(colouring)


def _show_colours(colouring: "TokenScores") -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console()
    say(f"{colouring.set}/{colouring.trace} by {colouring.probe}, layer {colouring.layer}")
    for title, tokens in colouring.passages:
        text = Text()
        for token in tokens:
            words, pale = plain(token.text), round(255 - 170 * token.probability)
            if console.color_system is None:  # a pipe or a file
                text.append(f"[{words}]" if token.probability >= 0.5 else words)
            else:
                text.append(words, f"black on rgb(255,{(255 + pale) // 2},{pale})")
        say("", f"{title}:")
        console.print(text, soft_wrap=True)
