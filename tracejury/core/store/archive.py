"""Moves rows between a table and its `withdrawn_` twin. What is withdrawn is in no live table, so
no reader has to filter it out. This knows nothing of which rows belong together."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tracejury.core.errors import MachineryError
from tracejury.core.hints import command
from tracejury.core.store.database import Database

KEYED = (
    *("groups", "traces", "rubrics", "raters", "batches", "labels", "flags", "thresholds"),
    "results",
)
"""The tables whose rows take their key from `next_key`."""

LISTED = "(SELECT value FROM json_each(?))"


def counted_as(table: str) -> str:
    """What the log calls a table's rows. The only results that are withdrawn are learned judges."""
    return "learned judges" if table == "results" else table


def next_key(table: str) -> str:
    """SQL for a new row's key. SQLite's own choice would be that of a row which has left."""
    return f"""(1 + max(coalesce((SELECT max(key) FROM {table}), 0),
                coalesce((SELECT key FROM spent_keys WHERE table_name = '{table}'), 0)))"""


@contextmanager
def unlocked(db: Database) -> Iterator[None]:
    """A transaction in which labels may leave or change their rater.

    References are checked once, at its end. Checking them row by row would read all the members
    of all batches for each trace.
    """
    db.execute("PRAGMA foreign_keys = OFF")
    try:
        with db.transaction():
            db.execute("INSERT INTO unlocked (one) VALUES (1)")
            for table in KEYED:
                sql = f"REPLACE INTO spent_keys (table_name, key) VALUES (?, {next_key(table)} - 1)"
                db.execute(sql, (table,))
            yield
            db.execute("DELETE FROM unlocked")
            if broken := db.execute("SELECT * FROM pragma_foreign_key_check").fetchmany(1):
                raise MachineryError(
                    f"nothing was changed, since rows of {broken[0][0]} would refer to missing "
                    f"{broken[0][2]}; {command('verify')} says whether the store is damaged"
                )
    finally:
        db.execute("PRAGMA foreign_keys = ON")


class Keys:
    """A set of keys in a temporary table, to write in SQL as `key IN {keys}`."""

    def __init__(self, db: Database, name: str) -> None:
        self._db, self._table = db, f"temp.{name}"
        db.execute(f"CREATE TABLE IF NOT EXISTS {self} (key INTEGER PRIMARY KEY)")
        db.execute(f"DELETE FROM {self}")

    def __str__(self) -> str:
        return self._table

    def __len__(self) -> int:
        count: int = self._db.value(f"SELECT count(*) FROM {self}")
        return count

    def add(self, select: str, values: Sequence[object] = ()) -> None:
        self._db.execute(f"INSERT OR IGNORE INTO {self} (key) {select}", values)

    def remove(self, others: "Keys") -> None:
        self._db.execute(f"DELETE FROM {self} WHERE key IN {others}")

    def update(self, keys: Sequence[int]) -> None:
        self.add("SELECT value FROM json_each(?)", (json.dumps(list(keys)),))


class Archive:
    def __init__(self, db: Database, withdrawal: int) -> None:
        self._db, self.withdrawal = db, withdrawal

    def put(self, table: str, where: str) -> int:
        """Withdraws these rows, and returns their number."""
        kept = read = columns_of(self._db, table)
        if table == "sets":
            kept, read = f"place, {kept}", f"rowid, {read}"
        moved = self._db.execute(
            f"""INSERT INTO withdrawn_{table} (withdrawal, {kept})
                SELECT ?, {read} FROM {table} WHERE {where}""",
            (self.withdrawal,),
        ).rowcount
        if moved:
            self._db.execute(f"DELETE FROM {table} WHERE {where}")
        return moved

    def take(self, table: str, where: str | None = None) -> int:
        """Moves rows back, by default those of this withdrawal, and returns their number."""
        where = where or f"withdrawal = {self.withdrawal}"
        kept = read = columns_of(self._db, table)
        if table == "sets":  # they are listed by rowid, so each takes its old one if that is free
            kept = f"rowid, {kept}"
            read = f"iif(place IN (SELECT rowid FROM sets), NULL, place), {read}"
        moved = self._db.execute(
            f"INSERT INTO {table} ({kept}) SELECT {read} FROM withdrawn_{table} WHERE {where}"
        ).rowcount
        self._db.execute(f"DELETE FROM withdrawn_{table} WHERE {where}")
        return moved


def columns_of(db: Database, table: str) -> str:
    """Without the generated ones."""
    names = db.execute("SELECT name FROM pragma_table_info(?)", (table,))
    return ", ".join(f'"{name}"' for (name,) in names)
