"""Turns a rater's quotes into spans: picks the tier, the step and the occurrence for each."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from tracejury.core.reading import (
    JoinedText,
    Piece,
    Reads,
    ReadText,
    needs_steps,
    parts_read,
    pieces_of,
)
from tracejury.core.records import FIELDS, Span, SpanFlag, Trace
from tracejury.judge.quotes import search
from tracejury.judge.quotes.normal_form import Folded, spellings
from tracejury.judge.quotes.search import Match

_READ, _REST = 0, 1


class Evidence(NamedTuple):
    spans: tuple[Span, ...]
    """In the order of the quotes. A quote that skips text has a span for each piece."""
    unplaced: tuple[str, ...]
    """The quotes that are not in the trace, as they were given."""


class _Found(NamedTuple):
    side: int
    matches: list[Match]


class _Link(NamedTuple):
    """The last of a run of quotes that stand in the text in the order they were cited."""

    quote: int
    match: Match
    previous: "_Link | None"


def locate(
    quotes: Sequence[str], trace: Trace, reads: Reads, tokens: int | None = None
) -> Evidence:
    """Places each quote in what is read of the trace or, with a flag, in the rest of it.

    The tiers and flags are described in docs/evidence.md. A span that is cited twice is given once.
    """
    if not quotes:
        return Evidence((), ())
    if not needs_steps(trace, reads):
        fields = [Piece(0, name, trace.text(name), 0, None) for name in FIELDS]
        own, other = fields if reads == "reasoning" else reversed(fields)
        return locate_in(quotes, JoinedText([own]), JoinedText([other]), escapes=False)
    rest = (piece for piece in pieces_of(trace) if piece.part not in parts_read(reads))
    return locate_in(quotes, ReadText(trace, reads, tokens), JoinedText(rest))


def locate_in(
    quotes: Sequence[str], read: JoinedText, rest: JoinedText, *, escapes: bool = True
) -> Evidence:
    """With `escapes`, a quote may have JSON's escapes where the text has none, or the reverse."""
    joined = (read, rest)
    texts = [Folded(each.text) for each in joined]
    placed, unplaced = [], []
    for quote in quotes:
        stripped = quote.strip()
        if found := _find(spellings(stripped) if escapes else [stripped], texts):
            placed.append(_within_steps(found, joined[found.side]))
        else:
            unplaced.append(quote)

    ordered: dict[int, Match] = {}
    if any(len(found.matches) > 1 for found in placed):
        ordered = _in_order(placed, _READ) | _in_order(placed, _REST)
    spans = []
    for index, (side, matches) in enumerate(placed):
        match = ordered.get(index, matches[0])
        flags: tuple[SpanFlag, ...] = ()
        if len(matches) > 1 or match.ambiguous:
            flags += ("repeated",)
        if side != _READ:
            flags += ("wrong_field",)
        if match.altered:
            flags += ("altered",)
        for start, end in match.pieces:
            spans += joined[side].spans(start, end, match.located, flags=flags)
    return Evidence(tuple(dict.fromkeys(spans)), tuple(unplaced))


def _within_steps(found: _Found, text: JoinedText) -> _Found:
    """A match that runs from one step into another counts only if there is no other."""
    if len(found.matches) == 1 or len(text.pieces) == 1:
        return found
    whole = [m for m in found.matches if all(len(text.spans(*each)) == 1 for each in m.pieces)]
    return found._replace(matches=whole or found.matches)


def _find(spelled: Sequence[str], texts: Sequence[Folded]) -> _Found | None:
    """The first spelling is the quote as it was given."""
    for number, quote in enumerate(spelled):
        if matches := search.exact(quote, texts[_READ].text):
            return _Found(_READ, _respelled(matches) if number else matches)
    folded = [Folded(quote) for quote in spelled]
    altered = []
    for found in _word_for_word(folded, texts):
        if found.matches and not found.matches[0].altered:
            return found
        if found.matches:
            altered.append(found)
    if altered:
        return min(altered, key=lambda one: (one.side, one.matches[0].located != "exact"))
    # Most spellings differ only in punctuation, and this tier is the slow one.
    distinct = {quote.letters: quote for quote in reversed(folded)}
    for side, text in enumerate(texts):
        for letters in dict.fromkeys(quote.letters for quote in folded):
            if matches := search.fuzzy(distinct[letters], text):
                return _Found(side, matches)
    return None


def _word_for_word(spelled: Sequence[Folded], texts: Sequence[Folded]) -> Iterator[_Found]:
    """Every search short of a fuzzy one, the most convincing first."""

    def exact(quote: Folded, text: Folded) -> list[Match]:
        return search.exact(quote.text, text.text)

    searches = [(search.normalised, _READ), (exact, _REST), (search.normalised, _REST)]
    searches += product((search.embedded, search.elided), (_READ, _REST))
    for (tier, side), (number, quote) in product(searches, enumerate(spelled)):
        matches = tier(quote, texts[side])
        yield _Found(side, _respelled(matches) if number else matches)


def _respelled(matches: list[Match]) -> list[Match]:
    return [m._replace(located="normalised") if m.located == "exact" else m for m in matches]


def _in_order(placed: list[_Found], side: int) -> dict[int, Match]:
    """An occurrence for as many quotes as can follow each other on one side, each early.

    This is a longest increasing subsequence: `runs[k]` is the run of k + 1 quotes that ends first.
    """
    runs: list[_Link] = []
    for index, (own, matches) in enumerate(placed):
        if own != side:
            continue
        longer: dict[int, _Link] = {}
        for match in matches:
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
