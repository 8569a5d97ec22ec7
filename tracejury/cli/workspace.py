"""`init` and `status`."""

from pathlib import Path
from typing import Annotated

import typer

from tracejury.cli.options import Json, opened
from tracejury.cli.output import say, show_json, show_table
from tracejury.core.status import status_of
from tracejury.core.workspace import Workspace

app = typer.Typer()


@app.command()
def init(
    context: typer.Context,
    directory: Annotated[Path | None, typer.Argument(metavar="[DIR]")] = None,
    as_json: Json = False,
) -> None:
    """Make a workspace, with a config and the built-in rubrics."""
    with Workspace.create(directory or context.obj) as workspace:
        rubrics = workspace.rubric_names()
    if as_json:
        return show_json({"workspace": workspace.path, "rubrics": rubrics})
    return say(
        f"The workspace is {workspace.path}",
        f"Its models are in tracejury.toml, and its rubrics in rubrics/: {', '.join(rubrics)}.",
        "Next, from inside it: tracejury import traces FILE",
    )


@app.command()
def status(context: typer.Context, as_json: Json = False) -> None:
    """Say what the workspace holds and what to run next."""
    result = status_of(opened(context))
    if as_json:
        return show_json(result)
    say(f"{result.traces:,} traces, {result.labels:,} labels, {result.failed:,} failed judgements")
    for table in (result.sets, result.raters, result.reviews, result.usage):
        if table:
            say("")
            show_table(
                [name.replace("_", " ") for name in table[0]], [[*r.values()] for r in table]
            )
    return say("", f"Next: {result.next}")
