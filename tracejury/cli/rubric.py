"""`rubric list`, `show`, `diff` and `carry`."""

import json
from typing import Annotated

import typer

from tracejury.cli.options import Json, Questions, opened
from tracejury.cli.output import say, show_json, show_table

app = typer.Typer()
group = typer.Typer(help="Inspect, compare and improve rubric versions.", no_args_is_help=True)
app.add_typer(group, name="rubric")

Named = Annotated[str, typer.Argument(metavar="R", help="A rubric: refusal, or refusal@2.")]

_EFFECTS = {
    "carried": "are reused",
    "stale": "are stale: reuse them with `rubric carry`, or redo them with `review sample --stale`",
    "unusable": "cannot be reused",
}


@group.command("list")
def list_versions(context: typer.Context, as_json: Json = False) -> None:
    """List every rubric's versions."""
    from tracejury.annotate.rubrics.versions import rubric_list

    result = rubric_list(opened(context))
    if as_json:
        return show_json(result)
    return show_table(
        ("rubric", "file", "labels", "test-set exposures", "questions"),
        [
            (
                r.rubric,
                ("current" if r.recorded else "current, not yet used") if r.current else "",
                *(r.labels, r.looks, ", ".join(r.questions)),
            )
            for r in result.rubrics
        ],
    )


@group.command()
def show(context: typer.Context, rubric: Named, as_json: Json = False) -> None:
    """Print a version as TOML."""
    from tracejury.annotate.rubrics.versions import rubric_show

    result = rubric_show(opened(context), rubric)
    if as_json:
        return show_json(result)
    say(f"# {result.rubric}")
    for question, judges in result.thresholds.items():
        say(*(f"# threshold of {j!r} on {question}: {cut:.4g}" for j, cut in judges.items()))
    return say(result.toml.rstrip())


@group.command()
def diff(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier version, such as refusal@1.")],
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="The later version.")] = None,
    as_json: Json = False,
) -> None:
    """Show what changed from A to B, and which labels it makes stale.

    `refusal@2` alone is compared with the file, and `refusal` with the version before it.
    """
    from tracejury.annotate.rubrics.versions import rubric_diff

    result = rubric_diff(opened(context), a, b)
    if as_json:
        return show_json(result)
    say(f"{result.a} to {result.b}" + ("" if result.changes else ": no change"))
    for change in result.changes:
        say("", change.place)
        for sign, value in (("-", change.before), ("+", change.after)):
            if value is not None:
                say(f"  {sign} {json.dumps(value, ensure_ascii=False)}")
    effects = result.labels.items() if result.changes else ()
    return say("", *(f"People's labels of {name} {_EFFECTS[effect]}." for name, effect in effects))


@group.command()
def carry(
    context: typer.Context, rubric: Named, questions: Questions = None, as_json: Json = False
) -> None:
    """Reuse people's labels after a question was reworded, if it still asks the same."""
    from tracejury.annotate.rubrics.versions import rubric_carry

    result = rubric_carry(opened(context), rubric, questions=questions or ())
    if as_json:
        return show_json(result)
    lines = [f"{n:,} labels of {q} now count" for q, n in result.carried.items() if n]
    return say(
        *(f"{line} under {result.rubric}." for line in lines or ["No label is stale"]),
        "Answers that come in later under the earlier wording count too; `undo` takes this back.",
    )
