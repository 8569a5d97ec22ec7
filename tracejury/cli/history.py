"""`log`, `undo`, `redo`, `erase` and the `rater` commands."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import Json, Where, opened, selection
from tracejury.cli.output import say, show_json, show_table
from tracejury.core.errors import InputError, in_words

if TYPE_CHECKING:
    from tracejury.core.store.operations import Operation


app = typer.Typer()


@app.command("log")
def show_log(context: typer.Context, as_json: Json = False) -> None:
    """List what changed the workspace, newest first."""
    from tracejury.api.history import log

    result = log(opened(context))
    if as_json:
        return show_json(result)
    if not result.operations:
        return say("The log is empty.")
    return show_table(
        ("id", "time", "command", "about", "counts", "state"),
        [
            (
                each.id,
                f"{datetime.fromisoformat(each.time).astimezone():%Y-%m-%d %H:%M}",
                *(each.command, each.about, _counts(each), _state(each)),
            )
            for each in result.operations
        ],
    )


def _counts(operation: "Operation") -> str:
    parts = [in_words(operation.counts)] if operation.counts else []
    if operation.shared:
        parts.append(f"{in_words(operation.shared)} shared")
    return "; ".join(parts)


def _state(operation: "Operation") -> str:
    if operation.undone:
        return f"undone with {operation.undone_with}" if operation.undone_with else "undone"
    states = {
        "unfinished": not operation.finished,
        "cannot be undone": not operation.undoable,
        f"{in_words(operation.withdrawn)} withdrawn": bool(operation.withdrawn),
    }
    return "; ".join(words for words, holds in states.items() if holds)


def _counted(verb: str, counts: dict[str, int]) -> list[str]:
    return [f"{verb}: {in_words(counts)}."] if counts else []


@app.command("undo")
def undo_operation(
    context: typer.Context,
    operation: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="From the log; by default the latest.")
    ] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Also withdraw the later work that rests on it.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Withdraw an import, a judge run, a batch or another operation of the log."""
    from tracejury.api.history import undo

    result = undo(opened(context), operation, yes=yes)
    if as_json:
        return show_json(result)
    return say(
        f"Undid operation {result.id} ({result.command} {result.about}).",
        *(f"With it, {each}" for each in result.later_work),
        *_counted("Withdrawn", result.withdrawn),
        *_counted("Restored", result.restored),
        *_counted("Kept, since another operation brought them too", result.kept),
        f"To take this back: tracejury redo {result.id}",
    )


@app.command("redo")
def redo_operation(
    context: typer.Context,
    operation: Annotated[int, typer.Argument(metavar="ID", help="From the log.")],
    as_json: Json = False,
) -> None:
    """Restore what an undo withdrew."""
    from tracejury.api.history import redo

    result = redo(opened(context), operation)
    if as_json:
        return show_json(result)
    return say(
        f"Redid operation {result.id} ({result.command} {result.about}).",
        *_counted("Restored", result.restored),
        *_counted("Withdrawn", result.withdrawn),
    )


@app.command("erase")
def erase_traces(
    context: typer.Context,
    sets: Annotated[
        list[str], typer.Option("--set", metavar="NAME", help="Erase from this set; repeatable.")
    ],
    where: Where = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Do it. Without this, say what would be erased.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Remove traces for good, with their labels and cached replies. This cannot be undone."""
    from tracejury.api.erasure import erase

    result = erase(opened(context), selection(sets, where), yes=yes)
    refusal = InputError("nothing was erased. To erase this for good, add --yes")
    if as_json:
        error = {"error": {"code": refusal.code, "message": str(refusal)}}
        show_json(result if result.erased else vars(result) | error)
        raise typer.Exit(0 if result.erased else refusal.exit_code)
    say(
        "Erased for good:" if result.erased else "This would erase for good:",
        f"  traces: {result.traces:,}, and {result.withdrawn_traces:,} withdrawn ones",
        *(
            f"    a withdrawn copy: {each.set}/{each.id}, with {in_words({'labels': each.labels})}"
            for each in result.copies
        ),
        f"  labels: {result.labels:,}",
        f"  cached replies: {result.replies:,} (all but those that name a trace that stays)",
        f"  files of cached activations: {result.activation_files:,} (all)",
        *(f"  a log or an unfinished file: {path}" for path in result.other_files),
        *(f"  the text of {example}, in the store" for example in result.examples),
        *(
            f'The batch {batch} keeps an empty place, counted as "can\'t tell", for {count:,}.'
            for batch, count in result.empty_places.items()
        ),
        "",
        "The text may still be in the files that it was imported from, with whoever was sent it"
        + (", and in these:" if result.may_still_hold else "."),
        *(f"  {each.kind}: {each.where}" for each in result.may_still_hold),
    )
    if not result.erased:
        raise refusal


group = typer.Typer(help="List, rename, merge and retire people and judges.", no_args_is_help=True)
app.add_typer(group, name="rater")


@group.command("list")
def list_raters(context: typer.Context, as_json: Json = False) -> None:
    """List every person, and every version of each judge."""
    from tracejury.api.history import rater_list

    result = rater_list(opened(context))
    if as_json:
        return show_json(result)
    return show_table(
        ("rater", "kind", "version", "labels", "failed", "state"),
        [
            (
                *(r.name, r.kind, r.version, r.labels, r.failed),
                "retired" if r.retired else "" if r.current else "earlier version",
            )
            for r in result.raters
        ],
    )


@group.command()
def rename(
    context: typer.Context,
    old: Annotated[str, typer.Argument(metavar="OLD", help="A person or a judge.")],
    new: Annotated[str, typer.Argument(metavar="NEW", help="If it exists, the two are merged.")],
    as_json: Json = False,
) -> None:
    """Rename a rater, or merge it into another."""
    from tracejury.api.history import rater_rename

    result = rater_rename(opened(context), old, new)
    if as_json:
        return show_json(result)
    verb = "merged into" if result.merged else "renamed to"
    say(f"{result.old} is {verb} {result.new}, with {result.labels:,} labels.")
    if result.merged:
        say(
            f"Both had answered in {result.both_answered:,} cases, and differed in "
            f"{result.disagreed:,}. The later answer is now the current one."
        )
    if result.links_ended:
        say(f"The links of {result.old} to the review page have ended.")
    return say(f"To take this back: tracejury undo {result.operation}")


@group.command()
def retire(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="A rater, or one version: gpt@1.")],
    as_json: Json = False,
) -> None:
    """Withdraw all of a rater's labels, so that it counts nowhere."""
    from tracejury.api.history import rater_retire

    result = rater_retire(opened(context), name)
    if as_json:
        return show_json(result)
    return say(
        f"{result.rater} is retired. Withdrawn: {in_words(result.withdrawn) or 'nothing'}.",
        f"To take this back: tracejury undo {result.operation}",
    )
