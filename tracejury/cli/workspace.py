"""The commands that make, check and describe a workspace."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer

from tracejury.cli.options import Json, opened
from tracejury.cli.output import say, show_json, show_step, show_table
from tracejury.core.errors import listing

app = typer.Typer()


@app.command()
def init(
    context: typer.Context,
    directory: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="By default this folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Make a workspace, with a config and the built-in rubrics."""
    from tracejury.core.workspace import Workspace

    with Workspace.create(directory or context.obj) as workspace:
        rubrics = workspace.rubric_names()
    if as_json:
        return show_json({"path": workspace.path, "rubrics": rubrics})
    return say(
        f"The workspace is {workspace.path}",
        f"Its models are in tracejury.toml, and its rubrics in rubrics/: {', '.join(rubrics)}.",
        "Next, from inside it: tracejury import traces FILE",
    )


@app.command()
def status(context: typer.Context, as_json: Json = False) -> None:
    """Say what the workspace holds and what to run next."""
    from tracejury.api.status import status

    result = status(opened(context))
    if as_json:
        return show_json(result)
    say(f"{result.traces:,} traces, {result.labels:,} labels, {result.failed:,} failed judgements")
    for table in (result.sets, result.raters, result.reviews, result.usage):
        if table:
            say("")
            show_table(
                [name.replace("_", " ") for name in table[0]], [[*r.values()] for r in table]
            )
    if result.stale:
        say(
            "",
            "These labels are stale, since their raters were not shown all of the text:",
        )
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
    more = [f"For narrower intervals: {result.next_round}"] if result.next_round else []
    show_step(result.next_step)
    return say(*more)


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
        say(f"Checked {', '.join(counts)}.", *result.notes)
        for fix, alike in groupby(result.damage, lambda each: each.fix):
            say("", *(f"{each.where}: {each.problem}" for each in alike), f"What to do: {fix}.")
        say("", "The workspace is damaged." if result.damage else "No damage was found.")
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
