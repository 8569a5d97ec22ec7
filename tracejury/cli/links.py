"""`review invite`, `revoke` and `links`: personal links to the review page."""

from typing import Annotated

import typer

from tracejury.cli.options import Json, opened
from tracejury.cli.output import say, show_json, show_table
from tracejury.cli.review import group as review

app = typer.Typer()


Name = Annotated[str, typer.Argument(help="The person, as their labels will name them.")]


@review.command()
def invite(
    context: typer.Context,
    name: Name,
    lead: Annotated[
        bool | None,
        typer.Option("--lead/--no-lead", help="A lead may adjudicate. By default no change."),
    ] = None,
    read_all: Annotated[
        bool | None,
        typer.Option(
            "--read-all/--no-read-all",
            help="Let an annotator read traces outside their batches. By default no change.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a person's link to the review page. It replaces any that they had."""
    from tracejury.api.links import review_invite

    link = review_invite(opened(context), name, lead=lead, read_all=read_all)
    if as_json:
        return show_json(link)
    return say(
        f"{link.name} ({'lead' if link.lead else 'annotator'}): {link.url}",
        "It is shown only now, and works for every batch while `tracejury review serve` runs.",
        f"It reads {_reach(link.reads_all)}.",
    )


@review.command()
def revoke(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """End a person's links at once. Their answers are kept."""
    from tracejury.api.links import review_revoke

    result = review_revoke(opened(context), name)
    if as_json:
        return show_json(result)
    return say(
        f"The links of {result.revoked} no longer work.",
        "If they have an account in Argilla, end that too: tracejury argilla remove-user NAME",
    )


@review.command()
def links(context: typer.Context, as_json: Json = False) -> None:
    """List who has a link to the review page."""
    from tracejury.api.links import review_links

    result = review_links(opened(context))
    if as_json:
        return show_json(result)
    return show_table(
        ("name", "role", "reads"),
        [(p.name, "lead" if p.lead else "annotator", _reach(p.reads_all)) for p in result.links],
    )


def _reach(reads_all: bool) -> str:
    return "every trace" if reads_all else "the batches that are served"
