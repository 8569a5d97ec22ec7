"""Takes many items a few at a time: a stream in chunks, and keys as ranges.

No key is given twice, so a range stays true when some of its rows leave.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

_T = TypeVar("_T")


def chunks(items: Iterable[_T], size: int = 100) -> Iterator[list[_T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def chunks_by_size(items: Iterable[_T], size: Callable[[_T], int], full: int) -> Iterator[list[_T]]:
    """A chunk ends with the item that brings the sum of its sizes to `full`."""
    chunk, total = list[_T](), 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if total >= full:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


def ranges_of(select: str) -> str:
    """SQL for the `first` and `last` of each unbroken run of the distinct `key`s in `select`."""
    return f"""SELECT min(key) AS first, max(key) AS last
               FROM (SELECT key, key - row_number() OVER (ORDER BY key) AS run FROM ({select}))
               GROUP BY run"""
