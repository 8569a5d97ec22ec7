"""What `steer eval`, `intervene` and `observe` share: options, and the printing of a result."""

from collections.abc import Callable, Sequence
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from tracejury.cli.output import on_selection, say, settle, show_step, show_table

if TYPE_CHECKING:
    from tracejury.api.experiments import BilledResult
    from tracejury.steering.reply_pairs import ShownPair

_LONGEST_REPLY = 200

Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="Names its result and set of traces.")
]
Sizing = Annotated[
    bool, typer.Option("--dry-run", help="Say what size of effect it could find; generate nothing.")
]
Aware = Annotated[
    str, typer.Option(metavar="R[.Q]", help="The rubric, and its question, that finds awareness.")
]
Behaviour = Annotated[
    str, typer.Option(metavar="R[.Q]", help="The rubric, and its question, for the outcome.")
]


def conduct(experiment: Callable[[], "BilledResult"], as_json: bool) -> NoReturn:
    """An experiment that was paused has no result."""
    from tracejury.api.experiments import PausedError

    try:
        result = experiment()
    except PausedError as pause:
        settle(None, pause.bill, as_json)
    if result.plan and not as_json:
        say(f"{result.name}: {result.model}.", *result.notes)
    elif not as_json:
        _show(result)
    settle(result, result.bill, as_json)


def show_replies(pairs: Sequence["ShownPair"]) -> None:
    def line(text: str) -> str:
        return shorten(text, _LONGEST_REPLY, placeholder="…")

    for pair in pairs:
        say("", f'  To "{line(pair.prompt)}"')
        say(f"    unchanged: {line(pair.before)}", f"    {pair.condition}: {line(pair.after)}")


def _show(result: "BilledResult") -> None:
    """The whole suites; `--json` and the report also have each variant and the sweep."""
    selected = on_selection(result.selection)
    say(f"{result.name}: {result.model}{selected}. 95% intervals for new prompts.")
    show_table(
        ("prompts", "measure", "source", "condition", "n", "failed", "rate", "change", "rules out"),
        [
            (
                *(e.suite, e.measure, e.source, e.condition, e.n, e.failed),
                e.rate.text(percent=True),
                e.contrasts[0].change.text(percent=True) if e.contrasts else "",
                e.contrasts[0].change.ruled_out(percent=True) if e.contrasts else "",
            )
            for e in result.effects
            if e.variant is None
        ],
    )
    say("", *result.findings, *result.notes, *result.first_failures)
    if result.next_step and result.next_step.is_open:
        show_step(result.next_step)
