"""Turns the lines of a CSV file or a sheet into rows, by finding the header."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice

from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.formats.cells import folded
from tracejury.formats.rows import BadRow, BadRows, Row, quoted, reject

Line = tuple[int, list[str] | BadRow]
"""A row's number, as a spreadsheet shows it, and its cells."""

HEADER_WITHIN = 30


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def known(cells: Sequence[str], expected: Collection[str]) -> int:
    """How many of the expected column names these cells hold."""
    return len({folded(cell) for cell in cells if len(cell) < 200} & {*map(folded, expected)})


def find_header(top: Sequence[Sequence[str]], expected: Collection[str]) -> int:
    """The first line with the most expected names; without any, the first with several cells."""
    scores = [(known(cells, expected), filled(cells) > 1) for cells in top]
    return scores.index(max(scores))


def grid_rows(
    source: str,
    lines: Iterable[Line],
    *,
    expected: Collection[str],
    header: Sequence[str] | None,
    bad: BadRows | None,
    ragged: bool = False,
) -> Iterator[Row]:
    """`ragged` says that a line may omit its last empty cells."""
    rest: Iterator[Line] = (
        (number, cells)
        for number, cells in lines
        if isinstance(cells, BadRow) or any(map(str.strip, cells))
    )
    if header is None:
        top = list(islice(rest, HEADER_WITHIN))
        if not top:
            return
        at = find_header([[] if isinstance(c, BadRow) else c for _, c in top], expected)
        number, cells = top[at]
        if isinstance(cells, BadRow):
            raise InputError(f"{source} row {number}: {cells}")
        if at:
            log.info("%s: the header is row %d, and what is above it was left out", source, number)
        header, rest = cells, chain(top[at + 1 :], rest)
    names = [name.strip().strip("\ufeff") for name in header]
    while not names[-1]:
        names.pop()
    for position, name in enumerate(names):
        if name and name in names[:position]:
            raise InputError(f"{source}: two columns are named {quoted(name)}; rename one")
    keys = [name or f"column {position}" for position, name in enumerate(names, 1)]
    for number, cells in rest:
        place = f"{source} row {number}"
        if isinstance(cells, BadRow):
            reject(bad, place, cells)
        elif filled(cells[len(keys) :]) or (len(cells) < len(keys) and not ragged):
            counts = f"it has {len(cells)} cells under a header of {len(keys)}"
            advice = "" if ragged else "; text with separators or line breaks needs quotation marks"
            reject(bad, place, counts + advice)
        elif [cell.strip().strip("\ufeff") for cell in cells[: len(keys)]] != names:
            # Files that were joined repeat their header, which is no row.
            yield Row(place, dict(zip(keys, chain(cells, [""] * len(keys)), strict=False)), False)
