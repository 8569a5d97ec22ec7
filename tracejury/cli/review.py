"""The `review` commands: samples, plans, picks, status, sheets and links."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.measures_text import heading
from tracejury.cli.options import (
    BatchName,
    By,
    Details,
    Json,
    Reference,
    RubricName,
    Seed,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_next, show_step, show_table
from tracejury.core.hints import command
from tracejury.core.words import counted

if TYPE_CHECKING:
    from tracejury.annotate.measure.review_status import ReviewStatus


_MOST_LISTED = 20

app = typer.Typer()
group = typer.Typer(help="Draw traces for review, and collect the answers.", no_args_is_help=True)
app.add_typer(group, name="review")


@group.command()
def sample(
    context: typer.Context,
    rubric: RubricName,
    size: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many traces; all, for --spans or --stale."),
    ] = None,
    seed: Seed = 0,
    sets: Sets = None,
    where: Where = None,
    by: By = None,
    question: Annotated[
        str | None, typer.Option(metavar="Q", help="Stratify by this question alone.")
    ] = None,
    spans: Annotated[
        bool, typer.Option("--spans", help="Queue gold evidence to accept, trim or reject.")
    ] = False,
    stale: Annotated[
        bool, typer.Option("--stale", help="Queue answers that a rubric change outdated or needs.")
    ] = False,
    adaptive: Annotated[
        bool,
        typer.Option("--adaptive", help="Draw most where earlier reviews leave labels uncertain."),
    ] = False,
    as_json: Json = False,
) -> None:
    """Draw a stratified random sample for people to review, favouring judges' disagreements."""
    from tracejury.api.review import sample_for_review

    result = sample_for_review(
        opened(context),
        rubric,
        size,
        seed=seed,
        selection=selection(sets, where),
        question=question,
        by=by,
        spans=spans,
        stale=stale,
        adaptive=adaptive,
    )
    if as_json:
        return show_json(result)
    say(f"{result.batch}: {len(result.traces)} of {result.population:,} traces, {result.rubric}")
    if others := result.selected - result.population:
        why = "need no such review" if spans or stale else "were drawn before, or have no text"
        say(f"The other {others:,} selected traces {why}.")
    show_table(
        ("traces", "drawn", "chance", "stratum"),
        [(s.population, s.drawn, f"{s.drawn / s.population:.1%}", s.name) for s in result.strata],
    )
    return _show_serve(result.batch)


def _show_serve(batch: str) -> None:
    show_next(command("review serve", batch).shell)


@group.command()
def status(
    context: typer.Context, batch: BatchName = None, details: Details = False, as_json: Json = False
) -> None:
    """Show a batch's progress; in detail, people's agreement, open ties and flagged cases."""
    from tracejury.annotate.measure.review_status import review_status

    result = review_status(opened(context), batch)
    if as_json:
        return show_json(result)
    by_model = f" ({result.from_models:,} model-labelled)" if result.from_models else ""
    wanted = f", {result.complete:,} with all their answers" if result.answers > 1 else ""
    say(
        f"{result.batch} ({result.rubric}): {result.answered:,} of {result.size:,} traces answered"
        f"{by_model}{wanted}, {result.disputed:,} for a lead to decide"
    )
    tables = _status_tables(result)
    for title, header, rows in tables if details else tables[:1]:
        if rows:
            say("", title)
            show_table(header, rows[:_MOST_LISTED])
        if len(rows) > _MOST_LISTED:
            say(f"and {len(rows) - _MOST_LISTED:,} more; --json lists them all")
    if result.flags and not details:
        say(f'Flagged "rubric unclear": {counted(len(result.flags), "case")}; see --details.')
    if result.complete < result.size or result.disputed:
        _show_serve(result.batch)
    return None


def _status_tables(result: "ReviewStatus") -> list[tuple[str, list[str], list[list[object]]]]:
    return [
        (
            "Traces by annotator",
            ["annotator", "answered", "assisted", "can't tell", "decided", "median time"],
            [
                [
                    f"{a.name} (model-labelled)" if a.kind == "judge" else a.name,
                    *(a.answered, a.assisted, a.unsure, a.decided),
                    f"{a.median_seconds} s (n={a.timed})" if a.timed else None,
                ]
                for a in result.annotators
            ],
        ),
        (
            "Blind agreement with the other people, in every round of the rubric",
            ["annotator", "question", "same", "n", "in the population [95% interval]", "basis"],
            [
                [a.annotator, a.question, a.same, a.n, a.agreement.text(percent=True), a.basis]
                for a in result.agreement
            ],
        ),
        (
            "Open ties",
            ["set", "trace", "question", "between"],
            [
                [t.set, t.trace, t.question, ", ".join(t.labels) or "can't tell"]
                for t in result.ties
            ],
        ),
        (
            'Flagged "rubric unclear"',
            ["set", "trace", "question", "annotator", "comment"],
            [[f.set, f.trace, f.question, f.annotator, f.comment] for f in result.flags],
        ),
    ]


@group.command("export")
def export_batch(
    context: typer.Context,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .xlsx or .csv.")],
    batch: BatchName = None,
    as_json: Json = False,
) -> None:
    """Write a batch as a blind spreadsheet for one person to fill in."""
    from tracejury.annotate.review.sheet import review_export

    result = review_export(opened(context), batch, out=out)
    if as_json:
        return show_json(result)
    return say(
        f"Wrote {result.rows:,} questions on {result.traces:,} traces to {result.path}",
        f"Once it is filled in: tracejury import labels {result.path} --rubric {result.rubric} "
        f"--kind human --batch {result.batch} --rater NAME",
    )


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
    from tracejury.annotate.review.hand_picked import review_doubts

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
        say(f"They are queued as {result.batch}. {_NO_ESTIMATE}")
        _show_serve(result.batch)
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
    return _show_serve(result.batch)


Name = Annotated[str, typer.Argument(help="The person, as their labels will name them.")]


@group.command()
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
    from tracejury.api.server import review_invite

    link = review_invite(opened(context), name, lead=lead, read_all=read_all)
    if as_json:
        return show_json(link)
    return say(
        f"{link.name} ({'lead' if link.lead else 'annotator'}): {link.url}",
        "It is shown only now, and works for every batch while `tracejury review serve` runs.",
        f"It reads {_reach(link.reads_all)}.",
    )


@group.command()
def revoke(context: typer.Context, name: Name, as_json: Json = False) -> None:
    """End a person's links at once. Their answers are kept."""
    from tracejury.api.server import review_revoke

    result = review_revoke(opened(context), name)
    if as_json:
        return show_json(result)
    remove = command("argilla remove-user", result.revoked)
    return say(
        f"The links of {result.revoked} no longer work.",
        f"If they have an account in Argilla, end that too: {remove.shell}",
    )


@group.command()
def links(context: typer.Context, as_json: Json = False) -> None:
    """List who has a link to the review page."""
    from tracejury.api.server import review_links

    result = review_links(opened(context))
    if as_json:
        return show_json(result)
    return show_table(
        ("name", "role", "reads"),
        [(p.name, "lead" if p.lead else "annotator", _reach(p.reads_all)) for p in result.links],
    )


def _reach(reads_all: bool) -> str:
    return "every trace" if reads_all else "the batches that are served"
