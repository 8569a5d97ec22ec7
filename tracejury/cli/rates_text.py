"""Prints the tables of `rates` for a person."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracejury.cli.agreement_text import show_notes, tallies
from tracejury.cli.output import say, show_table

if TYPE_CHECKING:
    from tracejury.annotate.measure.analysis import RateTable
    from tracejury.annotate.measure.by_value import ValueTable
    from tracejury.annotate.measure.rates import Difference, Rate

_MOST_ROWS = 50


def show_rates(result: "RateTable") -> None:
    from tracejury.annotate.measure.by_value import value_tables

    notes: list[str] = list(result.notes)
    if tables := value_tables(result.rates, result.differences):
        for table in tables:
            _show_values(table, result.field or "")
        notes += dict.fromkeys(note for table in tables for note in table.notes)
        estimates = [rate.rate for rate in result.rates if rate.rate.exact]
    else:
        _show_sources(result)
        _show_distributions(result)
        _show_differences(result)
        estimates = [*(r.rate for r in result.rates), *(d.difference for d in result.differences)]
    show_notes(notes, estimates)


def _show_values(table: "ValueTable", field: str) -> None:
    say(table.title)
    show_table((field, *table.header), [(row.value, *row.cells) for row in table.rows[:_MOST_ROWS]])
    if rest := len(table.rows[_MOST_ROWS:]):
        say(f"and {rest:,} more values with lower figures; --json and the report have them all")
    say("")


def _label_column(result: "RateTable") -> list[str]:
    return ["label"] if any(rate.label for rate in result.rates) else []


def _names(row: "Rate | Difference", label_column: Sequence[str]) -> list[str | None]:
    label = [row.label] if label_column else []
    return [row.question, *label, row.source, row.by]


def _show_sources(result: "RateTable") -> None:
    titles, counts = tallies(result.rates)
    label = _label_column(result)
    measures = dict.fromkeys("mean" if rate.kind == "score" else "rate" for rate in result.rates)
    title = " or ".join(sorted(measures, reverse=True))
    show_table(
        ("question", *label, "source", result.field or "", *titles, title),
        [(*_names(r, label), *own, r.text()) for r, own in zip(result.rates, counts, strict=True)],
    )


def _show_differences(result: "RateTable") -> None:
    label = _label_column(result)
    if defined := [each for each in result.differences if each.difference.value is not None]:
        say("", "Differences, with intervals for new prompts")
        show_table(
            ("question", *label, "source", result.field or "", "minus", "difference", "rules out"),
            [
                (
                    *(*_names(each, label), each.baseline, each.text()),
                    each.difference.ruled_out(percent=each.kind != "score"),
                )
                for each in defined
            ],
        )


def _show_distributions(result: "RateTable") -> None:
    """A column for each source. Points that nobody gave are left to --json."""
    for question in dict.fromkeys(each.question for each in result.distributions):
        shares = [each for each in result.distributions if each.question == question]
        sources = list(dict.fromkeys(each.source for each in shares))
        text = {(each.by, each.label, each.source): each.text() for each in shares}
        given = {(each.by, each.label) for each in shares if each.rate.value}
        points = dict.fromkeys((each.by, each.label) for each in shares)
        order = list(dict.fromkeys(by for by, _ in points))
        rows = sorted((each for each in points if each in given), key=lambda x: order.index(x[0]))
        say("", f"The share of each score of {question}")
        show_table(
            (result.field or "", "score", *sources),
            [(*row, *(text.get((*row, source)) for source in sources)) for row in rows],
        )
