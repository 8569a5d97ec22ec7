"""Finds texts in what a chat template makes of them, by bracketing them before it runs.

A search could take the wrong one of two equal strings, and a template may escape or reorder them.
"""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Places = NDArray[np.int64]
"""(character, 2): where each character starts and ends in a rendering, or -1 if it is not there."""

# No template escapes these, and "!" sorts early, so that bracketed keys keep their order.
_MARKED = re.compile(r"tjq7from!(.*?)!(\d+)tjq7to", re.DOTALL)
_SCALAR = re.compile(r"[\w.+-]+")


class Marker:
    def __init__(self) -> None:
        self._count = 0

    def __call__(self, value: Any) -> Any:
        """A JSON value with each string and key bracketed, inside any white space around it."""
        if isinstance(value, Mapping):
            return {self(key): self(each) for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [self(each) for each in value]
        if not (isinstance(value, str) and value.strip()):
            return value
        self._count += 1
        start, end = len(value) - len(value.lstrip()), len(value.rstrip())
        return f"{value[:start]}tjq7from!{value[start:end]}!{self._count}tjq7to{value[end:]}"


class Unmarked:
    """A text without its brackets, and where each pair of them was."""

    def __init__(self, marked: str) -> None:
        self.bounds: dict[str, tuple[int, int]] = {}
        removed = 0
        for match in _MARKED.finditer(marked):
            start = match.start() - removed
            self.bounds.setdefault(match[2], (start, start + len(match[1])))
            removed += len(match[0]) - len(match[1])
        self.text = _MARKED.sub(r"\1", marked)


def verbatim(length: int, offset: int) -> Places:
    """For a text that stands unchanged at this offset."""
    starts = np.arange(offset, offset + length, dtype=np.int64)
    return np.stack([starts, starts + 1], axis=1)


def places_in(rendering: Unmarked, source: Unmarked, offset: int = 0) -> Places | None:
    """None unless each bracketed part of `source` is in `rendering`, as it is or as JSON."""
    places = np.full((len(source.text), 2), -1, dtype=np.int64)
    for name, (a, b) in source.bounds.items():
        c, d = rendering.bounds.get(name, (0, 0))
        sizes = _sizes(source.text[a:b], rendering.text[c:d])
        if sizes is None:
            return None
        places[a:b, 1] = c + np.cumsum(sizes)
        places[a:b, 0] = places[a:b, 1] - sizes
    for name in source.bounds:
        _place_scalars(places, rendering, source, name)
    for name, (a, b) in source.bounds.items():
        c, d = rendering.bounds[name]
        _place_equal(places, rendering.text, source.text, b, d, 1)
        _place_equal(places, rendering.text, source.text, a - 1, c - 1, -1)
    return np.where(places < 0, places, places + offset)


def _sizes(text: str, written: str) -> list[int] | None:
    """How many characters each one became."""
    if text == written:
        return [1] * len(text)
    for only_ascii in (False, True):
        if json.dumps(text, ensure_ascii=only_ascii)[1:-1] == written:
            return [len(json.dumps(each, ensure_ascii=only_ascii)) - 2 for each in text]
    return None


def _place_scalars(places: Places, rendering: Unmarked, source: Unmarked, name: str) -> None:
    """Numbers, true, false and null cannot be bracketed. They follow their key."""

    def gap(text: Unmarked) -> tuple[int, int]:
        end = text.bounds[name][1]
        return end, min((a for a, _ in text.bounds.values() if a >= end), default=len(text.text))

    written = _SCALAR.finditer(rendering.text, *gap(rendering))
    for scalar in _SCALAR.finditer(source.text, *gap(source)):
        same = next((each for each in written if each[0].lower() == scalar[0].lower()), None)
        if same:
            places[scalar.start() : scalar.end()] = verbatim(len(scalar[0]), same.start())


def _place_equal(places: Places, written: str, text: str, at: int, to: int, step: int) -> None:
    """The punctuation next to a bracketed part, as far as the template writes it alike."""
    while 0 <= at < len(text) and 0 <= to < len(written) and text[at] == written[to]:
        if places[at, 0] not in (-1, to):
            return
        places[at] = to, to + 1
        at, to = at + step, to + step
