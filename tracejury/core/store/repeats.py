"""Traces and labels that several operations brought. Each stays while any of those stands.

A row names the first such operation as its own, and the table `repeats` has the others. A label
that was brought as the answer to a batch needs that batch to stand as well.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Literal

from tracejury.core.chunks import chunks, ranges_of
from tracejury.core.store.archive import Keys
from tracejury.core.store.database import Database

Repeatable = Literal["traces", "labels"]
REPEATABLE: tuple[Repeatable, ...] = ("traces", "labels")
Names = tuple[str, ...] | None
"""The fields and metadata that an import gave a trace; None for all that it has."""

_ADD = "INSERT INTO repeats (operation, table_name, batch, names, first, last)"
_BATCH = {"traces": "NULL", "labels": "t.batch"}


def repeats_in(rows: object, table: Repeatable) -> str:
    """SQL that pairs each repeat `r` with its rows `t`, among those of a table or of `Keys`."""
    return f"""repeats r CROSS JOIN {rows} t
               ON r.table_name = '{table}' AND t.key BETWEEN r.first AND r.last"""


class Survivors:
    """Which operations and batches stand, or will once an undo or a redo is done."""

    def __init__(self, db: Database) -> None:
        self.operations = Keys(db, "operations_standing")
        self.operations.add("SELECT key FROM operations WHERE withdrawal IS NULL")
        self.batches = Keys(db, "batches_standing")
        self.batches.add("SELECT key FROM batches")

    def holds(self, operation: str, batch: str) -> str:
        """SQL for whether what these two columns name still stands. NULL always does."""
        return f"""(({operation} IS NULL OR +{operation} IN {self.operations})
                    AND ({batch} IS NULL OR +{batch} IN {self.batches}))"""

    def owner(self, table: Repeatable) -> str:
        """Of the row `t`."""
        return self.holds("t.operation", _BATCH[table])

    def repeat(self) -> str:
        """Of the repeat `r`."""
        return self.holds("r.operation", "r.batch")


class RepeatedRows:
    """The stored rows that a command came across, and would otherwise have added."""

    def __init__(
        self,
        db: Database,
        table: Repeatable,
        batch: int | None,
        groups: Mapping[Names, Sequence[int]],
    ) -> None:
        self._db, self._table, self._batch, self._groups = db, table, batch, groups

    def _exposed(self, *groups: Sequence[int]) -> Keys:
        """Those of these rows that an undo could take."""
        keys = Keys(self._db, "rows_repeated")
        for chunk in chunks(chain(*groups), 50_000):
            keys.add(
                f"""SELECT key FROM {self._table} t WHERE key IN (SELECT value FROM json_each(?))
                    AND (+operation IN (SELECT key FROM operations WHERE undoable)
                         OR {_BATCH[self._table]} != coalesce(?, 0))""",
                (json.dumps(chunk), self._batch),
            )
        return keys

    def are_news(self, command: str) -> bool:
        """False if they are just what one standing operation brought: it was only run again."""
        keys = self._exposed(*self._groups.values())
        first = self._db.value(f"SELECT min(key) FROM {keys}")
        if first is None:
            return False
        candidates = self._db.execute(
            f"""SELECT key FROM operations WHERE withdrawal IS NULL AND command = ?1 AND key IN (
                    SELECT operation FROM {self._table} WHERE key = ?2 UNION
                    SELECT operation FROM repeats WHERE ?2 BETWEEN first AND last)
                ORDER BY key DESC""",
            (command, first),
        )
        return not any(self._are_those_of(each, keys) for (each,) in candidates.fetchall())

    def _are_those_of(self, operation: int, keys: Keys) -> bool:
        table, brought = self._table, Keys(self._db, "rows_brought")
        own = f"SELECT key FROM {table} t WHERE operation = ? AND {_BATCH[table]} IS ?"
        brought.add(own, (operation, self._batch))
        repeated = f"SELECT t.key FROM {repeats_in(table, table)} WHERE r.operation = ?"
        brought.add(f"{repeated} AND r.batch IS ?", (operation, self._batch))
        if self._db.value(f"SELECT 1 FROM {keys} WHERE key NOT IN {brought}"):
            return False
        others = f"SELECT 1 FROM {brought} CROSS JOIN {table} USING (key)"
        others += f" WHERE +key NOT IN {keys}"
        if table == "labels":
            others += " AND rank != key"  # a run does not reuse its failures
        return not self._db.value(others)

    def note(self, operation: int | None) -> None:
        for names, keys in self._groups.items():
            others = f"""SELECT key FROM {self._exposed(keys)} CROSS JOIN {self._table} USING (key)
                         WHERE operation IS NOT ?1"""
            self._db.execute(
                f"{_ADD} SELECT ?1, ?2, ?3, ?4, * FROM ({ranges_of(others)})",
                (operation, self._table, self._batch, None if names is None else json.dumps(names)),
            )


def transfer(
    db: Database, table: Repeatable, rows: Keys, standing: Survivors, *, prefix: str = ""
) -> Keys:
    """Gives each of these rows to the first standing operation that brought it.

    Returns those that changed hands. `prefix` is that of the archive, if they are there.
    """
    db.execute(
        """CREATE TABLE IF NOT EXISTS temp.heirs
           (key INTEGER PRIMARY KEY, operation, batch, old_operation, old_batch)"""
    )
    db.execute("DELETE FROM temp.heirs")
    db.execute(
        f"""INSERT INTO temp.heirs
            SELECT key, nullif(h.operation, 0), h.batch, t.operation, {_BATCH[table]}
            FROM (SELECT t.key, min(coalesce(r.operation, 0)) AS operation, r.batch
                  FROM {repeats_in(rows, table)} WHERE {standing.repeat()} GROUP BY t.key) h
            CROSS JOIN {prefix}{table} t USING (key)
            WHERE h.operation < coalesce(t.operation, 0) OR NOT {standing.owner(table)}"""
    )
    owners = db.execute("SELECT DISTINCT old_operation, old_batch FROM temp.heirs")
    for owner in owners.fetchall():
        unnoted = f"""SELECT key FROM temp.heirs WHERE old_operation IS ?1 AND old_batch IS ?2
                      EXCEPT SELECT t.key FROM {repeats_in("temp.heirs", table)}
                      WHERE r.operation IS ?1 AND r.batch IS ?2"""
        db.execute(f"{_ADD} SELECT ?1, '{table}', ?2, NULL, * FROM ({ranges_of(unnoted)})", owner)
    changes = "operation = h.operation"
    if table == "labels":
        changes += """, batch = h.batch, origin = CASE WHEN origin = 'run' THEN origin
                      WHEN h.batch IS NULL THEN 'import' ELSE 'review' END"""
    db.execute(f"UPDATE {prefix}{table} AS t SET {changes} FROM temp.heirs h WHERE h.key = t.key")
    moved = Keys(db, "rows_transferred")
    moved.add("SELECT key FROM temp.heirs")
    return moved
