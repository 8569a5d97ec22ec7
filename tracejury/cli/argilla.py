"""`argilla up`, `down`, `add-user` and `remove-user`, and `review push` and `pull`."""

from typing import Annotated

import typer

from tracejury.cli.options import BatchName, Json, opened
from tracejury.cli.output import say, show_json, show_table
from tracejury.cli.review import group as review

app = typer.Typer()
group = typer.Typer(help="Run an Argilla server for this workspace.", no_args_is_help=True)
app.add_typer(group, name="argilla")


@group.command()
def up(
    context: typer.Context,
    host: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Listen on this address instead of 127.0.0.1."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Start Argilla and its Redis, installing them the first time."""
    from tracejury.annotate.argilla.server import argilla_up

    result = argilla_up(opened(context), host=host)
    if as_json:
        return show_json(result)
    return say(
        f"Argilla {'is now' if result.started else 'was already'} running at {result.url}",
        f'The password of "{result.username}" is in {result.credentials}',
        "Next: tracejury argilla add-user NAME, then tracejury review push",
    )


@group.command()
def down(context: typer.Context, as_json: Json = False) -> None:
    """Stop this workspace's Argilla. Its users, records and answers are kept."""
    from tracejury.annotate.argilla.server import argilla_down

    result = argilla_down(opened(context))
    if as_json:
        return show_json(result)
    stopped = result.stopped
    return say(f"Stopped {', '.join(stopped)}." if stopped else "Nothing was running.")


@group.command()
def add_user(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The username, which becomes the rater's name.")],
    as_json: Json = False,
) -> None:
    """Let an annotator answer this workspace's batches."""
    from tracejury.annotate.argilla.users import argilla_add_user

    result = argilla_add_user(opened(context), name)
    if as_json:
        return show_json(result)
    password = f"the password in {result.credentials}" if result.credentials else "their password"
    return say(f"{result.username} signs in at {result.url} with {password}")


@group.command()
def remove_user(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The username.")],
    as_json: Json = False,
) -> None:
    """End an annotator's access to Argilla. Their answers are pulled first, and kept."""
    from tracejury.annotate.argilla.users import argilla_remove_user

    result = argilla_remove_user(opened(context), name)
    if as_json:
        return show_json(result)
    return say(
        f"{result.username} can no longer open this workspace's batches in Argilla.",
        f"Every batch was pulled first ({result.added:,} new labels).",
        "The account is deleted."
        if result.deleted
        else f"The account stays: {result.kept_because}.",
    )


@review.command()
def push(
    context: typer.Context,
    batch: BatchName = None,
    answers: Annotated[
        int | None,
        typer.Option(min=1, max=1000, metavar="N", help="People for each trace; at first 1."),
    ] = None,
    show_judges: Annotated[
        bool, typer.Option("--show-judges", help="Show the judges. Answers are then assisted.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Put a batch into Argilla, blind by default. No answer is ever overwritten."""
    from tracejury.annotate.argilla.push import review_push

    result = review_push(opened(context), batch, answers=answers, show_judges=show_judges)
    if as_json:
        return show_json(result)
    return say(
        f"{result.dataset} has {result.records:,} records ({result.added:,} new), "
        f"{'blind' if result.blind else 'with the judges shown'}, "
        f"each for {result.answers} {'person' if result.answers == 1 else 'people'} to answer at",
        result.url,
        f"Afterwards: tracejury review pull {result.batch}",
    )


@review.command()
def pull(context: typer.Context, batch: BatchName = None, as_json: Json = False) -> None:
    """Store the answers that were submitted in Argilla."""
    from tracejury.annotate.argilla.pull import review_pull

    result = review_pull(opened(context), batch)
    if as_json:
        show_json(result)
    else:
        say(
            f"{result.added:,} new labels ({result.assisted:,} assisted); "
            f"{result.answered:,} of the {result.size:,} traces of {result.batch} are answered."
        )
        if result.outdated:
            say(f"{result.outdated:,} answers were left out: the same person has given newer ones.")
        if result.responses:
            show_table(("annotator", "submitted"), sorted(result.responses.items()))
    raise typer.Exit(1 if result.problems else 0)
