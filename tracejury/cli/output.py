"""Prints results as JSON or for a person. Text from users never controls the terminal."""

import dataclasses
import json
import logging
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tracejury.core.words import printable

if TYPE_CHECKING:
    from tracejury.core.status import NextStep


def plain(text: str) -> str:
    return printable(text).replace("\r", "\\r")


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def on_selection(selection: str | None) -> str:
    """For the end of a heading."""
    return f", on {selection}" if selection else ""


def show_step(step: "NextStep") -> None:
    say("", step.text, f"Next: {step.command}")


def show_json(result: object) -> None:
    print(json.dumps(result, default=_jsonable, allow_nan=False))


def _jsonable(value: object) -> object:
    if dataclasses.is_dataclass(value):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns. Nothing is ever cut to fit the terminal, since the cells are results."""
    from rich.cells import cell_len

    table = [
        ["" if cell is None else plain(" ".join(str(cell).split())) for cell in row]
        for row in (header, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for row in table:
        cells = zip(row, widths, strict=True)
        print("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in cells).rstrip())


class Messages(logging.Handler):
    """Progress and warnings, on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "warning: ", logging.ERROR: "error: "}.get(record.levelno, "")
        print(prefix + plain(record.getMessage()), file=sys.stderr)
