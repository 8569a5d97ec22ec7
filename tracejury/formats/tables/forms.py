"""Writes an XLSX workbook for a person to fill in. Every cell is text, and none is cut."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation

from tracejury.core.errors import InputError
from tracejury.formats.limits import EXCEL_CELL
from tracejury.formats.tables.delimited import guarded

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
