"""Argilla's page reads a field as HTML, and counts offsets in UTF-16 units of what it shows."""

import re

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
