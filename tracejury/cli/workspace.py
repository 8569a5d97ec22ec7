"""The commands that make, check and describe a workspace."""

from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import Details, Json, opened
from tracejury.cli.output import say, show_filled, show_json, show_step
from tracejury.core.errors import listing
from tracejury.core.words import counted, dollars

if TYPE_CHECKING:
    from tracejury.core.status import Status, Table

app = typer.Typer()


@app.command()
def init(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default this folder.")
    ] = None,
    studies: Annotated[
        bool, typer.Option("--studies", help="Also write the built-in study files, to edit.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Make a workspace, with a config and the built-in rubrics."""
    from tracejury.core.workspace import Workspace

    with Workspace.create(directory or context.obj, studies=studies) as workspace:
        rubrics = workspace.rubric_names()
    if as_json:
        return show_json({"path": workspace.path, "rubrics": rubrics})
    return say(
        f"The workspace is {workspace.path}",
        f"Its models are in tracejury.toml, and its rubrics in rubrics/: {', '.join(rubrics)}.",
        "Next, from inside it: tracejury import traces FILE",
    )


@app.command()
def status(context: typer.Context, details: Details = False, as_json: Json = False) -> None:
    """Say what the workspace holds and what to run next."""
    from tracejury.api.status import status

    result = status(opened(context))
    if as_json:
        return show_json(result)
    say(_holdings(result))
    tables = [result.sets, result.raters, result.reviews, result.usage]
    for table in tables if details else [result.raters or result.sets]:
        _show_rows(table)
    _show_remarks(result)
    if result.next_round:
        say("", f"For narrower intervals: {result.next_round}")
    return show_step(result.next_step)


def _holdings(result: "Status") -> str:
    parts = [counted(result.traces, "trace"), counted(result.labels, "label")]
    if len(result.sets) > 1:
        parts[0] += f" in {len(result.sets):,} sets"
    if result.failed:
        parts.append(counted(result.failed, "failed judgement"))
    if result.batches:
        parts.append(counted(result.batches, "review batch"))
    if result.spent:
        parts.append(f"{dollars(result.spent)} spent")
    return ", ".join(parts)


def _show_rows(table: "Table") -> None:
    if not table:
        return
    columns: dict[str, list[object]] = {
        name.replace("_", " "): [row[name] for row in table] for name in table[0]
    }
    if "cost" in columns:
        columns["cost"] = [dollars(float(row["cost"])) if row["cost"] else "" for row in table]
    say("")
    show_filled(columns)


def _show_remarks(result: "Status") -> None:
    if result.stale:
        say("", "These labels are stale, since their raters were not shown all of the text:")
    for each in result.stale:
        say(f"  {each['labels']:,} by {each['rater']} on {each['rubric']}: {each['redo']}")
    if result.stale_results:
        say("", *map(str, result.stale_results))
    if result.certificates:
        say("", *(str(each["text"]) for each in result.certificates))
    if result.worth:
        say("")
    for each in result.worth:
        say(
            f"{each['rubric']}.{each['question']}: the review of {each['answers']:,} traces is "
            f"worth a uniform sample of about {each['uniform']:,}"
        )


@app.command()
def backup(
    context: typer.Context,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")],
    as_json: Json = False,
) -> None:
    """Copy the workspace to a new folder. Other commands may go on running."""
    from tracejury.api.history import backup

    result = backup(context.obj, directory)
    if as_json:
        return show_json(result)
    return say(
        f"The backup is {result.path}: {result.traces:,} traces, {result.bytes / 1e6:,.1f} MB.",
        *([f"Not in it: {listing(result.left_out)}"] if result.left_out else []),
        "It is a workspace itself; `tracejury verify` inside it checks it.",
    )


@app.command()
def verify(
    context: typer.Context,
    exports: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[DIR]...", help="Exported spans or adapters to check as well."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the store, every span and every artifact for damage. Nothing is changed."""
    from tracejury.api.verification import verify

    result = verify(context.obj, exports or ())
    if as_json:
        show_json(result)
    else:
        counts = (f"{count:,} {name}" for name, count in result.checked.items())
        verdict = "The workspace is damaged." if result.damage else "No damage was found."
        say(f"{verdict} Checked {', '.join(counts)}.", *result.notes)
        for fix, alike in groupby(result.damage, lambda each: each.fix):
            say("", *(f"{each.where}: {each.problem}" for each in alike), f"What to do: {fix}.")
    raise typer.Exit(1 if result.damage else 0)


@app.command()
def doctor(
    context: typer.Context,
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Only these, downloaded or started if need be."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Try each configured model with one tiny request, and check the rubrics and Argilla."""
    from tracejury.api.doctor import doctor

    result = doctor(opened(context), models or ())
    if as_json:
        show_json(result)
    else:
        say(*(f"{c.status:8}{c.kind} {c.name}: {c.message}" for c in result.checks))
    raise typer.Exit(1 if result.failed else 0)
