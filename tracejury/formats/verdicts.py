"""Reads the cells that go with a label: quotes, spans and probabilities."""

from collections.abc import Sequence
from typing import Any, cast, get_args

from tracejury.core.records import FIELDS, Field, Located, Span, SpanFlag
from tracejury.formats.cells import (
    as_count,
    as_list,
    as_name,
    as_number,
    as_text,
    is_empty,
    unpacked,
)
from tracejury.formats.rows import BadRow, quoted


def one_of(cell: object, name: str, choices: Sequence[str]) -> str:
    """One of the choices, in any letter case, or "" for an empty cell."""
    value = as_name(cell, name).lower()
    if value and value not in choices:
        raise BadRow(f"{name} is {quoted(cell)}, and must be one of {', '.join(choices)}")
    return value


def read_quotes(cell: object, name: str) -> list[str]:
    """A list of quotes, or a cell that is one quote."""
    quotes = unpacked(cell)
    if isinstance(quotes, list) and all(isinstance(quote, str) for quote in quotes):
        return quotes
    if not (cell is None or isinstance(cell, str | int | float)):
        raise BadRow(f"{name} must be a quote or a list of quotes, not {quoted(cell)}")
    return [] if is_empty(cell) else [as_text(cell, name)]


def read_spans(cell: object, *, checked: bool) -> tuple[Span, ...]:
    """`checked` holds for the spans that do not say."""
    return tuple(_span(span, checked) for span in as_list(cell, "spans", dict))


def _span(span: dict[str, Any], checked: bool) -> Span:
    if any(is_empty(span.get(key)) for key in ("field", "start", "end")):
        raise BadRow(f"a span needs a field, a start and an end: {quoted(span)}")
    start, end = as_count(span["start"], "a span's start"), as_count(span["end"], "a span's end")
    if start >= end:
        raise BadRow(f"the span from {start} to {end} is empty")
    said = one_of(span.get("checked"), "a span's checked", ("true", "false"))
    flags = as_list(span.get("flags"), "a span's flags", str)
    return Span(
        cast(Field, one_of(span["field"], "a span's field", FIELDS)),
        start,
        end,
        cast(Located, one_of(span.get("located"), "located", get_args(Located)) or "given"),
        said == "true" if said else checked,
        tuple(cast(SpanFlag, one_of(flag, "a flag", get_args(SpanFlag))) for flag in flags if flag),
    )


def read_probability(cell: object) -> float | None:
    if is_empty(cell):
        return None
    number = as_number(cell, "probability")
    if not 0 <= number <= 1 + 1e-6:  # a judge's own sum may be a rounding error above 1
        raise BadRow(f"probability must be from 0 to 1, not {quoted(cell)}")
    return number


def read_probabilities(cell: object, scale: Sequence[str]) -> dict[str, float] | None:
    """Each label's probability. Parquet adds the other questions' labels, as nulls."""
    if is_empty(cell):
        return None
    given = unpacked(cell)
    if not isinstance(given, dict):
        raise BadRow(f"probabilities must be a JSON object, not {quoted(cell)}")
    found = {k: number for k, v in given.items() if (number := read_probability(v)) is not None}
    for label in found:
        if label not in scale:
            raise BadRow(f"probabilities: {quoted(label)} is not a label ({', '.join(scale)})")
    return found or None
