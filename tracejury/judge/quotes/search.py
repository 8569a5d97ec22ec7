"""The tiers: each lists every place in one text where a quote might stand."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from rapidfuzz import fuzz

from tracejury.core.records import Located
from tracejury.core.sentences import sentences
from tracejury.judge.quotes.meaning import alters, negated_after, negated_before
from tracejury.judge.quotes.normal_form import Folded, Range, inside_term, whole_terms, with_edges

FUZZY_FLOOR = 96
"""The least `fuzz.ratio` between the letters of a quote and those of its match."""

ANCHORED_FLOOR = 90
"""The same, where the match holds one of the quote's sentences word for word."""

_WINDOW_LOSS = 10  # a window of the quote's length scores less than the match with its true ends
_LEAST_FUZZY = 20  # in `Folded.size`; shorter phrases resemble each other by chance
_LEAST_ANCHOR = 10  # the longest piece around an ellipsis
_MOST_SLACK = 200
_MOST_WINDOWS = 8
_MOST_PLACES = 2000
_EDGE = 4
_ELLIPSIS = re.compile(r"\.(?: ?\.){2,}+|[…⋯]+")


class Match(NamedTuple):
    pieces: tuple[Range, ...]
    located: Located
    altered: bool = False
    ambiguous: bool = False
    """One of the pieces could stand elsewhere."""

    @property
    def start(self) -> int:
        return self.pieces[0][0]

    @property
    def end(self) -> int:
        return self.pieces[-1][1]


def exact(quote: str, text: str) -> list[Match]:
    """The quote as it is, splitting no word or number."""
    matches = []
    for start in _offsets(quote, text):
        end = start + len(quote)
        if not (inside_term(text, start) or inside_term(text, end)):
            matches.append(Match(((start, end),), "exact"))
            if len(matches) == _MOST_PLACES:
                break
    return matches


def embedded(quote: Folded, text: Folded) -> list[Match]:
    """The quote as it is, even inside a word: "test" in "latest", but also "safe" in "unsafe"."""
    matches = []
    for start in islice(_offsets(quote.text, text.text), _MOST_PLACES):
        end = start + len(quote.text)
        whole = text.text[slice(*whole_terms(text.text, start, end))]
        matches.append(Match(((start, end),), "exact", alters(quote.text, whole)))
    return _faithful(matches)


def normalised(quote: Folded, text: Folded) -> list[Match]:
    """The same letters and digits, from the start of a word to the end of one."""
    return _faithful(
        [
            Match((place,), "normalised", _misquotes(quote.text, text.text, *place))
            for place in islice(_places(quote.letters, quote, text), _MOST_PLACES)
        ]
    )


def elided(quote: Folded, text: Folded) -> list[Match]:
    """The pieces between ellipses or, failing that, the sentences: word for word and in order."""
    return _in_pieces(quote, text, loosely=False)


def fuzzy(quote: Folded, text: Folded) -> list[Match]:
    """The closest wording above the floor: piece by piece if it can be, so as to claim no gap."""
    matches = _in_pieces(quote, text, loosely=True)
    if matches or len(_split_at_ellipses(quote)) > 1:
        return matches
    anchors = [part.letters for part in _split_at_sentences(quote) if part.letters in text.letters]
    return _similar(quote, text, anchors)


def _offsets(part: str, text: str) -> Iterator[int]:
    start = text.find(part) if part else -1
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _places(letters: str, quote: Folded, text: Folded) -> Iterator[Range]:
    for first in _offsets(letters, text.letters):
        start, end = text.start_of(first), text.end_of(first + len(letters))
        if start is not None and end is not None:
            yield with_edges(text.text, start, end, quote)


def _faithful(matches: list[Match]) -> list[Match]:
    return [match for match in matches if not match.altered] or matches


def _misquotes(quote: str, text: str, start: int, end: int) -> bool:
    """Also true where the quote makes a sentence of its own by leaving out a "not" at one end."""
    opened = quote[0].isupper() and text[start].islower()
    closed = quote[-1] in ".!?" and text[end - 1].isalnum()
    return (
        alters(quote, text[start:end])
        or (opened and negated_before(text, start, words=1))
        or (closed and negated_after(text, end, len(text), words=1))
    )


def _similar(quote: Folded, text: Folded, anchors: Sequence[str] = ()) -> list[Match]:
    if quote.size < _LEAST_FUZZY:
        return []
    floor = ANCHORED_FLOOR if anchors else FUZZY_FLOOR
    scores = {
        letters: score
        for letters, score in islice(_wordings(quote.letters, text, floor), _MOST_WINDOWS)
        if score >= FUZZY_FLOOR or any(anchor in letters for anchor in anchors)
    }
    best = max([floor, *scores.values()])
    matches = []
    for letters in (letters for letters, score in scores.items() if score == best):
        # Where the ends differ, the fit may have stopped just short of a "not".
        loose_start = letters[:_EDGE] != quote.letters[:_EDGE]
        loose_end = letters[-_EDGE:] != quote.letters[-_EDGE:]
        for start, end in islice(_places(letters, quote, text), _MOST_PLACES):
            altered = (
                _misquotes(quote.text, text.text, start, end)
                or (loose_start and negated_before(text.text, start))
                or (loose_end and negated_after(text.text, end, len(text.text)))
            )
            matches.append(Match(((start, end),), "fuzzy", altered))
    return _faithful(sorted(matches))


