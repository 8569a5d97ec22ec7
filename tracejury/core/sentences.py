"""Cuts text into sentences and tokens, by rules that depend on no model. Offsets are code points.

Every pattern here gives up at the next opener of its own kind, and every look around a full stop
is bounded, so that the time is linear on any input.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from unicodedata import category

CJK = (
    "\u3005-\u3007\u3041-\u3096\u309d-\u309f\u30a1-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uf900-\ufaff\uff66-\uff9d\U00020000-\U000323af"
)
"""Han and kana, as the inside of a character class."""

_FENCE = re.compile(r"(?<![^\r\n])[ \t]*+(`{3,}+(?=[^`\r\n]*+(?!`))|~{3,}+)([^\r\n]*+)")
_EVENT = re.compile(
    rf"""(?=[`$\\\r\n.!?…。！？．｡।؟])(?:
      (?P<whole>                                                   # maths and code are not cut
          (?<!\\) \\\[ (?:[^\\\n] | \n(?![ \t\r]*+\n) | \\[^\[\]])*+ \\\]
        | (?<!\\) \\\( (?:[^\\\r\n] | \\[^()\r\n])*+ \\\)
        | \$\$ (?:[^$\n] | \n(?![ \t\r]*+\n))++ \$\$
        | \$ (?![\s\d]) [^$\r\n]++ (?<!\s) \$ (?!\d)
        | ` (?!\s) [^`\r\n]++ `
      )
    | (?P<line> [\r\n]\s*+ )
    | (?P<wide> (?:[。！？｡]|．(?!\d)|[!?](?=[{CJK}])(?<=[{CJK}].))
               [。！？!?]*+ [」』）】》”’)*]*+ )
    | (?P<stop> [.!?…।؟]++ ) (?P<closers> ["'”’»)\]*_]*+ )
    )""",
    re.VERBOSE,
)
_MARKER = re.compile(
    r"[\s#>*_+•–—=-]*+"
    r"(?:(?:step\ )?\(?(?:\d{1,3}(?:\.\d{1,2})*|[a-z]|[ivx]{1,4})[.)．、][*_]*)?\s*",
    re.IGNORECASE,
)
_FIRST_ITEM = re.compile(r":\s[*_]*1$")
_LAST_WORDS = re.compile(r"(?:(?<!\S)(\S+) )?(?<!\S)[(\[\"'“‘*_]*(\S*)\Z")
_NEXT_WORD = re.compile(r"\s+[(\"'“‘*_]{0,4}(\w{1,12}\.?|\S)")
_DOTTED = re.compile(r"(?:[A-Za-z]{1,2}\.)+[A-Za-z]")
_ACCENTS = "".join(mark for mark in map(chr, range(0x300, 0x1100)) if category(mark)[0] == "M")
_TOKEN = re.compile(rf"[^\W{CJK}](?:[^\W{CJK}]|[{_ACCENTS}])*+|\S")
_LOOK = 32
_WRAPPED_LINE = 50

_NEVER_LAST = re.compile(r"Mrs?|Ms|Dr|Prof|Mt|Rev|Gen|Sen|[Ee]\.g|[Ii]\.e|[Cc]f|vs?|viz")
_BEFORE_NUMBER = re.compile(
    r"Nos?|pp?|ca|(?i:figs?|eqs?|eqn|sec|ch|vol|art|ref|approx|est)"
    r"|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec"
)
_SOMETIMES_LAST = re.compile(r"etc|al|approx|incl|resp|Inc|Ltd|Co|Corp|Jr|Sr|St|Ave|[Dd]ept")
_OPENER = re.compile(
    r"(?:A|Actually|Also|Alternatively|An|And|As|Because|But|For|He|Hmm|However|I|If|In|It|Let"
    r"|Maybe|Next|No|Now|Okay|She|Since|So|That|The|Then|There|Therefore|These|They|This|Thus"
    r"|Wait|We|What|When|Which|Yes|You)"
)


def sentences(text: str) -> list[tuple[int, int]]:
    """The `(start, end)` of each sentence: in order, trimmed, covering all but white space.

    A line break ends a sentence unless the line was wrapped. A fenced code block is one sentence.
    A list marker belongs to the sentence after it.

    >>> sentences("Pi is 3.14, e.g. here. Done!")
    [(0, 22), (23, 28)]
    """
    found: list[tuple[int, int]] = []
    start = previous = 0
    marker = False
    for cut in _cuts(text):
        piece = text[previous:cut]
        if piece.strip():
            if not marker:
                start = cut - len(piece.lstrip())
            end = previous + len(piece.rstrip())
            if marker:
                found.pop()
            found.append((start, end))
            marker = _is_marker(text, piece, end)
        previous = cut
    return found


def first_tokens(text: str, count: int) -> str:
    """The prefix holding the first `count` tokens, or all the text if it has no more.

    A word, a punctuation mark and a Chinese or Japanese character each count one.
    """
    if count <= 0:
        return ""
    if count >= len(text):
        return text
    last = list(islice(_TOKEN.finditer(text), count - 1, count + 1))
    return text[: last[0].end()] if len(last) == 2 else text


def _is_marker(text: str, piece: str, end: int) -> bool:
    """Whether the piece is a bullet, a rule or an item's number, and not a bare answer: "42."."""
    if not _MARKER.fullmatch(piece):
        return False
    ends_paragraph = text[end : end + 4].count("\n") > 1
    return not (ends_paragraph and any(map(str.isalnum, piece)))


def _cuts(text: str) -> Iterator[int]:
    """Where sentences end, in order. The last is the end of the text."""
    prose = 0
    opener = None
    if "```" in text or "~~~" in text:
        for fence in _FENCE.finditer(text):
            if opener is None:
                opener = fence
            elif fence[1].startswith(opener[1]) and not fence[2].strip():
                yield from _prose_cuts(text, prose, opener.start())
                yield (prose := fence.end())
                opener = None
    yield from _prose_cuts(text, prose, len(text))


def _prose_cuts(text: str, start: int, end: int) -> Iterator[int]:
    line = start
    for event in _EVENT.finditer(text, start, end):
        if event["line"]:
            if not _wraps(text, line, event):
                yield event.start()
            line = event.end()
        elif event["wide"]:
            if not text.startswith(("と", "って"), event.end()) or event[0][-1] not in "」』":
                yield event.end()
        elif event["stop"] and _ends_sentence(text, event):
            yield event.end()
    yield end


def _wraps(text: str, line: int, event: re.Match[str]) -> bool:
    """Whether a long line breaks in the middle of a sentence."""
    if event[0] not in ("\n", "\r\n") or event.start() - line < _WRAPPED_LINE:
        return False
    before, after = text[event.start() - 1], text[event.end() : event.end() + 2]
    return (before.isalpha() or before == ",") and after.isalpha() and after.islower()


def _ends_sentence(text: str, event: re.Match[str]) -> bool:
    following = _NEXT_WORD.match(text, event.end())
    if not following:
        return False
    stop, after = event["stop"], following[1]
    before = text[max(0, event.start() - _LOOK) : event.start()]
    if after[0].islower() and (event["closers"] or stop != "."):
        return False
    if stop == "!" and not re.search(r"[^\W\d]{2}\Z", before):  # may be a factorial
        return after[0].isupper()
    if stop != ".":
        return after[0] not in "=+×/,"
    if after == "." or before.endswith(". ") or _FIRST_ITEM.search(before):
        return before.endswith(". ") and after[0].isupper()
    if not _may_abbreviate(before.rpartition(" ")[2]):
        return True
    words = _LAST_WORDS.search(before)
    return not (words and _abbreviates(words[1] or "", words[2], after))


@lru_cache(2**14)
def _may_abbreviate(ending: str) -> bool:
    """Whether it does before a number or a small letter, which are the likeliest places."""
    words = _LAST_WORDS.search(ending)
    return words is not None and any(_abbreviates("A", words[2], after) for after in "1a")


def _abbreviates(earlier: str, word: str, after: str) -> bool:
    """Whether the full stop between `word` and `after` only shortens the word."""
    if _NEVER_LAST.fullmatch(word) or (after[0].isdigit() and _BEFORE_NUMBER.fullmatch(word)):
        return word != "v" or earlier[:1].isupper()
    if len(word) == 1 and word.isupper():  # "John F. Kennedy", but not "at point F. Draw"
        named = earlier[:1].isupper() or (len(after) == 2 and after[1] == ".")
        return after[0].islower() or (named and not _OPENER.fullmatch(after))
    if _SOMETIMES_LAST.fullmatch(word) or _DOTTED.fullmatch(word):
        return not after[0].isupper() or (word[0].isupper() and not _OPENER.fullmatch(after))
    return False
