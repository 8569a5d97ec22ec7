"""The fields in which annotators mark evidence, and where a span lies in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from tracejury.annotate.review.layout import (
    ReadField,
    Script,
)
from tracejury.core.reading import ReadText
from tracejury.core.records import Span, Trace
from tracejury.core.rubric import Question

_ENTITIES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;", ord("\r"): "&#13;"}
_UNSENDABLE = re.compile("[\x00\ud800-\udfff]")
_WIDE = re.compile("[\U00010000-\U0010ffff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>&#|~$]")


def sendable(text: str) -> str:
    """The text with U+FFFD for each character that HTML or UTF-8 cannot hold."""
    return _UNSENDABLE.sub("\ufffd", text)


def as_field(text: str) -> str:
    """A field that shows this text, unit for unit.

    The server checks a span's end against the length in code points, so each character that takes
    two units adds a space at the end.
    """
    return sendable(text).translate(_ENTITIES) + " " * len(_WIDE.findall(text))


def as_markdown(text: str) -> str:
    return _MARKDOWN.sub(lambda match: f"&#{ord(match[0])};", sendable(text))


def to_units(text: str, offset: int) -> int:
    return offset + len(_WIDE.findall(text, 0, offset))


def from_units(text: str, start: int, end: int) -> tuple[int, int]:
    """The code points that units `start` to `end` touch. The padding counts for nothing."""
    encoded = text.encode("utf-16-le", "surrogatepass")
    before = encoded[: 2 * start].decode("utf-16-le", "surrogatepass")
    through = encoded[: 2 * end].decode("utf-16-le", "surrogatepass")
    return len(before) - (not text.startswith(before)), len(through)


class FieldText:
    """A single turn's reasoning or answer, with the methods of a `Script`."""

    def __init__(self, trace: Trace, reading: ReadField) -> None:
        self.text, self._read = reading.text(trace), ReadText(trace, reading.field, reading.tokens)

    def spans(self, _question: str, start: int, end: int) -> list[Span]:
        return self._read.spans(start, end, checked=True) if self.text[start:end].strip() else []

    def offsets(self, _question: str, span: Span) -> tuple[int, int] | None:
        place = self._read.offsets(span)
        return place if place and 0 < place[1] - place[0] == span.end - span.start else None


@dataclass(frozen=True)
class Passage:
    """Argilla allows one span question a field, so its questions share one, with a label each."""

    reading: ReadField | None
    """None for the field that has all the steps."""
    questions: Mapping[str, Question]
    name: str
    evidence_name: str

    @property
    def title(self) -> str:
        return self.reading.title if self.reading else "steps marked ▶"

    def of(self, trace: Trace) -> FieldText | Script:
        return FieldText(trace, self.reading) if self.reading else Script(trace, self.questions)

    @cached_property
    def _marks(self) -> dict[str, str]:
        return set_apart([*self.questions, *(f"judges:{name}" for name in self.questions)])

    def mark(self, question: str, *, by_judges: bool = False) -> str:
        """A span label. The judges' evidence has its own, and is never pulled as the person's."""
        return self._marks[f"judges:{question}" if by_judges else question]


def set_apart(names: Sequence[str]) -> dict[str, str]:
    """A value for each name: the name itself, numbered if its colour is near an earlier one."""
    values: dict[str, str] = {}
    gap = min(60, 150 // len(names))  # the earlier hues can then never cover the circle
    for name in names:
        taken = [hue(value) for value in values.values()]
        candidates = (f"{name}#{number}" if number else name for number in count())
        values[name] = next(
            value
            for value in candidates
            if all(gap <= (hue(value) - other) % 360 <= 360 - gap for other in taken)
        )
    return values


def hue(value: str) -> int:
    """The page's `h = c + ((h << 5) - h)`, in which only the shift wraps at 32 bits."""
    total = 0
    for character in value:
        total = ord(character) + ((total << 5) + 2**31) % 2**32 - 2**31 - total
    return abs(total) % 360


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
