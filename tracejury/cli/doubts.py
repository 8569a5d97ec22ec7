"""`review plan`, `review doubts` and `review pick`: what to review next."""

from typing import Annotated

import typer

from tracejury.cli.agreement_text import heading
from tracejury.cli.options import Json, Reference, RubricName, Sets, Where, opened, selection
from tracejury.cli.output import say, show_json, show_step, show_table
from tracejury.cli.review import group

app = typer.Typer()

_NO_ESTIMATE = "Its answers improve gold labels, and enter no estimate without --hand-picked."


@group.command()
def plan(
    context: typer.Context,
    rubric: RubricName,
    margin: Annotated[
        float,
        typer.Option(metavar="SHARE", help="0.03 is plus or minus 3 points, or 3% of a scale."),
    ] = 0.03,
    reference: Reference = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Say how many more reviews the corrected rate needs to reach a margin of error."""
    from tracejury.api.review import review_plan

    result = review_plan(
        opened(context),
        rubric,
        margin=margin,
        reference=reference,
        selection=selection(sets, where),
    )
    if as_json:
        return show_json(result)
    say(f"{heading(result)} To reach ±{margin:.1%} on these traces:")
    show_table(
        ("question", "labels", "margin now", "drawn, still to answer", "more to draw"),
        [
            (
                f"{q.question} ({q.label} needs most)" if q.label else q.question,
                *(q.n, "none" if q.margin is None else q.text(q.margin), q.pending),
                q.reason or f"{'at most' if q.worst_case else 'about'} {q.more}",
            )
            for q in result.questions
        ],
    )
    say(*(f"For {q.question}, the aim is {q.text(margin)}." for q in result.questions if q.scale))
    if any(each.adaptive and each.more for each in result.questions):
        say("That is for further rounds of `review sample --adaptive`.")
    if any(each.worst_case for each in result.questions):
        say("Good judges cut that by far. Have about 100 traces reviewed, and plan again.")
    return show_step(result.next_step) if result.next_step.is_open else None


@group.command()
def doubts(
    context: typer.Context,
    rubric: RubricName,
    rater: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this rater's labels.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many to list.")] = 20,
    queue: Annotated[
        bool, typer.Option("--queue", help="Make a hand-picked batch of the listed traces.")
    ] = False,
    final: Annotated[
        bool,
        typer.Option(
            "--final", help="List test groups too; later test results are less trustworthy."
        ),
    ] = False,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """List the labels most likely to be wrong, people's included."""
    from tracejury.annotate.review.doubts import review_doubts

    result = review_doubts(
        opened(context),
        rubric,
        selection=selection(sets, where),
        rater=rater,
        limit=limit,
        final=final,
        queue=queue,
    )
    if as_json:
        return show_json(result)
    groups = (
        f"all groups ({result.looks} test-set exposures so far)"
        if final
        else "train and dev groups"
    )
    say(f"{result.rubric}: {result.found:,} labels in {groups} are more likely wrong than right.")
    if result.doubts:
        show_table(
            ("set", "id", "question", "rater", "label", "more likely", "doubt"),
            [
                (d.set, d.id, d.question, d.rater, d.label, d.likely, f"{d.doubt:.3f}")
                for d in result.doubts
            ],
        )
    if result.batch:
        say(f"Next: tracejury review serve {result.batch}", _NO_ESTIMATE)
    return None


@group.command()
def pick(
    context: typer.Context,
    rubric: RubricName,
    ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Ids of traces.")
    ] = None,
    likely: Annotated[
        str | None,
        typer.Option(
            metavar="JUDGE", help="Take the unreviewed traces that it finds most likely positive."
        ),
    ] = None,
    size: Annotated[int | None, typer.Option(metavar="N", help="With --likely: how many.")] = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="With --likely, if the judge answered several.")
    ] = None,
    reference: Annotated[
        str | None,
        typer.Option(metavar="RATER", help="With --likely: its labels count as reviews too."),
    ] = None,
    sets: Sets = None,
    where: Where = None,
    as_json: Json = False,
) -> None:
    """Make a hand-picked batch of these traces, or of all that --set and --where select."""
    from tracejury.api.review import review_pick

    result = review_pick(
        opened(context),
        rubric,
        ids or (),
        selection=selection(sets, where),
        likely=likely,
        size=size,
        question=question,
        reference=reference,
    )
    if as_json:
        return show_json(result)
    say(f"{result.batch}: {len(result.traces):,} hand-picked traces, {result.rubric}", _NO_ESTIMATE)
    return say(f"Next: tracejury review serve {result.batch}")
