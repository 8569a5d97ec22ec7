"""Prints results as JSON or for a person. Text from users never controls the terminal."""

import dataclasses
import json
import logging
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from tracejury.core.words import counted, dollars, printable

if TYPE_CHECKING:
    from tracejury.core.status import NextStep
    from tracejury.models.costs import Bill

PAUSED = "Paused: another request could have passed --max-cost. Run again to go on, or raise it."


def plain(text: str) -> str:
    return printable(text).replace("\r", "\\r")


def say(*lines: str) -> None:
    for line in lines:
        print(plain(line))


def on_selection(selection: str | None) -> str:
    """For the end of a heading."""
    return f", on {selection}" if selection else ""


def show_step(step: "NextStep") -> None:
    say("", step.text)
    show_next(step.command)


def show_next(command: str) -> None:
    """Alone at the end of its line, so that it can be pasted."""
    say(f"Next: {command}")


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


def show_filled(columns: Mapping[str, Sequence[object]]) -> None:
    """A table without the columns that are all empty or zero. One column alone is no table."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    if len(filled) > 1:
        show_table(list(filled), zip(*filled.values(), strict=True))


class Messages(logging.Handler):
    """Progress and warnings, on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = {logging.WARNING: "warning: ", logging.ERROR: "error: "}.get(record.levelno, "")
        print(prefix + plain(record.getMessage()), file=sys.stderr)


def calls_text(calls: int, cost: float | None) -> str:
    return counted(calls, "model call") + (f", {dollars(cost)}." if cost else ".")


def settle(result: object | None, bill: "Bill", as_json: bool) -> NoReturn:
    """Prints the JSON with `calls`, `cost`, `failed` and `paused`, or those in words."""
    if as_json:
        own = {name: v for name, v in (vars(result) if result else {}).items() if v is not bill}
        spent = {name: getattr(bill, name) for name in ("calls", "cost", "failed", "paused")}
        show_json(own | spent)
    else:
        say(calls_text(bill.calls, bill.cost))
        if bill.paused:
            say(PAUSED)
        elif bill.failed:
            say(f"{counted(bill.failed, 'request')} failed. Run again to retry only them.")
    raise typer.Exit(5 if bill.paused else 1 if bill.failed else 0)
