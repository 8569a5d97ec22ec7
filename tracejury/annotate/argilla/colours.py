"""Argilla colours a span label by a hash of its value, so two labels may look alike."""

from collections.abc import Sequence
from itertools import count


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
