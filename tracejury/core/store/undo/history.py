"""`undo` and `redo`: each is one transaction, which leaves the store as it was if it refuses."""

import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from tracejury.core.errors import InputError, in_words, listing
from tracejury.core.hints import flag
from tracejury.core.store.archive import LISTED, Archive, counted_as, unlocked
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operation, Operations
from tracejury.core.store.raters import settle_current
from tracejury.core.store.repeats import repeats_in
from tracejury.core.store.undo.metadata import settle_metadata
from tracejury.core.store.undo.redo_plan import RedoPlan
from tracejury.core.store.undo.undo_plan import UndoPlan


@dataclass(frozen=True)
class LaterWork:
    """What rests on an operation. `id` is None for work that is not in the log: what people gave on
    the review page, and a judge that an earlier release learned."""

    id: int | None
    command: str
    about: str
    counts: dict[str, int]

    def __str__(self) -> str:
        if self.id is None:
            source = "learned earlier" if self.command == "learn" else "given on the review page"
            return f"{source}: {in_words(self.counts)}"
        named = f"operation {self.id} ({f'{self.command} {self.about}'.strip()})"
        return f"{named}: {in_words(self.counts)}" if self.counts else named


@dataclass(frozen=True)
class Undone:
    id: int
    command: str
    about: str
    withdrawn: dict[str, int]
    """With the later work."""
    restored: dict[str, int]
    """What comes back when a rater's retirement is undone."""
    later_work: list[LaterWork]
    kept: dict[str, int]
    """The traces and labels that stay, since another operation brought them too."""


@dataclass(frozen=True)
class Redone:
    id: int
    command: str
    about: str
    restored: dict[str, int]
    withdrawn: dict[str, int]
    """What leaves when a rater is retired again."""
    later_work: list[int]
    """The operations that were undone with it, and stand again."""


