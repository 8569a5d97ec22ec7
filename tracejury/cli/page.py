"""`serve` and `review serve`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import BatchName, Json, opened
from tracejury.cli.output import say, show_json
from tracejury.cli.review import group as review
from tracejury.core.words import dollars

if TYPE_CHECKING:
    from tracejury.api.server import ServerInfo

app = typer.Typer()

Name = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Your name as a rater; by default your login."),
]
Host = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Listen on this address instead of 127.0.0.1.")
]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="N", help="By default the last one used.")
]
Limit = Annotated[
    float, typer.Option(min=0, metavar="USD", help="The most that leads may spend from the page.")
]
USUAL_LIMIT = 5.0


@app.command("serve")
def workbench(
    context: typer.Context,
    name: Name = None,
    max_cost: Limit = USUAL_LIMIT,
    host: Host = None,
    port: Port = None,
    as_json: Json = False,
) -> None:
    """Open the workbench: judge, read traces, edit rubrics and review in the browser."""
    from tracejury.web.server import serve

    def ready(result: "ServerInfo") -> None:
        limit = f"Leads can spend {dollars(max_cost)} from the page (--max-cost)."
        _announce(result, limit, as_json)

    serve(opened(context), None, ready=ready, name=name, max_cost=max_cost, host=host, port=port)


@review.command()
def serve(
    context: typer.Context,
    batch: BatchName = None,
    name: Name = None,
    answers: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="People for each trace. In a team it is 1.2: a fifth get two."
        ),
    ] = None,
    max_cost: Limit = 0,
    host: Host = None,
    port: Port = None,
    as_json: Json = False,
) -> None:
    """Open a batch on the built-in review page, and print your link to it."""
    from tracejury.web.server import serve

    def ready(result: "ServerInfo") -> None:
        people = "1 person" if result.answers == 1 else f"{result.answers:g} people"
        about = f"{result.batch}: {result.size:,} traces under {result.rubric}, each for {people}"
        _announce(result, about, as_json)

    workspace = opened(context)
    chosen = workspace.store.batches.named(batch)
    serve(
        workspace,
        chosen,
        ready=ready,
        name=name,
        answers=answers,
        max_cost=max_cost,
        host=host,
        port=port,
    )


def _announce(result: "ServerInfo", about: str, as_json: bool) -> None:
    if as_json:
        show_json(result)
    else:
        say(
            f"Your link, as {result.name}: {result.url}",
            about,
            "Others get theirs from `tracejury review invite NAME`. Ctrl-C stops the page.",
        )
    sys.stdout.flush()
