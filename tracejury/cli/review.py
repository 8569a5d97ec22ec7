"""`review sample`, `status` and `export`, and the group of review commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracejury.cli.options import (
    BatchName,
    By,
    Json,
    RubricName,
    Seed,
    Sets,
    Where,
    opened,
    selection,
)
from tracejury.cli.output import say, show_json, show_table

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
    team = "" if spans else " (or, for Argilla, `argilla up` and `review push`)"
    return say(f"Next: tracejury review serve {result.batch}{team}")


@group.command()
def status(context: typer.Context, batch: BatchName = None, as_json: Json = False) -> None:
    """Show progress, each annotator's pace and agreement, open ties and flagged cases."""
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
    for title, header, rows in _status_tables(result):
        if rows:
            say("", title)
            show_table(header, rows[:_MOST_LISTED])
        if len(rows) > _MOST_LISTED:
            say(f"and {len(rows) - _MOST_LISTED:,} more; --json lists them all")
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
