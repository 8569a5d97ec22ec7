"""Finds a rater's quotes in a trace."""

from collections.abc import Sequence
from typing import NamedTuple

from tracejury.core.records import Field, Span, Trace


class Evidence(NamedTuple):
    spans: tuple[Span, ...]
    unplaced: tuple[str, ...]


def locate(quotes: Sequence[str], trace: Trace, field: Field) -> Evidence:
    """The spans of the quotes that are in the trace, and the quotes that are not."""
    other: Field = "answer" if field == "reasoning" else "reasoning"
    spans, unplaced = [], []
    for quote in quotes:
        for name in (field, other):
            start = trace.text(name).find(quote) if quote.strip() else -1
            if start >= 0:
                end = start + len(quote)
                spans.append(
                    Span(name, start, end, "exact", flags=() if name == field else ("wrong_field",))
                )
                break
        else:
            unplaced.append(quote)
    return Evidence(tuple(spans), tuple(unplaced))
