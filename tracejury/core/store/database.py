"""The SQLite connection, its transactions and its migrations."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import resources
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError, MachineryError

# A store's format version is the number of these scripts that have run on it.
MIGRATIONS = ("001.sql",)
_SECONDS_TO_WAIT_FOR_A_WRITER = 120


class Database:
    def __init__(self, path: Path) -> None:
        try:
            self._connection = sqlite3.connect(
                path,
                timeout=_SECONDS_TO_WAIT_FOR_A_WRITER,
                isolation_level=None,
                check_same_thread=False,  # a notebook's event loop moves our own to a thread
            )
            self._open(path)
        except sqlite3.DatabaseError as error:
            raise MachineryError(f"cannot open the store {path}: {error}") from None

    def _open(self, path: Path) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(MIGRATIONS):
            self.close()
            raise InputError(
                f"{path} has format {version}, and this tracejury reads up to {len(MIGRATIONS)}; "
                "upgrade tracejury"
            )
        self.execute("PRAGMA journal_mode = WAL")
        # With WAL, NORMAL keeps every commit through a killed process, without an fsync for each.
        self.execute("PRAGMA synchronous = NORMAL")
        self.execute("PRAGMA foreign_keys = ON")
        if version < len(MIGRATIONS):
            self._migrate()

    def _migrate(self) -> None:
        folder = resources.files("tracejury.core.store") / "migrations"
        with self.transaction():
            # Read again under the write lock: another process may have migrated meanwhile.
            for name in MIGRATIONS[self.value("PRAGMA user_version") :]:
                statement = ""  # `executescript` would commit, so the script is fed piecemeal
                for line in (folder / name).read_text(encoding="utf-8").splitlines(keepends=True):
                    statement += line
                    if sqlite3.complete_statement(statement):
                        self.execute(statement)
                        statement = ""
            self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def execute(self, sql: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self._connection.execute(sql, values)

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        self._connection.executemany(sql, rows)

    def insert(self, sql: str, values: Sequence[object]) -> int:
        """Returns the new row's key."""
        return self.execute(sql, values).lastrowid or 0

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        """The first column of the first row, or None."""
        row = self.execute(sql, values).fetchone()
        return None if row is None else row[0]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        nested = self._connection.in_transaction
        self.execute("SAVEPOINT inner" if nested else "BEGIN IMMEDIATE")
        try:
            yield
            self.execute("RELEASE inner" if nested else "COMMIT")
        except BaseException:
            if self._connection.in_transaction:  # a full disk rolls back by itself
                self.execute("ROLLBACK TO inner" if nested else "ROLLBACK")
                if nested:
                    self.execute("RELEASE inner")
            raise

    def close(self) -> None:
        self._connection.close()
