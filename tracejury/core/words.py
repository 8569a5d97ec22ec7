"""Counts, lists and users' text as they stand in a sentence."""

import re
from collections.abc import Sequence
from decimal import Decimal

_CONTROLS = re.compile(
    "\r(?!\n)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """The text with its control characters spelled out, so that none moves or hides other text."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    """`1 trace`, `1,200 traces`"""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith(('s', 'ch')) else 's'}"


def people(count: int) -> str:
    return "one person" if count == 1 else f"{count:,} people"


def joined(names: Sequence[str], word: str = "and") -> str:
    """`a, b and c`"""
    return f" {word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def dollars(cost: float | None) -> str:
    """In cents, or to two digits where that is finer: `$0.12`, `$0.0034`. Empty for no price."""
    if cost is None:
        return ""
    digits = format(Decimal(f"{cost:.2g}"), "f").partition(".")[2]
    return f"${cost:,.{max(2, len(digits))}f}"
