"""`export traces`, `export labels`, `export spans`, `export gold` and `export judge`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from tracejury.cli.options import (
    Json,
    Questions,
    Reference,
    RubricName,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_table
from tracejury.core.words import counted

app = typer.Typer()
group = typer.Typer(
    help="Write traces, labels, curated spans or a judge to files.", no_args_is_help=True
)
app.add_typer(group, name="export")

TableFile = Annotated[Path, typer.Option(metavar="FILE", help="JSONL, or .csv, .tsv or .parquet.")]
MinQuality = Annotated[
    Literal["adjudicated", "reviewed", "unanimous", "any"],
    typer.Option(help="Leave out traces whose label is of lower quality."),
]
MaxError = Annotated[
    float,
    typer.Option(
        metavar="SHARE", help="Leave out unsure traces until each class errs this little."
    ),
]
Balance = Annotated[bool, typer.Option("--balance", help="Downsample the larger class.")]


@group.command()
def traces(
    context: typer.Context,
    out: TableFile,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write traces to a file that imports back as the same traces."""
    from tracejury.api.exports import export_traces

    result = export_traces(opened(context), out, selection=selection(sets, where))
    if as_json:
        return show_json(result)
    return say(
        f"Wrote {result.traces:,} traces to {result.path}",
        "Sets: " + ", ".join(f"{name} ({count:,})" for name, count in result.sets.items()),
    )


@group.command()
def labels(
    context: typer.Context,
    rubric: RubricName,
    out: TableFile,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write the current labels, with their spans and failures."""
    from tracejury.api.exports import export_labels

    result = export_labels(opened(context), rubric, out, selection=selection(sets, where))
    if as_json:
        return show_json(result)
    return say(
        f"Wrote {result.labels:,} labels under {result.rubric} to {result.path}"
        + (f", {result.failed:,} of them failures" if result.failed else "")
        + (f", {result.stale:,} stale ones left out" if result.stale else "")
    )


@group.command()
def spans(
    context: typer.Context,
    rubric: RubricName,
    question: Annotated[
        str, typer.Option(metavar="Q", help="Its labels make a span positive or negative.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier export.")],
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    min_quality: MinQuality = "any",
    max_error: MaxError = 0.1,
    positive: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Only this label is positive; repeatable."),
    ] = None,
    negative: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL", help="Only this label is negative; repeatable."),
    ] = None,
    negative_on: Annotated[
        list[str] | None,
        typer.Option(metavar="Q", help="A negative must be negative here too; repeatable."),
    ] = None,
    unit: Annotated[
        Literal["span", "trace", "before"],
        typer.Option(help="A row is evidence, a whole trace, or one cut before its evidence."),
    ] = "span",
    balance: Balance = False,
    keep_all: Annotated[
        bool, typer.Option("--keep-all", help="Thin no class, however large.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="M", help="Add each row's tokens, as this model reads it.")
    ] = None,
    activations: Annotated[
        list[str] | None,
        typer.Option(metavar="LAYER", help="Add its means at 14, or at 10-20; repeatable."),
    ] = None,
    keep_duplicates: Annotated[
        bool, typer.Option("--keep-duplicates", help="Keep spans that have the same text.")
    ] = False,
    license: Annotated[
        str | None, typer.Option(metavar="ID", help="For the card, such as cc-by-4.0.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write positive and negative spans as a dataset, with a manifest and a card."""
    from tracejury.api.exports import export_spans

    result = export_spans(
        opened(context),
        rubric,
        out,
        reference=reference,
        selection=selection(sets, where),
        question=question,
        positive=positive or (),
        negative=negative or (),
        negative_on=negative_on or (),
        min_quality=min_quality,
        max_error=max_error,
        license=license,
        unit=unit,
        balance=balance,
        keep_all=keep_all,
        model=model,
        activations=activations or (),
        keep_duplicates=keep_duplicates,
    )
    if as_json:
        return show_json(result)
    say(f"{result.spans:,} spans of {result.question} under {result.rubric}, in {result.path}")
    rows = [(split, *counts.values()) for split, counts in result.splits.items()]
    show_table(("split", "positive", "negative"), rows)
    say(
        f"{result.from_people:,} have a label from people, and {result.from_models:,} are "
        f"model-labelled. Negatives that no rater cited: {result.sampled:,}.",
        *result.error_lines(),
    )
    left_out = {"trace": result.traces_left_out, "span": result.spans_left_out}
    lines = [(counted(n, noun), why) for noun, each in left_out.items() for why, n in each.items()]
    return show_table(("left out", "the reason, for each"), lines) if lines else None


@group.command()
def gold(
    context: typer.Context,
    rubric: RubricName,
    out: TableFile,
    sets: Sets = None,
    where: Where = None,
    reference: Reference = None,
    questions: Questions = None,
    format: Annotated[
        Literal["rows", "scout"],
        typer.Option(help="With scout, the reviewed labels as a validation set."),
    ] = "rows",
    as_json: Json = False,
) -> None:
    """Write each trace's best label, with its spans, its decision and its history."""
    from tracejury.annotate.measure.label_error import error_text
    from tracejury.api.exports import export_gold

    result = export_gold(
        opened(context),
        rubric,
        out,
        selection=selection(sets, where),
        reference=reference,
        questions=questions or (),
        format=format,
    )
    if as_json:
        return show_json(result)
    counts = [f"{count:,} {quality}" for quality, count in result.qualities.items() if count]
    counts.append(f"{result.open:,} open")
    return say(
        f"Wrote {result.rows:,} gold rows under {result.rubric} to {result.path}",
        f"{', '.join(counts)}; {result.from_models:,} model-labelled",
        *(error_text(each, f"labels for {name}") for name, each in result.label_errors.items()),
        *map(str, result.certificates),
    )


@group.command()
def judge(
    context: typer.Context,
    rubric: RubricName,
    judge: Annotated[
        str, typer.Option(metavar="M", help="A configured model, learned:NAME or probe:NAME.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder, or an earlier export.")],
    with_traces: Annotated[
        bool, typer.Option("--with-traces", help="Add the reviewed traces, for `check DIR`.")
    ] = False,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Write a judge to a folder that runs anywhere, with its measured errors and a card."""
    from tracejury.api.judge_export import export_judge

    result = export_judge(
        opened(context),
        rubric,
        judge,
        out,
        with_traces=with_traces,
        reference=reference,
        selection=selection(sets, where),
    )
    if as_json:
        return show_json(result)
    say(f"Wrote {result.judge} under {result.rubric} to {result.path}")
    for name in result.questions:
        grade = result.grades.get(name)
        errors = f"{grade.grade}. {grade.text}" if grade else "nobody measured its errors."
        say(f"  {name}: {errors}")
    return say(f"Files: {', '.join(result.files)}")
