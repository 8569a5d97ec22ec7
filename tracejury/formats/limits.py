"""How large a file may be. The limits are far above real use, and stop a broken file early."""

from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.formats.rows import BadRow

RECORD = 50_000_000
"""Characters in one row, line or sample."""
NESTING = 100
"""Levels of lists and objects in one record."""
DOCUMENT = 1_000_000_000
"""Bytes in a file that is read whole (XLSX, one JSON object), after decompression."""
EXPANSION = 500
"""How many times its own size a compressed file may hold, once that is over `ANY_EXPANSION`."""
ANY_EXPANSION = 250_000_000
EXCEL_CELL = 32_767
"""The UTF-16 units that Excel keeps of a cell."""


def checked_record(cells: dict[str, Any]) -> dict[str, Any]:
    """For formats whose records are not lines, which are measured as they are read."""
    if _characters(cells) > RECORD:
        raise BadRow(f"over {RECORD:,} characters, which is the limit")
    return cells


def _characters(value: object) -> int:
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 1


def check_expansion(path: Path, size: int, packed: int | None = None) -> None:
    """`size` bytes came out of the file, or out of its first `packed` bytes."""
    if size > ANY_EXPANSION and size > EXPANSION * (packed or path.stat().st_size):
        raise InputError(
            f"{path} expands to over {EXPANSION} times its size, which is the limit; "
            "if it is sound, import it uncompressed"
        )


def check_document(path: Path, size: int) -> None:
    if size > DOCUMENT:
        raise InputError(
            f"{path} holds over {DOCUMENT:,} bytes, the limit for a file that is read whole; "
            "split it, or save it as JSONL"
        )
