"""A text reduced to its letters and digits, and the ways in which JSON may escape a quote."""

import json
import re
import unicodedata
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import accumulate

from tracejury.core.sentences import CJK

Range = tuple[int, int]

MARKUP = re.compile(
    r"\\(?:text(?:bf|it)?|math(?:rm|bf|it)|boxed|left|right|[dt]?frac|times|cdot|div|approx|sqrt"
    r"|q?quad|[lc]?dots|[lgn]eq?|pm)(?![a-zA-Z])"
    r"|\\n(?![a-z])"  # a line break that was escaped twice
    r"|</?(?:[biu]|em|strong|code|mark|su[bp]|br ?/?)>"
    r"|&(?:amp|quot|nbsp|apos|lt|gt);"
)
TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ´′", "'") | dict.fromkeys("“”„‟«»", '"') | dict.fromkeys("‐‑‒–—―−", "-")
)

# Scripts written without spaces (Thai, Lao, Burmese and Khmer too) may be cut anywhere.
_SPACED_LETTER = re.compile(rf"[^\W_{CJK}\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")
_INSIDE_TERM = re.compile(
    r"""(?<=\d)(?=\.\d|,\d{3}(?!\d)) | (?<=\d\.)(?=\d) | (?<=\d,)(?=\d{3}(?!\d))  # 3.5 and 1,000
    | (?<=\.)(?<![\w.]\.)(?=\d) | (?<=[-−–])(?<![\w)-][-−–])(?=\.?\d)             # .5 and -5
    | (?<=[nN])(?=['’][tT]\b) | (?<=[nN]['’])(?=[tT]\b)                           # can't
    | (?<=\b[nN]on-)(?=\w)""",
    re.VERBOSE,
)
_LONGEST_WORD = 64


class _Folds(dict[str, str]):
    def __missing__(self, character: str) -> str:
        kind = unicodedata.category(character)
        decoration = character == "ʼ" or "VARIATION SELECTOR" in unicodedata.name(character, "")
        self[character] = ""
        if (kind[0] in "LNM" or kind == "So") and not decoration:
            plain = unicodedata.normalize("NFKD", character).casefold()
            self[character] = "".join(filter(_is_kept, unicodedata.normalize("NFKD", plain)))
        return self[character]


def _is_kept(character: str) -> bool:
    kind = unicodedata.category(character)
    return (kind[0] in "LNM" or kind == "So") and character != "\u0307"  # İ folds to i and this dot


_FOLDS = _Folds()


class Folded:
    """`letters` is the text without case, white space, punctuation, markup or invisible characters.

    One character may fold to none or to several (ß, ﬁ, é), so offsets go through a table. Nothing
    is computed until it is asked for.
    """

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _parts(self) -> list[str]:
        blanked = MARKUP.sub(lambda markup: " " * len(markup[0]), self.text)
        return list(map(_FOLDS.__getitem__, blanked))

    @cached_property
    def _ends(self) -> list[int]:
        return list(accumulate(map(len, self._parts)))

    @cached_property
    def letters(self) -> str:
        return "".join(self._parts)

    @property
    def size(self) -> int:
        """How much the text says: bytes, so that a Chinese character weighs three letters."""
        return len(self.letters.encode())

    def start_of(self, letter: int) -> int | None:
        """The offset in the text of `letters[letter]`, if a word starts with it."""
        start = bisect_right(self._ends, letter)
        whole = self._ends[start] - len(self._parts[start]) == letter
        return start if whole and not inside_word(self.text, start) else None

    def end_of(self, letter: int) -> int | None:
        """The offset in the text after `letters[:letter]`, if a word ends there."""
        end = bisect_left(self._ends, letter) + 1
        if self._ends[end - 1] != letter:
            return None
        while end < len(self.text) and not self._parts[end] and _is_mark(self.text[end]):
            end += 1
        return None if inside_word(self.text, end) else end

    def is_blank(self, start: int, end: int) -> bool:
        """Whether `text[start:end]` has no letters."""
        return not any(self._parts[start:end])

    @cached_property
    def edges(self) -> tuple[str, str]:
        """The punctuation before the first letter and after the last, each from the inside out."""
        before = self.text[: bisect_right(self._ends, 0)][::-1]
        after = self.text[bisect_left(self._ends, len(self.letters)) + 1 :]
        return before.translate(TYPOGRAPHY), after.translate(TYPOGRAPHY)


def inside_word(text: str, offset: int) -> bool:
    """Whether a cut here would split a word, or part a letter from its accent."""
    if not 0 < offset < len(text) or text[offset - 1].isspace() or text[offset].isspace():
        return False
    if _is_mark(text[offset]):
        return True
    return _is_letter(text, offset, 1) and _is_letter(text, offset - 1, -1)


def inside_term(text: str, offset: int) -> bool:
    """Whether a cut here would split a word, a signed or decimal number, or a "can't"."""
    return inside_word(text, offset) or _INSIDE_TERM.match(text, offset) is not None


def whole_terms(text: str, start: int, end: int) -> Range:
    """The range, widened so that it splits no term."""
    first, last = start - _LONGEST_WORD, end + _LONGEST_WORD
    return (
        next((at for at in range(start, first, -1) if not inside_term(text, at)), start),
        next((at for at in range(end, last) if not inside_term(text, at)), end),
    )


def with_edges(text: str, start: int, end: int, quote: Folded) -> Range:
    """The range, widened over the punctuation that the quote too has at its ends."""
    before, after = quote.edges
    return whole_terms(
        text, start - _shared(text, start - 1, -1, before), end + _shared(text, end, 1, after)
    )


def _shared(text: str, offset: int, step: int, marks: str) -> int:
    """How many characters from `offset` on are these marks, some left out, spaces aside."""
    taken = 0
    for mark in marks:
        if mark.isalnum() or mark.isspace():
            continue
        at = offset + step * taken
        spaced = 0 <= at < len(text) and text[at] == " " and mark not in "'\"*_"
        at += step * spaced
        if 0 <= at < len(text) and text[at].translate(TYPOGRAPHY) == mark:
            taken += 1 + spaced
    return taken


def _is_mark(character: str) -> bool:
    return unicodedata.category(character)[0] == "M"


def _is_letter(text: str, offset: int, step: int) -> bool:
    """Whether the next character this way, accents and invisible ones aside, is part of a word."""
    for at in range(offset, offset + step * _LONGEST_WORD, step):
        if not 0 <= at < len(text):
            return False
        if unicodedata.category(text[at]) not in ("Cf", "Mn", "Mc", "Me"):
            return _SPACED_LETTER.match(text, at) is not None
    return True


_ESCAPES = re.compile(r'(?:\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4}))+')


def spellings(quote: str) -> list[str]:
    """The quote itself; with its escapes undone, for a call; and with them added, for a result."""
    plain = _ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), quote).strip()
    escaped = [json.dumps(quote, ensure_ascii=only_ascii)[1:-1] for only_ascii in (False, True)]
    # Its quotation marks may be those of the result's own JSON, which are not escaped.
    escaped += [each.replace('\\"', '"') for each in escaped]
    return [each for each in dict.fromkeys([quote, plain, *escaped]) if each]
