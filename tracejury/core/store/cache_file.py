"""Bytes by key, in a file apart from the store, for what can always be worked out again.

So a file that is missing, damaged or cannot be written is no error: it just has nothing.
"""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from pathlib import Path

from tracejury.core.chunks import chunks
from tracejury.core.store.database import code_of

_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class CacheFile:
    """It is open only during a call, so deleting it leaves nothing on the disk."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        with (
            suppress(sqlite3.DatabaseError),
            closing(sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)) as db,
        ):
            for some in chunks(keys, 500):
                places = ",".join("?" * len(some))
                found.update(db.execute(f"SELECT * FROM entries WHERE key IN ({places})", some))
        return found

    def add(self, entries: Mapping[bytes, bytes]) -> None:
        """A damaged file is removed, and the next call begins another."""
        try:
            with closing(sqlite3.connect(self.path)) as db, db:
                db.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")
                db.executemany("REPLACE INTO entries VALUES (?,?)", entries.items())
        except sqlite3.DatabaseError as error:
            if code_of(error) in _DAMAGED:
                self.path.unlink(missing_ok=True)
