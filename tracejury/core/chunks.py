"""Takes a long stream a little at a time, so that memory stays flat and queries stay few."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

_T = TypeVar("_T")
_SIZE = 100


def chunks(items: Iterable[_T]) -> Iterator[list[_T]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, _SIZE)):
        yield chunk
