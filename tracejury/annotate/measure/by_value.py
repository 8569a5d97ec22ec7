"""Rates by a field with many values, as a table that can be read: a row for each value.

The terminal and the report both show these.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tracejury.annotate.labels.subsets import value_name
from tracejury.annotate.measure.rates import FEWEST_REVIEWS, MOST_VALUES_IN_PAIRS, Difference, Rate
from tracejury.core.words import counted

_Figure = tuple[str, str | None]
"""A question, and the label whose share it is."""


@dataclass(frozen=True)
class ValueRow:
    value: str
    cells: list[str]
    leading: Rate | None
    """The corrected figure if it is worth showing, and else the first judge's."""


@dataclass(frozen=True, kw_only=True)
class ValueTable:
    question: str
    title: str
    header: list[str]
    rows: list[ValueRow]
    """From the highest leading figure down."""
    notes: list[str]
    """Each reason for an empty cell, once."""


def has_many_values(rates: Sequence[Rate]) -> bool:
    return len({rate.by for rate in rates}) > MOST_VALUES_IN_PAIRS


def value_tables(rates: Sequence[Rate], differences: Sequence[Difference]) -> list[ValueTable]:
    """None for a few values, where each source has a row of its own."""
    if not has_many_values(rates):
        return []
    figures: dict[_Figure, list[Rate]] = defaultdict(list)
    compared: dict[_Figure, list[Difference]] = defaultdict(list)
    for rate in rates:
        figures[rate.question, rate.label].append(rate)
    for each in differences:
        compared[each.question, each.label].append(each)
    return [_table(own, compared[figure]) for figure, own in figures.items()]


def _is_shown(rate: Rate) -> bool:
    return rate.rate.value is not None and not rate.is_thin


def _table(rates: Sequence[Rate], differences: Sequence[Difference]) -> ValueTable:
    by_value: dict[str | None, dict[str, Rate]] = defaultdict(dict)
    for rate in rates:
        by_value[rate.by][rate.source] = rate
    sources = list(dict.fromkeys(rate.source for rate in rates if _is_shown(rate)))
    gaps, left_out = _differences(differences, by_value, sources)
    header = ["traces", *sources]
    if "corrected" in sources:
        header.append("reviewed")
    if gaps:
        first = next(iter(gaps.values()))
        header.append(f"{first.source} minus {value_name(first.baseline)}")
    rows = []
    for value, own in by_value.items():
        corrected = own["corrected"]
        shown = [rate for rate in (corrected, *own.values()) if _is_shown(rate)]
        cells = [f"{corrected.traces:,}", *(_cell(own[source]) for source in sources)]
        if "corrected" in sources:
            cells.append(f"{corrected.n:,}")
        if gaps:
            cells.append(gaps[value].text() if value in gaps else "")
        rows.append(ValueRow(value_name(value), cells, shown[0] if shown else None))
    rows.sort(key=_rank)
    question, label = rates[0].question, rates[0].label
    return ValueTable(
        question=question,
        title=question if label is None else f"{question}: {label}",
        header=header,
        rows=rows,
        notes=[*_empty_cells(rates), *left_out],
    )


def _cell(rate: Rate) -> str:
    if not _is_shown(rate):
        return ""
    is_partial = rate.source != "corrected" and rate.n < rate.traces
    return f"{rate.text()} of {rate.n:,}" if is_partial else rate.text()


def _rank(row: ValueRow) -> tuple[float, int]:
    if row.leading is None:
        return float("inf"), 0
    return -(row.leading.rate.value or 0), -row.leading.traces


def _differences(
    differences: Sequence[Difference],
    by_value: dict[str | None, dict[str, Rate]],
    sources: Sequence[str],
) -> tuple[dict[str | None, Difference], list[str]]:
    """Those of one source, by value: the corrected ones if most values have one, else a judge's.
    Also what is to be said of the values that have none."""
    of_source: dict[str, dict[str | None, Difference]] = {source: {} for source in sources}
    for each in differences:
        sides = (by_value[value][each.source] for value in (each.by, each.baseline))
        if each.difference.value is not None and all(map(_is_shown, sides)):
            of_source[each.source][each.by] = each
    if not sources:
        return {}, []
    source = max(sources, key=lambda each: len(of_source[each]))
    if 2 * len(of_source.get("corrected", ())) >= len(by_value):
        source = "corrected"
    reasons = Counter(each.difference.reason for each in differences if each.source == source)
    notes = [
        f"No difference for {counted(count, 'value')}, where {reason}."
        for reason, count in reasons.most_common()
        if reason
    ]
    if 4 * len(of_source[source]) < len(by_value):  # the column would be nearly empty
        return {}, notes
    return of_source[source], [*notes, "Differences have intervals for new prompts."]


def _empty_cells(rates: Sequence[Rate]) -> Iterator[str]:
    empty = [rate for rate in rates if not _is_shown(rate)]
    if lacking := sum(rate.source == "corrected" for rate in empty):
        yield (
            f"No corrected figure is shown for {counted(lacking, 'value')}, where the review has "
            f"fewer than {FEWEST_REVIEWS} traces or does not represent the rest. They are sorted "
            "by a judge's raw figure, which its errors may bias."
        )
    raw = Counter((rate.source, rate.rate.reason) for rate in empty if rate.source != "corrected")
    for (source, reason), count in raw.items():
        yield f"{source} has no figure for {counted(count, 'value')}, where {reason}."
