"""Reads the table in an XLSX workbook, and writes one for a person to fill in."""

import datetime
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from itertools import islice, repeat
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet.datavalidation import DataValidation

from tracejury.core.errors import InputError, listing
from tracejury.core.progress import log
from tracejury.formats import files
from tracejury.formats.cells import as_text, plain
from tracejury.formats.files import EXCEL_CELL, Archive, open_archive, unpacked_size
from tracejury.formats.rows import BadRow, quoted
from tracejury.formats.tables.delimited import guarded
from tracejury.formats.tables.grids import HEADER_WITHIN, Line, filled, known

_PIECE = 30_000
# XML cannot hold these, or (a carriage return) does not keep them. Excel spells them out.
_SPELLED = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def _spelled(text: str) -> str:
    return _SPELLED.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _length(text: str) -> int:
    """At least what Excel counts: UTF-16 units."""
    return len(_spelled(text).encode("utf-16-le")) // 2


def cell_pieces(text: str) -> list[str]:
    """The text in pieces that each fit a spreadsheet's cell, cut after a space where possible."""
    pieces, start = [], 0
    while start < len(text):
        end = start + _PIECE
        while _length(text[start:end]) > _PIECE:
            end = (start + end) // 2
        if end < len(text):
            end = text.rfind(" ", max(start, end - 200), end) + 1 or end
        pieces.append(text[start:end])
        start = end
    return pieces


def write_form(
    path: Path,
    widths: Mapping[str, int],
    rows: Iterable[Mapping[str, str]],
    *,
    choices: tuple[str, Sequence[Sequence[str]]],
    notes: Sequence[str],
) -> None:
    """`widths` has the columns in order, with 0 for a hidden one. `choices` is a column, and any
    menu for each row of it."""
    book: Any = openpyxl.Workbook()
    sheet, guide, menus = book.active, book.create_sheet("Guide"), book.create_sheet("Menus")
    sheet.title, sheet.freeze_panes, menus.sheet_state = "Review", "A2", "hidden"
    for column, (name, width) in enumerate(widths.items(), 1):
        _put(sheet, 1, column, name).font = Font(bold=True)
        dimensions = sheet.column_dimensions[get_column_letter(column)]
        dimensions.width = width
        dimensions.hidden = width == 0
    for number, row in enumerate(rows, 2):
        for column, name in enumerate(widths, 1):
            _put(sheet, number, column, row[name])
    guide.column_dimensions["A"].width = 120
    for number, note in enumerate(notes, 1):
        _put(guide, number, 1, note)

    lists: dict[tuple[str, ...], DataValidation] = {}
    for number, menu in enumerate(map(tuple, choices[1]), 2):
        if menu and menu not in lists:
            letter = get_column_letter(len(lists) + 1)
            for place, choice in enumerate(menu, 1):
                _put(menus, place, len(lists) + 1, choice)
            source = f"Menus!${letter}$1:${letter}${len(menu)}"
            lists[menu] = DataValidation(type="list", formula1=source, showErrorMessage=True)
            sheet.add_data_validation(lists[menu])
        cell = sheet.cell(number, list(widths).index(choices[0]) + 1)
        cell.fill = PatternFill("solid", fgColor="FFF6D6")
        if menu:
            lists[menu].add(cell)
    with path.open("wb") as file:
        book.save(file)


def _put(sheet: Any, row: int, column: int, text: str) -> Any:
    if _length(text) >= EXCEL_CELL:
        raise InputError(f'"{text[:40]}…" is too long for a cell of a spreadsheet; shorten it')
    # The reader takes a CSV file's guarding apostrophe off any cell, so a real one is doubled.
    cell = sheet.cell(row, column, _spelled(guarded(text) if text[:1] == "'" else text) or None)
    if text:
        cell.data_type = "s"  # else "=1+1" is a formula, and "#N/A" an error
    cell.number_format, cell.quotePrefix = "@", True
    cell.alignment = Alignment(wrap_text=True, vertical="top")
    return cell


_MERGE = re.compile(rb"<(?:\w+:)?mergeCell\s+ref=[\"']([A-Z]+[0-9]+:[A-Z]+[0-9]+)")
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>]")
_ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f]|005[Ff])_")
# What openpyxl and the XML parser raise for a workbook that is not well formed.
_BROKEN = (SyntaxError, LookupError, ValueError, TypeError, AttributeError, OSError)