def _wordings(letters: str, text: Folded, floor: int) -> Iterator[tuple[str, float]]:
    """Stretches of the text's letters that resemble these, with their scores."""
    cutoff = floor - _WINDOW_LOSS
    unsearched = [(0, len(text.letters))]
    for low, high in unsearched:
        if (high - low) * 100 < len(letters) * cutoff:
            continue
        window = fuzz.partial_ratio_alignment(letters, text.letters[low:high], score_cutoff=cutoff)
        if window:
            first, last = low + window.dest_start, low + window.dest_end
            yield _fit(letters, text, first, last)
            unsearched += [(low, first), (last, high)]


def _fit(letters: str, text: Folded, first: int, last: int) -> tuple[str, float]:
    """Moves each end of a window to the word boundary that scores best."""
    slack = min(len(letters) // 5 + 8, _MOST_SLACK)
    starts = range(max(0, first - slack), min(first + slack, last))
    firsts = [at for at in starts if text.start_of(at) is not None]
    if not firsts:
        return "", 0
    first = max(firsts, key=lambda at: fuzz.ratio(letters, text.letters[at:last]))
    ends = range(max(first + 1, last - slack), min(last + slack, len(text.letters)) + 1)
    wordings = [text.letters[first:at] for at in ends if text.end_of(at) is not None]
    best = max(wordings, key=lambda wording: fuzz.ratio(letters, wording), default="")
    return best, fuzz.ratio(letters, best)


def _split_at_ellipses(quote: Folded) -> list[Folded]:
    pieces = (Folded(piece.strip()) for piece in _ELLIPSIS.split(quote.text))
    return [piece for piece in pieces if piece.letters]


def _split_at_sentences(quote: Folded) -> list[Folded]:
    """A sentence too short to be told from others ("Hmm.") stays with its neighbour."""
    cuts = [0]
    rest = quote.size
    size = 0
    for start, end in sentences(quote.text):
        size += Folded(quote.text[start:end]).size
        if size >= _LEAST_FUZZY and rest - size >= _LEAST_FUZZY:
            cuts.append(end)
            rest, size = rest - size, 0
    return [Folded(quote.text[a:b].strip()) for a, b in pairwise([*cuts, len(quote.text)])]


def _in_pieces(quote: Folded, text: Folded, *, loosely: bool) -> list[Match]:
    marked = _split_at_ellipses(quote)
    if not any(piece.size >= _LEAST_ANCHOR for piece in marked):
        return []
    finer = [sentence for piece in marked for sentence in _split_at_sentences(piece)]
    for pieces in (marked, finer) if len(finer) > len(marked) else (marked,):
        if len(pieces) < 2:
            continue
        places = []
        for piece in pieces:
            places.append(normalised(piece, text) or (_similar(piece, text) if loosely else []))
            if not places[-1]:
                break
        if places[-1] and (matches := _chains(places, text)):
            return _faithful(matches)
    return []


def _chains(places: list[list[Match]], text: Folded) -> list[Match]:
    """The tightest ways to take one place for each piece, in order."""
    starts = [[match.start for match in matches] for matches in places]
    ends = [[match.end for match in matches] for matches in places]
    # The earliest and the latest place that each piece can have, given all the others.
    earliest, latest = [0], [len(places[-1]) - 1]
    for piece in range(1, len(places)):
        earliest.append(bisect_left(starts[piece], ends[piece - 1][earliest[-1]]))
        if earliest[-1] == len(places[piece]):
            return []
    for piece in reversed(range(len(places) - 1)):
        latest.insert(0, bisect_right(ends[piece], starts[piece + 1][latest[0]]) - 1)

    chains: dict[int, list[Match]] = {}
    for last in places[-1][earliest[-1] :][: max(2, _MOST_PLACES // len(places))]:
        chain = [last]
        for piece in reversed(range(len(places) - 1)):
            chain.append(places[piece][bisect_right(ends[piece], chain[-1].start) - 1])
        chains.setdefault(chain[-1].start, chain[::-1])
    matches = [_join(chain, text, ambiguous=earliest != latest) for chain in chains.values()]
    fewest = min(len(match.pieces) for match in matches)
    return [match for match in matches if len(match.pieces) == fewest]


def _join(chain: list[Match], text: Folded, *, ambiguous: bool) -> Match:
    """Pieces that touch become one. A gap that hides a "not" alters the quote."""
    pieces = [chain[0].pieces[0]]
    altered = any(match.altered for match in chain)
    for before, after in pairwise(chain):
        if text.is_blank(before.end, after.start):
            pieces[-1] = (pieces[-1][0], after.end)
        else:
            pieces.append(after.pieces[0])
            altered = (
                altered
                or negated_before(text.text, after.start, before.end)
                or (
                    text.text[before.end - 1].isalnum()
                    and negated_after(text.text, before.end, after.start)
                )
            )
    loose = any(match.located == "fuzzy" for match in chain)
    return Match(
        tuple(pieces), "fuzzy" if loose else "ellipsis", altered, ambiguous and len(pieces) > 1
    )