class History:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def undo(self, key: int | None, *, with_later_work: bool) -> Undone:
        """Without a key, the latest operation that stands."""
        with unlocked(self._db):
            known = {each.id: each for each in self._operations.all()}
            operation = _latest(list(known.values())) if key is None else self._operations.get(key)
            if operation.undone:
                raise InputError(f"{operation} is undone already")
            if not operation.undoable:
                raise InputError(f"{operation} cannot be undone")
            keys = self._with_later_edits(operation.id)
            leaving = UndoPlan(self._db, operations=keys)
            shares = {each: dict[str, int]() for each in keys} | leaving.by_operation()
            unlogged = shares.pop(None, {})
            later = [
                LaterWork(each, known[each].command, known[each].about, shares[each])
                for each in sorted(filter(None, shares))
                if each != operation.id
            ]
            later += _unlogged_work(unlogged)
            if later and not with_later_work:
                raise InputError(
                    f"later work rests on {operation}:{''.join(f'{_ITEM}{x}' for x in later)}\n"
                    f"Nothing was undone. To withdraw that too, add {flag('--yes')}"
                )
            withdrawn, restored = leaving.counts(), dict[str, int]()
            with _refusing(f"{operation} cannot be undone"):
                leaving.withdraw(self._new_archive(operation.id, undoes=True), undoing=True)
                for each in reversed(keys):
                    self._apply_edits(each, "after", "before")
                    restored |= self._bring_raters_back(each)
            settle_metadata(self._db, keys)
            settle_current(self._db)
        named = operation.id, operation.command, operation.about
        return Undone(*named, withdrawn, restored, later, leaving.kept)

    def redo(self, key: int) -> Redone:
        with unlocked(self._db):
            operation = self._operations.get(key)
            if not operation.undone:
                raise InputError(f"{operation} is not undone")
            if operation.undone_with:
                cause = self._operations.get(operation.undone_with)
                raise InputError(f"{operation} was undone with {cause}; redo that")
            withdrawal = self._db.value("SELECT withdrawal FROM operations WHERE key = ?", (key,))
            sql = "SELECT key FROM operations WHERE withdrawal = ? ORDER BY key"
            keys = [each for (each,) in self._db.execute(sql, (withdrawal,))]
            withdrawn: dict[str, int] = {}
            with _refusing(f"{operation} cannot be redone"):
                restored = RedoPlan(self._db, withdrawal).restore()
                for each in keys:
                    self._apply_edits(each, "before", "after")
                    withdrawn |= self.remove_raters(each)
            settle_metadata(self._db, keys)
            settle_current(self._db)
        later = [each for each in keys if each != key]
        return Redone(key, operation.command, operation.about, restored, withdrawn, later)

    def remove_raters(self, operation: int) -> dict[str, int]:
        """Withdraws the raters that the operation retires or merges, with all that is theirs."""
        rows = self._db.execute(
            """SELECT rater, retired, (SELECT name FROM raters WHERE key = rater)
               FROM removed_raters WHERE operation = ?""",
            (operation,),
        ).fetchall()
        if not rows:
            return {}
        if any(name is None for *_, name in rows):
            raise InputError("its rater is withdrawn, or was retired or merged since")
        leaving = UndoPlan(self._db, raters=[rater for rater, *_ in rows])
        counts, (_, retired, name) = leaving.counts(), rows[0]
        if counts.keys() - {"drafts"} and not retired:
            raise InputError(f"{name} has answered since; rename that rater again")
        leaving.withdraw(self._new_archive(operation, undoes=False), undoing=False)
        return counts

    def _bring_raters_back(self, operation: int) -> dict[str, int]:
        sql = "SELECT key FROM withdrawals WHERE operation = ? AND NOT undoes AND restored IS NULL"
        removal = self._db.value(sql, (operation,))
        return RedoPlan(self._db, removal).restore() if removal else {}

    def _new_archive(self, operation: int, *, undoes: bool) -> Archive:
        sql = "INSERT INTO withdrawals (operation, undoes, created) VALUES (?,?,?)"
        return Archive(self._db, self._db.insert(sql, (operation, undoes, time.time())))

    def _with_later_edits(self, operation: int) -> list[int]:
        """The operation, those that went on to change a value that it had set, and those that did
        nothing but update traces that leave with it; oldest first."""
        keys = [operation]
        staying = f"""SELECT t.key FROM {repeats_in("traces", "traces")} WHERE r.operation IN (
                          SELECT key FROM operations WHERE withdrawal IS NULL AND key != ?2
                          EXCEPT SELECT value FROM json_each(?1))"""
        sql = "SELECT key FROM operations WHERE key > ? AND withdrawal IS NULL ORDER BY key"
        for (later,) in self._db.execute(sql, (operation,)).fetchall():
            overlap = f"""SELECT 1 FROM edits new CROSS JOIN edits old
                          USING (table_name, column_name, key)
                          WHERE new.operation = ? AND old.operation IN {LISTED} LIMIT 1"""
            within = f"""SELECT min(t.operation IN {LISTED} IS 1 AND e.key NOT IN ({staying}))
                         FROM edits e
                         LEFT JOIN traces t ON e.table_name = 'traces' AND t.key = e.key
                         WHERE e.operation = ?2
                         AND NOT EXISTS (SELECT 1 FROM traces WHERE operation = ?2)"""
            listed = json.dumps(keys)
            if self._db.value(overlap, (later, listed)) or self._db.value(within, (listed, later)):
                keys.append(later)
        return keys

    def _apply_edits(self, operation: int, expected: str, wanted: str) -> None:
        """`expected` and `wanted` are the columns `before` and `after`, in either order."""
        db = self._db
        sql = "SELECT DISTINCT table_name, column_name FROM edits WHERE operation = ?"
        edited = db.execute(f"{sql} ORDER BY 1, 2", (operation,)).fetchall()
        cell = "e.operation = ? AND e.table_name = ? AND e.column_name = ? AND e.key = t.key"
        for table, column in edited:
            for name in (table, f"withdrawn_{table}"):
                values = (operation, table, column)
                changed = f"SELECT 1 FROM edits e, {name} t WHERE {cell} AND t.{column} IS NOT e."
                if db.value(changed + expected, values):
                    raise InputError(f"its {table} have been changed since; undo that first")
                sql = f"UPDATE {name} AS t SET {column} = e.{wanted} FROM edits e WHERE {cell}"
                try:
                    db.execute(sql, values)
                except sqlite3.IntegrityError:
                    raise self._names_in_use(operation, wanted) from None
        clash = """SELECT 1 FROM raters GROUP BY name
                   HAVING count(DISTINCT kind) > 1 OR count(DISTINCT version) < count(*)"""
        if edited and db.value(clash):
            raise self._names_in_use(operation, wanted)

    def _names_in_use(self, operation: int, wanted: str) -> InputError:
        sql = f"SELECT DISTINCT {wanted} FROM edits WHERE operation = ? AND column_name = 'name'"
        names = listing([name for (name,) in self._db.execute(sql, (operation,))])
        return InputError(f"its names have been used again ({names}); undo what used them first")


_ITEM = "\n  "


def _unlogged_work(counts: dict[str, int]) -> list[LaterWork]:
    judges = counted_as("results")
    parts = {
        "review serve": {name: count for name, count in counts.items() if name != judges},
        "learn": {name: count for name, count in counts.items() if name == judges},
    }
    return [LaterWork(None, command, "", part) for command, part in parts.items() if part]


def _latest(operations: Sequence[Operation]) -> Operation:
    for operation in operations:
        if not operation.undone:
            if not operation.undoable:
                raise InputError(
                    f"the latest is {operation}, which cannot be undone; "
                    "to undo an earlier one, give its id from the log"
                )
            return operation
    raise InputError(
        "there is nothing to undo. To withdraw labels from before the log, retire their rater"
    )


@contextmanager
def _refusing(refusal: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{refusal}: {error}") from None
