"""`rubric compare` and `rubric suggest`: making a judge better, on train and dev."""

from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
    Json,
    Judges,
    MaxCost,
    Questions,
    Reference,
    Sets,
    ShownTo,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import on_selection, say, show_table
from tracejury.cli.rubric import Named, group
from tracejury.cli.spending import settle

if TYPE_CHECKING:
    from tracejury.annotate.rubrics.changes import Compared
    from tracejury.annotate.rubrics.tries import Tried

app = typer.Typer()

_MOST_SHOWN, _LONGEST_QUOTE = 5, 160


@group.command()
def compare(
    context: typer.Context,
    a: Annotated[str, typer.Argument(metavar="A", help="The earlier rubric, such as refusal@1.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The later one, such as refusal.")],
    judges: Judges,
    final: Annotated[
        bool,
        typer.Option(
            "--final", help="Score the test groups; later test results are less trustworthy."
        ),
    ] = False,
    try_on: Annotated[
        int | None,
        typer.Option(
            "--try", min=1, metavar="N", help="List the labels that flip on N traces; no review."
        ),
    ] = None,
    name: ShownTo = None,
    questions: Questions = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    max_cost: MaxCost = None,
    as_json: Json = False,
) -> None:
    """Judge the reviewed traces under A and B, and score the change on train and dev groups."""
    from tracejury.annotate.rubrics.tries import Tried
    from tracejury.api.rubrics import rubric_compare

    result = rubric_compare(
        opened(context),
        a,
        b,
        judges,
        reference=reference,
        selection=selection(sets, where),
        questions=questions or (),
        final=final,
        max_cost=max_cost,
        try_on=try_on,
        name=name,
    )
    if isinstance(result, Tried) and not as_json:
        _show_flips(result)
    elif not as_json:
        say(
            f"{result.a} to {result.b} on {' and '.join(result.splits)} groups"
            f"{on_selection(result.selection)}. Reference: {result.reference}. "
            "95% intervals for new prompts."
        )
        for each in result.comparisons:
            show_change(each)
            _show_traces(each)
        say("", *result.notes, f"Test-set exposures so far: {result.looks}.")
    settle(result, result.bill, as_json)


@group.command()
def suggest(
    context: typer.Context,
    rubric: Named,
    judge: Annotated[str, typer.Option(metavar="M", help="The judge whose errors to learn from.")],
    model: Annotated[
        str | None, typer.Option(metavar="M", help="Who writes the drafts; by default the judge.")
    ] = None,
    drafts: Annotated[int, typer.Option(min=1, max=20, metavar="N", help="Drafts to write.")] = 3,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    max_cost: MaxCost = None,
    as_json: Json = False,
) -> None:
    """Have a model draft notes from errors on train groups, and score each draft on dev groups."""
    from tracejury.api.rubrics import rubric_suggest

    result = rubric_suggest(
        opened(context),
        rubric,
        judge=judge,
        model=model,
        drafts=drafts,
        reference=reference,
        selection=selection(sets, where),
        max_cost=max_cost,
    )
    if not as_json:
        say(
            f"{result.rubric}: {len(result.drafts)} drafts from {result.cases} errors and unclear "
            f"cases in train groups, scored on dev groups. Reference: {result.reference}."
        )
        for draft in result.drafts:
            say("", f"{draft.rubric}: {draft.path}", *(f"  + {note}" for note in draft.notes))
            for each in draft.comparisons:
                show_change(each)
        if result.drafts:
            name = result.rubric.partition("@")[0]
            say(
                "",
                f"To accept a draft, read it and copy it over rubrics/{name}.toml.",
                "The best of several scores too well by chance. When you are done, confirm with "
                f"`tracejury rubric compare {result.rubric} {name} --judge {judge} --final`.",
            )
    settle(result, result.bill, as_json)


def _show_flips(result: "Tried") -> None:
    say(
        f"{result.a} to {result.b} on {result.tried} traces of train and dev groups. "
        f"Labels that flipped: {len(result.flips)}."
    )
    for flip in result.flips:
        say("", " ".join(f"{flip.set}/{flip.trace} {flip.question}, {flip.judge}".split()))
        for when, said in (("before", flip.why_before), ("after", flip.why_after)):
            say(f"  {when}: {said.label if said else 'does not apply'}")
            grounds = [said.rationale, *(f'"{quote}"' for quote in said.evidence)] if said else []
            say(*(f"    {' '.join(text.split())}" for text in grounds if text))
    if result.comparisons:
        say("", f"Reference: {result.reference}. 95% intervals for new prompts.")
    for each in result.comparisons:
        show_change(each)
    say("", *result.notes)


def show_change(each: "Compared") -> None:
    say(
        "",
        f"{each.question}, {each.judge}: {each.verdict} (n = {each.n}, {each.basis}; "
        f"{len(each.fixed)} fixed, {len(each.broken)} broken, {each.failed} failed)",
    )
    show_table(
        ("", "before", "after", "change"),
        [
            (title, *(e.text(percent=percent) for e in (m.before, m.after, m.change)))
            for title, m, percent in each.measures()
        ],
    )
    if each.accuracy.change.reason:
        say(f"Undefined: {each.accuracy.change.reason}.")


def _show_traces(each: "Compared") -> None:
    for title, traces in (("fixed", each.fixed), ("broken", each.broken)):
        for trace in traces[:_MOST_SHOWN]:
            say(f"  {title} {trace.set}/{trace.id}, which is {trace.reference}")
            for when, said in (("before", trace.before), ("after", trace.after)):
                grounds = " ".join(f'"{quote}"' for quote in said.evidence) or said.rationale
                say(f"    {when}: {said.label}  {' '.join(grounds.split()):.{_LONGEST_QUOTE}}")
        if len(traces) > _MOST_SHOWN:
            say(f"  and {len(traces) - _MOST_SHOWN} more {title}; --json lists them all")
