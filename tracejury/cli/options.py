"""Options that several commands share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.core.errors import InputError
from tracejury.core.records import Selection

if TYPE_CHECKING:
    from tracejury.core.workspace import Workspace

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Details = Annotated[bool, typer.Option("--details", help="Print every table and note.")]
RubricName = Annotated[
    str, typer.Option("--rubric", metavar="R", help="A rubric: refusal, or refusal@2.")
]
Judges = Annotated[
    list[str],
    typer.Option(
        "--judge",
        metavar="M",
        help="A configured model, learned:NAME, probe:NAME or an exported folder; repeatable.",
    ),
]
Questions = Annotated[
    list[str] | None,
    typer.Option("--question", metavar="Q", help="Only this question; repeatable."),
]
Sets = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME", help="Only this set; repeatable.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="FIELD=VALUE",
        help="Only matching traces; repeatable. Also !=, <, >, reasoning~WORDS and "
        "label:RATER:QUESTION=LABEL.",
    ),
]
BatchName = Annotated[
    str | None, typer.Argument(metavar="[BATCH]", help="A review batch; by default the latest.")
]
Reference = Annotated[
    str | None,
    typer.Option(
        metavar="RATER", help="Trust this rater; by default the config's, or else people."
    ),
]
ShownTo = Annotated[
    str | None,
    typer.Option("--name", metavar="NAME", help="Who sees the labels; by default your login."),
]
By = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="A field such as model, label:RATER:QUESTION, or a,b."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the work to be done; send nothing.")]
MaxCost = Annotated[
    float | None, typer.Option(min=0, metavar="USD", help="Pause before spending more.")
]
Trust = Annotated[
    bool, typer.Option("--trust", help="Let an exported judge run its code, and use your keys.")
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run the model on a Ray cluster: HOST:PORT, or auto."),
]


def opened(context: typer.Context) -> "Workspace":
    """The workspace, closed when the command ends."""
    from tracejury.core.workspace import Workspace

    return context.with_resource(Workspace(context.obj))


def pairs(option: str, texts: Sequence[str] | None) -> tuple[tuple[str, str], ...]:
    """`["a=b"]` as `(("a", "b"),)`."""
    parts = [text.partition("=") for text in texts or ()]
    for name, equals, value in parts:
        if not (name and equals):
            raise InputError(f'{option} needs NAME=VALUE, not "{name}{equals}{value}"')
    return tuple((name, value) for name, _, value in parts)


def selection(sets: Sequence[str] | None, where: Sequence[str] | None) -> Selection:
    return Selection.matching(*where or (), sets=sets or ())