def workbook_lines(path: Path, stream: IO[bytes], expected: Collection[str]) -> Iterator[Line]:
    with open_archive(path, stream) as archive:
        if not any(name.endswith("workbook.xml") for name in archive.namelist()):
            raise InputError(f"{path} is not an XLSX workbook; unzip it, or save it as XLSX or CSV")
        files.check_document(path, unpacked_size(archive))
        try:
            sheet = _choose(path, _sheets(stream, results=True), expected)
            merges, has_formulas = _survey(archive, sheet)
            written = _sheets(stream, results=False)[sheet.title] if has_formulas else None
            yield from _lines(path, sheet, written, merges)
        except _BROKEN as error:
            raise InputError(f"{path} cannot be read as XLSX ({error}); save it again") from None


def _sheets(stream: IO[bytes], *, results: bool) -> dict[str, Any]:
    """The visible sheets, with formulas as their results or as written."""
    with warnings.catch_warnings(), redirect_stdout(sys.stderr):  # openpyxl prints some faults
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book: Any = openpyxl.load_workbook(stream, read_only=True, data_only=results)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs declare a wrong size, which would cut the table
    return {sheet.title: sheet for sheet in book.worksheets if sheet.sheet_state == "visible"}


def _choose(path: Path, sheets: dict[str, Any], expected: Collection[str]) -> Any:
    """The one sheet that looks like the table. Two that do are for the user to choose from."""
    scores = {}
    for title, sheet in sheets.items():
        rows = ([_shown(cell) for cell in row] for row in islice(sheet.iter_rows(), 1000))
        top = list(islice(filter(filled, rows), HEADER_WITHIN))
        scores[title] = max(
            ((min(known(cells, expected), 2), min(filled(cells), 2)) for cells in top),
            default=(0, 0),
        )
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and any(scores[best[0]]):
        raise InputError(
            f"{path} has several sheets with such a table ({listing(best)}); "
            "hide all but one, or save each as a file"
        )
    if len(sheets) > 1:
        log.info("%s: read only the sheet %s", path, quoted(best[0]))
    return sheets[best[0]]


def _survey(archive: Archive, sheet: Any) -> tuple[list[Any], bool]:
    """A sheet's merged ranges and whether it has formulas, which streaming does not reveal."""
    ranges: set[str] = set()
    formulas, tail = False, b""
    with archive.open(sheet._worksheet_path) as source:
        while chunk := source.read(1 << 20):
            chunk, tail = tail + chunk, chunk[-100:]
            found = (match for match in _MERGE.finditer(chunk) if match.end() < len(chunk))
            ranges.update(match[1].decode() for match in found)
            formulas = formulas or bool(_FORMULA.search(chunk))
    return [range_boundaries(name) for name in ranges], formulas


def _lines(path: Path, sheet: Any, written: Any, merges: list[Any]) -> Iterator[Line]:
    """A cell that is merged downwards belongs to each of its rows."""
    starts: dict[int, list[tuple[int, int]]] = {}
    for column, first, _, last in merges:
        starts.setdefault(first, []).append((column - 1, last))
    merged: dict[int, tuple[str, int]] = {}
    sources = written.iter_rows() if written else repeat(())
    for number, (row, source) in enumerate(zip(sheet.iter_rows(), sources, strict=False), 1):
        cells = [_shown(cell) for cell in row]
        for column, last in starts.get(number, ()):
            merged[column] = (cells[column] if column < len(cells) else "", last)
        for column, (text, last) in merged.items():
            if number <= last and filled(cells):
                cells += [""] * (column + 1 - len(cells))
                cells[column] = text
        if any(len(text) == files.EXCEL_CELL for text in cells):
            log.warning("%s row %d: a cell is full, so Excel probably cut its text", path, number)
        yield number, _problem(row, source, cells) or cells


def _problem(row: Any, source: Any, cells: list[str]) -> BadRow | None:
    for cell in row:
        if cell.data_type == "e":
            return BadRow(f"the cell {cell.coordinate} shows the error {cell.value}")
    for cell, written in zip(row, source, strict=False):
        if written.data_type == "f" and cell.value is None and cell.data_type != "str":
            return BadRow(
                f"the cell {written.coordinate} is a formula that was never calculated; "
                "format it as text, or open and save the workbook"
            )
    if sum(map(len, cells)) > files.RECORD:
        return BadRow(f"over {files.RECORD:,} characters, which is the limit")
    return None


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, str):  # XML cannot hold control characters, so Excel spells them out
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    text = as_text(plain(value), "a cell")
    if text.isdigit() and re.fullmatch("0+", cell.number_format or ""):
        return text.zfill(len(cell.number_format))
    return text
