"""Reads and writes tables, whatever their format. A file's content says what it is."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.files import replacing
from tracejury.formats.files import decoded, open_bytes, seekable
from tracejury.formats.rows import BadRows, Row
from tracejury.formats.tables.delimited import delimited_lines, write_delimited
from tracejury.formats.tables.frames import MemoryTable, Source, frame_rows
from tracejury.formats.tables.grids import grid_rows
from tracejury.formats.tables.jsonrows import json_rows

_JSON = (".json", ".jsonl", ".ndjson", ".traj")
EXTENSIONS = (*_JSON, ".csv", ".tsv", ".xlsx", ".parquet")
"""Those by which the tables in a folder are chosen."""
_UNREADABLE = {
    b"\xd0\xcf\x11\xe0": "an old or protected Excel file; save it as XLSX or CSV, with no password",
    **dict.fromkeys(
        (b"(\xb5/\xfd", b"\xfd7zX", b"BZh9", b"7z\xbc\xaf"),
        "compressed with something other than gzip; unpack it first",
    ),
}


def read_rows(
    path: str | Source,
    *,
    expected: Collection[str] = (),
    header: Sequence[str] | None = None,
    bad: BadRows | None = None,
) -> Iterator[Row]:
    """Streams the rows of a frame, or of JSONL, JSON, CSV, TSV, XLSX or Parquet, gzipped or not.

    `expected` column names help to find a header under a title; `header` names the columns of a
    file that has none. A row that cannot be parsed goes to `bad`, or else raises an InputError.
    """
    if isinstance(path, MemoryTable):
        yield from frame_rows(path, bad)
        return
    path = Path(path)
    with open_bytes(path) as stream:
        magic = stream.read(4)
        stream.seek(0)
        if magic == b"PAR1":
            from tracejury.formats.tables.parquet import parquet_rows

            yield from parquet_rows(path, seekable(path, stream), bad)
        elif magic == b"PK\x03\x04":
            from tracejury.formats.tables.workbooks import workbook_lines

            lines = workbook_lines(path, seekable(path, stream), expected)
            yield from grid_rows(
                str(path), lines, expected=expected, header=header, bad=bad, ragged=True
            )
        elif magic in _UNREADABLE:
            raise InputError(f"{path} is {_UNREADABLE[magic]}")
        else:
            text = decoded(path, stream)
            start = text.read(4096).lstrip()
            text.seek(0)
            if extension(path) in _JSON or start.startswith(('{"', "[{")):
                yield from json_rows(path, text, bad)
            else:
                lines = delimited_lines(path, text, expected)
                yield from grid_rows(str(path), lines, expected=expected, header=header, bad=bad)


def extension(path: Path) -> str:
    return _unzipped(path).suffix.lower()


def stem(path: Source) -> str:
    """`runs` for `runs.jsonl.gz`."""
    return path.name if isinstance(path, MemoryTable) else _unzipped(path).stem


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def write_rows(
    path: Path, columns: Mapping[str, Any], rows: Iterable[Mapping[str, object]]
) -> None:
    """Writes CSV, TSV or Parquet if the name says so, and JSONL otherwise; whole or not at all.

    `columns` gives each column's shape: `str`, `int`, `float`, `bool`, `[shape]` for a list, or
    `{name: shape}` for an object.
    """
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".gz", ".zip"):
        raise InputError(f"cannot write {path}; end its name in .jsonl, .csv, .tsv or .parquet")
    with replacing(path) as partial:
        if suffix == ".parquet":
            from tracejury.formats.tables.parquet import write_parquet

            write_parquet(partial, columns, rows)
        elif suffix in (".csv", ".tsv"):
            write_delimited(partial, list(columns), rows, "," if suffix == ".csv" else "\t")
        else:
            with partial.open("w", encoding="utf-8", newline="\n") as file:
                # Escapes keep U+2028 and its kin from ending a line for other readers.
                file.writelines(json.dumps(row, allow_nan=False) + "\n" for row in rows)
