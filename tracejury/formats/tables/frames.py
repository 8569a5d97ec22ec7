"""Reads a table that is in memory: a Polars or pandas frame, or a list of dicts.

Neither library is imported, so a user needs only the one that they have.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.formats import files
from tracejury.formats.cells import TOO_DEEP, plain
from tracejury.formats.rows import BadRow, BadRows, Row, reject

_MISSING_IN_PANDAS = ("NAType", "NaTType")


@dataclass(frozen=True, eq=False)
class MemoryTable:
    """Stands wherever a file's path does. `name` is what a file's stem would be."""

    data: Any
    name: str = "frame"

    def __str__(self) -> str:
        return f"<{self.name}>"


Source = Path | MemoryTable


def frame_rows(frame: MemoryTable, bad: BadRows | None) -> Iterator[Row]:
    """Rows are numbered from 0, as Python does."""
    for number, record in enumerate(_records(frame)):
        place = f"{frame} row {number}"
        try:
            cells = files.checked_record(plain(builtin(record)))
        except BadRow as problem:
            reject(bad, place, problem)
        else:
            yield Row(place, cells)


def _records(frame: MemoryTable) -> Iterable[Mapping[Any, Any]]:
    if hasattr(type(frame.data), "itertuples"):
        return _pandas_records(frame)
    polars = hasattr(frame.data, "iter_rows")
    records: Iterable[Mapping[Any, Any]] = (
        frame.data.iter_rows(named=True) if polars else frame.data
    )
    return records


def _pandas_records(frame: MemoryTable) -> Iterator[dict[str, Any]]:
    """An index is a column too, unless it only numbers the rows or repeats a column."""
    data, levels = frame.data, {}
    names = [_column_name(column) for column in data.columns]
    if len(set(names)) < len(names):
        raise InputError(f"{frame}: two columns have the same name; rename one")
    for number, name in enumerate(data.index.names):
        values = data.index.get_level_values(number)
        if name is None and values.dtype.kind in "iu":
            continue
        unnamed = "index" if data.index.nlevels == 1 else f"level_{number}"
        title = unnamed if name is None else str(name)
        if title not in names:
            levels[title] = values
        elif values.tolist() != data.iloc[:, names.index(title)].tolist():
            raise InputError(f'{frame}: its index and a column are both "{title}"; rename one')
    columns = [data.iloc[:, number] for number in range(len(names))]
    # One empty cell makes pandas hold a column of whole numbers as floats.
    columns = [c.convert_dtypes() if c.dtype.kind == "f" and c.hasnans else c for c in columns]
    for cells in zip(*levels.values(), *columns, strict=True):
        yield dict(zip((*levels, *names), cells, strict=True))


def _column_name(column: object) -> str:
    """`label.ana` for the two levels that a pivot leaves."""
    parts = column if isinstance(column, tuple) else (column,)
    return ".".join(str(part) for part in parts if part != "")


def builtin(value: Any, depth: int = 0) -> Any:
    """The value with numpy's and pandas' types replaced by Python's own."""
    if type(value) in (str, int, float, bool):
        return value
    if depth > files.NESTING:
        raise BadRow(TOO_DEEP)
    kind = type(value).__name__
    if kind in _MISSING_IN_PANDAS:
        return None
    if kind in ("datetime64", "timedelta64"):  # as a Python value, either may be a bare number
        return None if str(value) == "NaT" else str(value)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: builtin(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [builtin(item, depth + 1) for item in value]
    return value
