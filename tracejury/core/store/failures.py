"""SQLite's errors, with their cause and their fix."""

import sqlite3
from pathlib import Path

from tracejury.core.errors import MachineryError
from tracejury.core.hints import command


def explained(
    error: sqlite3.Error, path: Path | None = None, *, opening: bool = False
) -> MachineryError:
    store = f"the store {path}" if path else "the store"
    start = f"cannot open {store}" if opening else f"{store} failed"
    return MachineryError(f"{start}: {error}. {_advice(code_of(error))}")


def code_of(error: sqlite3.Error) -> int:
    """SQLite's primary result code, or 0 for an error of Python's own."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _advice(code: int) -> str:
    kept = "what was saved before is intact"
    match code:
        case sqlite3.SQLITE_FULL:
            return f"Free some space, and run this again; {kept}"
        case sqlite3.SQLITE_IOERR | sqlite3.SQLITE_CANTOPEN:
            return f"The disk may be full or failing. Free some space, and run this again; {kept}"
        case sqlite3.SQLITE_BUSY:
            return f"Another command is still writing. Run this again when it has ended; {kept}"
        case sqlite3.SQLITE_READONLY:
            return "Work in a copy of the workspace that you may write to"
        case _:
            return f"{command('verify')} says whether it is damaged"
