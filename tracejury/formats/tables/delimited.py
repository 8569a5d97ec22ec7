"""Reads and writes CSV and TSV."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import IO

from tracejury.core.errors import InputError
from tracejury.formats import files
from tracejury.formats.files import lines
from tracejury.formats.tables.grids import HEADER_WITHIN, Line, filled, find_header, known

_SEPARATORS = ",;\t|"
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r\n])")
_NEGATIVE = re.compile(r"-[1-9][0-9]{0,8}")  # a score, which other programs must read as a number


def delimited_lines(path: Path, text: IO[str], expected: Collection[str]) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), files.RECORD))
    sample = text.read(200_000)
    text.seek(0)
    if declared := re.match(r'"?sep=([^\r\n"])"?[,;]*[\r\n]', sample):  # a hint that Excel reads
        separator = declared[1]
        sample = sample[declared.end() :]
        text.readline()
    else:
        order = "\t,;|" if ".tsv" in path.name.lower() else _SEPARATORS
        separator = max(order, key=lambda separator: _fit(sample, separator, expected))
    # `id, label` was typed with a space after each comma, which would hide quotation marks.
    top = _top(sample, separator)
    header = top[find_header(top, expected)] if top else []
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    reader = csv.reader(
        lines(path, text), delimiter=separator, strict=True, skipinitialspace=spaced
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        # Where the next row begins is unknown from here on, so this cannot be skipped.
        raise InputError(
            f"{path} row {number + 1}: "
            + (
                f"a cell has over {files.RECORD:,} characters, which is the limit"
                if "field limit" in str(error)
                else "a quoted cell does not end where it should; close it, and double any "
                'quotation mark inside it ("")'
            )
        ) from None


def _top(sample: str, separator: str) -> list[list[str]]:
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
    return list(islice(filter(filled, reader), HEADER_WITHIN))


def _fit(sample: str, separator: str, expected: Collection[str]) -> tuple[int, bool, float, int]:
    """The best separator yields known names, several columns, and rows as wide as the header."""
    top = _top(sample, separator)
    if not top:
        return 0, False, 0, 0
    header, *body = top[find_header(top, expected) :]
    even = sum(len(cells) == len(header) for cells in body) / max(len(body), 1)
    return known(header, expected), len(header) > 1 and (even > 0.5 or not body), even, len(header)


def guarded(text: str) -> str:
    """The text behind an apostrophe if a spreadsheet would run it, or if it looks guarded."""
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The inverse of `guarded`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_delimited(
    path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], separator: str
) -> None:
    """Lists and objects are written as JSON. The byte order mark tells Excel that it is UTF-8."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Quoting every cell keeps it whole in a spreadsheet that expects another separator.
        writer = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_ALL)
        writer.writerow(map(guarded, columns))
        writer.writerows([_cell(name, row[name]) for name in columns] for row in rows)


def _cell(column: str, value: object) -> str:
    if isinstance(value, str):
        return value if column == "label" and _NEGATIVE.fullmatch(value) else guarded(value)
    return "" if value is None or value == [] else json.dumps(value, ensure_ascii=False)
