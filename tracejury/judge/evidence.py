"""Turns a rater's quotes into spans: picks the tier, the field and the occurrence for each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracejury.core.records import Field, Span, SpanFlag, Trace
from tracejury.judge.quotes import search
from tracejury.judge.quotes.folding import Folded
from tracejury.judge.quotes.search import Match


class Evidence(NamedTuple):
    spans: tuple[Span, ...]
    """In the order of the quotes. A quote that skips text has a span for each piece."""
    unplaced: tuple[str, ...]
    """The quotes that are not in the trace, as they were given."""


class _Found(NamedTuple):
    field: Field
    matches: list[Match]


class _Link(NamedTuple):
    """The last of a run of quotes that stand in the text in the order they were cited."""

    quote: int
    match: Match
    previous: "_Link | None"


def locate(quotes: Sequence[str], trace: Trace, field: Field) -> Evidence:
    """Places each quote in `field` of the trace or, with a flag, in the other field.

    The tiers and flags are described in docs/evidence.md. A span that is cited twice is given once.
    """
    if not quotes:
        return Evidence((), ())
    other: Field = "answer" if field == "reasoning" else "reasoning"
    texts = {name: Folded(trace.text(name)) for name in (field, other)}
    placed, unplaced = [], []
    for quote in quotes:
        if found := _find(quote.strip(), texts, field):
            placed.append(found)
        else:
            unplaced.append(quote)

    ordered: dict[int, Match] = {}
    if any(len(found.matches) > 1 for found in placed):
        ordered = _in_order(placed, field) | _in_order(placed, other)
    spans = []
    for index, (name, matches) in enumerate(placed):
        match = ordered.get(index, matches[0])
        flags: tuple[SpanFlag, ...] = ()
        if len(matches) > 1 or match.ambiguous:
            flags += ("repeated",)
        if name != field:
            flags += ("wrong_field",)
        if match.altered:
            flags += ("altered",)
        spans += [
            Span(name, start, end, match.located, False, flags) for start, end in match.pieces
        ]
    return Evidence(tuple(dict.fromkeys(spans)), tuple(unplaced))


def _find(quote: str, texts: dict[Field, Folded], field: Field) -> _Found | None:
    if matches := search.exact(quote, texts[field].text):
        return _Found(field, matches)
    folded = Folded(quote)
    altered = []
    for found in _word_for_word(folded, texts, field):
        if found.matches and not found.matches[0].altered:
            return found
        if found.matches:
            altered.append(found)
    if altered:
        return min(altered, key=lambda one: (one.field != field, one.matches[0].located != "exact"))
    for name, text in texts.items():
        if matches := search.fuzzy(folded, text):
            return _Found(name, matches)
    return None


def _word_for_word(quote: Folded, texts: dict[Field, Folded], field: Field) -> Iterator[_Found]:
    """Every search short of a fuzzy one, the most convincing first."""
    for name, text in texts.items():
        if name != field:
            yield _Found(name, search.exact(quote.text, text.text))
        yield _Found(name, search.normalised(quote, text))
    for tier in (search.embedded, search.elided):
        for name, text in texts.items():
            yield _Found(name, tier(quote, text))


def _in_order(placed: list[_Found], field: Field) -> dict[int, Match]:
    """An occurrence for as many quotes as can follow each other in the field, each early.

    This is a longest increasing subsequence: `runs[k]` is the run of k + 1 quotes that ends first.
    """
    runs: list[_Link] = []
    for index, (name, matches) in enumerate(placed):
        longer: dict[int, _Link] = {}
        for match in matches if name == field else ():
            length = bisect_right(runs, match.start, key=lambda run: run.match.end)
            longer.setdefault(length, _Link(index, match, runs[length - 1] if length else None))
        for length, link in longer.items():
            if length == len(runs):
                runs.append(link)
            elif link.match.end < runs[length].match.end:
                runs[length] = link
    chosen = {}
    last = runs[-1] if runs else None
    while last:
        chosen[last.quote] = last.match
        last = last.previous
    return chosen
