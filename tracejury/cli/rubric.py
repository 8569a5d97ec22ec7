"""The `rubric` commands, and `threshold`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
    Details,
    Json,
    Judges,
    MaxCost,
    Questions,
    Reference,
    RubricName,
    Sets,
    ShownTo,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import on_selection, say, settle, show_json, show_table

if TYPE_CHECKING:
    from tracejury.annotate.rubrics.changes import Compared
    from tracejury.annotate.rubrics.trial import Tried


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
    details: Details = False,
    as_json: Json = False,
) -> None:
    """Judge the reviewed traces under A and B, and score the change on train and dev groups."""
    from tracejury.annotate.rubrics.trial import Tried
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
            if details:
                _show_traces(each)
        say("", *result.notes)
        if result.looks:
            say(f"Test-set exposures so far: {result.looks}.")
        if not details and any(each.fixed or each.broken for each in result.comparisons):
            say("--details lists the traces that were fixed and broken.")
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


@app.command()
def threshold(
    context: typer.Context,
    rubric: RubricName,
    judge: Annotated[str, typer.Option(metavar="M", help="A judge that gives probabilities.")],
    clear: Annotated[
        bool, typer.Option("--clear", help="Go back to the judge's own labels.")
    ] = False,
    questions: Questions = None,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Fit, on train and dev groups, the probability above which a judge's label is positive."""
    from tracejury.annotate.rubrics.thresholds import threshold

    result = threshold(
        opened(context),
        rubric,
        judge,
        reference=reference,
        selection=selection(sets, where),
        questions=questions or (),
        clear=clear,
    )
    if as_json:
        return show_json(result)
    if clear:
        return say(f"{result.judge}'s own labels count again under {result.rubric}.")
    say(f"{result.judge} under {result.rubric}. Reference: {result.reference}.")
    show_table(
        ("question", "n", "threshold", "binary kappa before", "after"),
        [
            (
                *(t.question, t.n, "not fitted" if t.threshold is None else f"{t.threshold:.4g}"),
                *(t.before and t.before.text(), t.after and t.after.text()),
            )
            for t in result.thresholds
        ],
    )
    say(*(f"{each.question}: {each.reason}." for each in result.thresholds if each.reason))
    return say("The kappa after it is cross-fitted, so no trace is scored on its own label.")
