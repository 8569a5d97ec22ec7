"""Notices the small differences between a quote and its match that change what is said.

Negations and number words are known in English, Chinese and Japanese; digits in any language.
"""

import re
import unicodedata
from functools import lru_cache

from rapidfuzz.distance import Indel

from tracejury.core.sentences import CJK
from tracejury.judge.quotes.normal_form import MARKUP, TYPOGRAPHY

_NOT = "not"
_NEGATION = re.compile(
    r"\bcan(?:not|'?t)\b|\bwon'?t\b|n't\b"
    r"|\b(?:do|does|did|is|are|was|were|has|have|had|could|should|would)nt\b"
    r"|\b(?:no|non|none|nor|not|never|neither|nothing|nobody|nowhere|without|hardly|scarcely)\b"
    r"|[不没沒无無非未别勿否]|ない|なかった|なく|ません"
)
_NUMBER_WORDS = re.compile(
    r"zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six"
    r"|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|hundred|thousand"
    r"|(?:m|b|tr)illion|half|twice|minus|negative|[〇零一二两三四五六七八九十百千万亿億负]"
)
_SYMBOLS = {
    r"\leq": "≤",
    r"\le": "≤",
    "<=": "≤",
    r"\geq": "≥",
    r"\ge": "≥",
    ">=": "≥",
    r"\neq": "≠",
    r"\ne": "≠",
    "!=": "≠",
    r"\pm": "±",
    r"\times": "×",
    r"\cdot": "×",
    r"\div": "/",
    r"\sqrt": "√",
    "&lt;": "<",
    "&gt;": ">",
}
_RESPELLED = re.compile(rf"{MARKUP.pattern}|[<>!]=")
_FRACTION = re.compile(r"\\[dt]?frac\s*\{([^{}]*+)\}")
_EXPONENT = re.compile("[⁺⁻⁰¹²³⁴-⁹]+")
_BULLET = re.compile(r"(?:^|(?<=:))[ \t]*+[-+*>][ \t]", re.MULTILINE)
_THOUSANDS = re.compile(r"(?<=\d)(?:,|\{,\})(?=\d{3}(?!\d))")
_TERM = re.compile(
    rf"""(?P<number> \d+(?:\.\d+)* | (?<![\w.])\.\d+ ) | (?P<word> [^\W\d_{CJK}]+ | [{CJK}] )
    | (?P<sign> [+±≠≤≥%√€£¥¬∉] | -(?=[ $({{]*+\.?\d) | (?<![\w-])-(?=[a-z]\b)
        | [<>](?=[ ]*+[-\d]) | (?<=\ )[<>](?=\ ) | (?<=\b[a-z])[<>](?=[a-z]\b) )
    | (?<=[\d)}}])[ ]*+ (?P<operator> [*×·/÷⁄^] ) (?=[ ({{]*+-?\d)""",
    re.VERBOSE,
)
_OPERATORS = str.maketrans("*·÷⁄", "××//")
_CLAUSE_END = re.compile(r"[.!?;:,\n。！？，、]")
_NEAR_WORDS = 3
_NEAR_CHARACTERS = 40


@lru_cache(maxsize=64)  # a model in a loop offers the same words thousands of times
def alters(quote: str, found: str) -> bool:
    """Whether a negation, a number or a sign is added, lost, changed or moved."""
    if quote == found:
        return False
    quoted, written = _terms(quote), _terms(found)
    edits = Indel.editops(quoted, written)
    lost = {quoted[edit.src_pos] for edit in edits if edit.tag == "delete"}
    added = {written[edit.dest_pos] for edit in edits if edit.tag == "insert"}
    return (
        any(map(_matters, lost | added))
        or not lost.isdisjoint(opposite for word in added for opposite in _opposites(word))
        or not added.isdisjoint(opposite for word in lost for opposite in _opposites(word))
    )


def negated_before(text: str, offset: int, limit: int = 0, *, words: int = _NEAR_WORDS) -> bool:
    """Whether one of the last few words between `limit` and `offset`, in this clause, negates."""
    clause = _CLAUSE_END.split(text[max(limit, offset - _NEAR_CHARACTERS) : offset])[-1]
    return _NOT in _terms(clause)[-words:]


def negated_after(text: str, offset: int, limit: int, *, words: int = _NEAR_WORDS) -> bool:
    """Whether one of the first few words between `offset` and `limit`, in this clause, negates."""
    clause = _CLAUSE_END.split(text[offset : min(limit, offset + _NEAR_CHARACTERS)])[0]
    return _NOT in _terms(clause)[:words]


def _terms(text: str) -> list[str]:
    """The words, numbers and signs, spelled one way. Every negation becomes "not"."""
    if not text.isascii():
        text = "".join(character for character in text if unicodedata.category(character) != "Cf")
        text = unicodedata.normalize("NFKC", _EXPONENT.sub(r"^\g<0>", text.translate(TYPOGRAPHY)))
    text = _FRACTION.sub(r"{\1}/", _BULLET.sub("", text.translate(TYPOGRAPHY)))
    text = _RESPELLED.sub(lambda markup: _SYMBOLS.get(markup[0], " "), text).casefold()
    text = _NEGATION.sub(f" {_NOT} ", _THOUSANDS.sub("", text).replace("_", " "))
    return [term[term.lastindex or 0].translate(_OPERATORS) for term in _TERM.finditer(text)]


def _matters(term: str) -> bool:
    return term == _NOT or not term.isalpha() or _NUMBER_WORDS.fullmatch(term) is not None


def _opposites(word: str) -> list[str]:
    if len(word) < 4:
        return []
    prefixed = [prefix + word for prefix in ("un", "in", "im", "il", "ir", "dis", "non", "a")]
    return [*prefixed, word.removesuffix("ful") + "less"]
