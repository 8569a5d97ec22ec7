"""`import traces` and `import labels`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import Json, RubricName, opened, pairs
from tracejury.cli.output import say, show_json, show_step
from tracejury.core.errors import InputError, listing
from tracejury.core.records import RaterKind

if TYPE_CHECKING:
    from tracejury.datasets.imports.labels import LabelImport
    from tracejury.datasets.imports.traces import TraceImport

app = typer.Typer()
group = typer.Typer(help="Read traces or labels from files.", no_args_is_help=True)
app.add_typer(group, name="import")

Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="FIELD=COLUMN", help="Read a field from this column; repeatable."
    ),
]
SkipBad = Annotated[
    bool, typer.Option("--skip-bad", help="If some rows are bad, import the rest and exit with 1.")
]
Preview = Annotated[
    bool, typer.Option("--dry-run", help="Say what would be stored; store nothing.")
]
_NOT_STORED = "This was a dry run: nothing was stored."


@group.command("traces")
def import_traces(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Tables or logs, a folder of them, or a pattern."),
    ],
    set_name: Annotated[
        str | None, typer.Option("--set", metavar="NAME", help="By default the file's stem.")
    ] = None,
    mapping: Map = None,
    tag: Annotated[
        list[str] | None,
        typer.Option(metavar="FIELD=VALUE", help="Give every row this value; repeatable."),
    ] = None,
    update_metadata: Annotated[
        bool, typer.Option("--update-metadata", help="Add columns and tags to stored traces.")
    ] = False,
    thinking_delimiters: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="OPEN CLOSE", help="The marks around reasoning inside an answer."),
    ] = None,
    rows: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where the rows are inside a JSON object.")
    ] = None,
    role: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=ROLE", help="Read a role as user, assistant...; repeatable."),
    ] = None,
    skip_bad: SkipBad = False,
    dry_run: Preview = False,
    as_json: Json = False,
) -> None:
    """Read traces from JSONL, JSON, CSV, TSV, XLSX, Parquet, or the logs of agents and APIs."""
    from tracejury.api.imports import import_traces
    from tracejury.core.status import first_judge_step

    workspace = opened(context)
    result = import_traces(
        workspace,
        files,
        set_name=set_name,
        mapping=_once("--map", mapping),
        skip_bad=skip_bad,
        tags=_once("--tag", tag),
        update_metadata=update_metadata,
        dry_run=dry_run,
        thinking_delimiters=thinking_delimiters or (),
        rows=rows,
        roles=_once("--role", role),
    )
    if as_json:
        show_json(result)
    else:
        _show_traces(result)
        if result.added and not dry_run and (step := first_judge_step(workspace)):
            show_step(step)
    raise typer.Exit(1 if result.skipped else 0)


def _show_traces(result: "TraceImport") -> None:
    files: dict[str, list[str]] = {}
    for file, columns in result.mapping.items():
        files.setdefault(_columns(columns), []).append(file)
    found = result.found
    say(
        f"{result.traces:,} traces: {result.added:,} new"
        + _counts(
            {
                "already there": result.traces - result.added,
                "of them updated": result.updated,
                "truncated": result.truncated,
                "repeated rows": result.repeated,
                "bad rows skipped": result.skipped,
            }
        ),
        f"Found {found.steps:,} steps"
        + _counts({"of them tool calls": found.tool_calls})
        + f". Traces with a prompt: {found.with_prompt:,}, reasoning: {found.with_reasoning:,}, "
        + f"an answer: {found.with_answer:,}"
        + (f", several turns: {found.episodes:,}" if found.episodes else ""),
        *(f"{listing(names, most=3)}: {columns}" for columns, names in files.items()),
        *_listed("Sets", result.sets),
        *_listed("Passed over", result.passed_over),
        *_listed("Values added", result.values_added),
        *_listed("Values changed", result.values_changed),
        *([_NOT_STORED] if result.dry_run else []),
    )


@group.command("labels")
def import_labels(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of labels.")],
    rubric: RubricName,
    kind: Annotated[RaterKind, typer.Option(help="Who labelled, for rows without a kind.")],
    batch: Annotated[
        str | None, typer.Option(metavar="B", help="The rows are this review batch's answers.")
    ] = None,
    set_name: Annotated[
        str | None, typer.Option("--set", metavar="NAME", help="The set that the ids refer to.")
    ] = None,
    mapping: Map = None,
    rater: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=COLUMN]",
            help="A rater's column (repeatable), or the one rater of a file that names none.",
        ),
    ] = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="The question of every row.")
    ] = None,
    value: Annotated[
        list[str] | None,
        typer.Option(metavar="FROM=TO", help="Read a value as this label; repeatable."),
    ] = None,
    skip_bad: SkipBad = False,
    dry_run: Preview = False,
    as_json: Json = False,
) -> None:
    """Read labels: one a row, or a column for each rater."""
    from tracejury.api.imports import import_labels

    result = import_labels(
        opened(context),
        file,
        rubric=rubric,
        kind=kind,
        batch=batch,
        set_name=set_name,
        mapping=_once("--map", mapping),
        raters=rater or (),
        question=question,
        values=_once("--value", value),
        skip_bad=skip_bad,
        dry_run=dry_run,
    )
    if as_json:
        show_json(result)
    else:
        _show_labels(file, result)
    raise typer.Exit(1 if result.skipped else 0)


def _show_labels(file: Path, result: "LabelImport") -> None:
    say(
        f"{result.labels:,} labels under {result.rubric}: {result.added:,} new"
        + _counts(
            {
                "replacing an earlier answer": result.changed,
                "already there": result.labels - result.added,
                "failures": result.failed,
                "empty cells": result.empty,
                **{f"{why} left out": count for why, count in result.left_out.items()},
                "bad rows skipped": result.skipped,
            }
        ),
        f"{file}: {_columns(result.mapping)}",
        f"Sets: {', '.join(result.sets)}",
        *_listed("Raters", result.raters),
        *([_NOT_STORED] if result.dry_run else []),
    )


def _once(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    found: dict[str, tuple[str, str]] = {}
    for name, value in pairs(option, texts):
        if found.setdefault(name.strip().casefold(), (name.strip(), value))[1] != value:
            raise InputError(f'{option} gives "{name}" twice')
    return dict(found.values())


def _columns(mapping: Mapping[str, str]) -> str:
    return ", ".join(f"{field}={column}" for field, column in mapping.items())


def _listed(title: str, counts: Mapping[str, int]) -> list[str]:
    named = listing([f"{name} ({count:,})" for name, count in counts.items()], most=30)
    return [f"{title}: {named}"] if counts else []


def _counts(counts: Mapping[str, int]) -> str:
    return "".join(f", {count:,} {what}" for what, count in counts.items() if count)
