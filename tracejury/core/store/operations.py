"""The log of what changed the workspace. A command that changes nothing leaves no line in it.

A command writes inside `record`. The rows that it adds name `current()` as their operation, and
it changes a stored value with `edit`. A row that it would add, and finds stored already, goes to
`repeat`. That is all that `undo` and `redo` need.
"""

import json
import time
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tracejury.core.errors import InputError
from tracejury.core.store.archive import counted_as
from tracejury.core.store.database import Database
from tracejury.core.store.repeats import REPEATABLE, Names, Repeatable, RepeatedRows, repeats_in

COUNTED = ("traces", "labels", "batches", "thresholds", "results")


@dataclass(frozen=True, kw_only=True)
class Operation:
    id: int
    command: str
    about: str
    """The files, judges, batch or raters that it was about."""
    time: str
    """When it began, in ISO 8601."""
    undone: bool
    undone_with: int | None
    """The earlier operation whose undo took this one along."""
    undoable: bool
    finished: bool
    """False while it runs, and if it was killed or paused and not yet resumed."""
    counts: dict[str, int]
    """The traces, labels, batches, thresholds and learned judges that it added, and the values that
    it changed."""
    shared: dict[str, int]
    """The traces and labels that it brought as well, and that count under another operation."""
    withdrawn: dict[str, int]
    """How many of those that it added are withdrawn now."""

    def __str__(self) -> str:
        return f"operation {self.id} ({f'{self.command} {self.about}'.strip()})"


@dataclass(frozen=True)
class Withdrawal:
    """One undo, and the time of the redo that ended it."""

    operation: int
    time: str
    redone: str | None


@dataclass
class OpenOperation:
    command: str
    about: str
    undoable: bool
    rerun: str | None
    paused: bool = False
    """Set this if a rerun is to go on with the operation."""
    row: tuple[int, float] | None = None
    """Its key and time. A transaction that is rolled back may take the row away again."""
    notes: list[tuple[str, Sequence[object]]] = field(default_factory=list)
    repeats: dict[tuple[Repeatable, int | None], dict[Names, "array[int]"]] = field(
        default_factory=dict
    )
    """By table and batch, the keys of the rows that were there already."""


class Operations:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._recording: OpenOperation | None = None

    @contextmanager
    def record(
        self, command: str, about: str = "", *, undoable: bool = True, rerun: str | None = None
    ) -> Iterator[OpenOperation]:
        """What is written inside is one operation.

        `rerun` is a hash of a long command's arguments. If the latest operation has the same and
        did not finish, this one goes on with it, so that one undo withdraws both parts.
        """
        about = about.encode(errors="replace").decode()  # a file's name may be any bytes
        outer, recording = self._recording, OpenOperation(command, about, undoable, rerun)
        self._recording = recording
        try:
            yield recording
            self._note_repeats(recording)
            if recording.row:
                self._db.execute(
                    "UPDATE operations SET about = ?, unfinished = ? WHERE key = ? AND created = ?",
                    (recording.about, rerun if recording.paused else None, *recording.row),
                )
            elif rerun and not recording.paused and (row := self._resumed(rerun)):
                self._db.execute("UPDATE operations SET unfinished = NULL WHERE key = ?", row[:1])
        finally:
            self._recording = outer

    def current(self) -> int | None:
        """The operation under way, which is in the log from now on. Call it in a transaction."""
        if (recording := self._recording) is None:
            return None
        if key := self._begun(recording):
            return key
        recording.row = self._resumed(recording.rerun)
        if recording.row is None:
            now = time.time()
            key = self._db.insert(
                """INSERT INTO operations (command, about, created, undoable, unfinished)
                   VALUES (?,?,?,?,?)""",
                (recording.command, recording.about, now, recording.undoable, recording.rerun),
            )
            recording.row = key, now
        for sql, values in recording.notes:
            self._db.execute(sql, (recording.row[0], *values))
        return recording.row[0]

    def note(self, sql: str, *values: object) -> None:
        """Runs this once the operation has changed something, with its key as the first value."""
        if recording := self._recording:
            recording.notes.append((sql, values))
            if key := self._begun(recording):
                self._db.execute(sql, (key, *values))

    def repeat(
        self, table: Repeatable, key: int, *, batch: int | None = None, names: Names = None
    ) -> None:
        """The operation under way brings this stored row too, a label perhaps in a `batch`."""
        if self._recording:
            groups = self._recording.repeats.setdefault((table, batch), {})
            groups.setdefault(names, array("q")).append(key)
        else:
            RepeatedRows(self._db, table, batch, {names: [key]}).note(None)

    def _note_repeats(self, recording: OpenOperation) -> None:
        """They alone make an operation, unless the command was only run again."""
        for (table, batch), groups in recording.repeats.items():
            rows = RepeatedRows(self._db, table, batch, groups)
            in_log = self._begun(recording) or self._resumed(recording.rerun)
            if in_log or (not recording.paused and rows.are_news(recording.command)):
                with self._db.transaction():
                    rows.note(self.current())

    def edit(self, table: str, column: str, value: object, keys: Iterable[int]) -> None:
        """Sets a column of these rows, live or withdrawn, and keeps what it was."""
        rows = "key IN (SELECT value FROM json_each(?))"
        listed = json.dumps(list(keys))
        with self._db.transaction():
            operation = self.current()
            for name in (table, f"withdrawn_{table}"):
                self._db.execute(
                    f"""INSERT INTO edits (operation, table_name, column_name, key, before, after)
                        SELECT ?, ?, ?, key, {column}, ? FROM {name} WHERE {rows}
                        ON CONFLICT DO UPDATE SET after = excluded.after""",
                    (operation, table, column, value, listed),
                )
                self._db.execute(f"UPDATE {name} SET {column} = ? WHERE {rows}", (value, listed))

    def _begun(self, recording: OpenOperation) -> int | None:
        if recording.row is None:
            return None
        sql = "SELECT withdrawal FROM operations WHERE key = ? AND created = ?"
        found = self._db.execute(sql, recording.row).fetchone()
        if found and found[0]:
            raise InputError(f"this run (operation {recording.row[0]}) was undone, so it stops")
        return recording.row[0] if found else None

    def _resumed(self, rerun: str | None) -> tuple[int, float] | None:
        row: tuple[int, float] | None = self._db.execute(
            """SELECT key, created FROM operations WHERE key = (SELECT max(key) FROM operations)
               AND unfinished = ? AND withdrawal IS NULL""",
            (rerun,),
        ).fetchone()
        return row

    def all(self) -> list[Operation]:
        """Newest first."""
        live, withdrawn = self._counts(""), self._counts("withdrawn_")
        shared = self._shared()
        sql = "SELECT operation, count(*) FROM edits GROUP BY operation"
        for key, count in self._db.execute(sql):
            live[key]["changes"] = count
        rows = self._db.execute(
            """SELECT o.key, command, about, o.created, undoable, unfinished, w.operation
               FROM operations o LEFT JOIN withdrawals w ON w.key = o.withdrawal
               ORDER BY o.key DESC"""
        )
        return [
            Operation(
                id=key,
                command=command,
                about=about,
                time=_iso(created),
                undone=cause is not None,
                undone_with=None if cause == key else cause,
                undoable=bool(undoable),
                finished=unfinished is None,
                counts=dict(live[key] + withdrawn[key]),
                shared=dict(shared[key]),
                withdrawn=dict(withdrawn[key]),
            )
            for key, command, about, created, undoable, unfinished, cause in rows
        ]

    def get(self, key: int) -> Operation:
        for operation in self.all():
            if operation.id == key:
                return operation
        raise InputError(f"there is no operation {key}; the log lists them")

    def withdrawals(self) -> list[Withdrawal]:
        """Newest first."""
        sql = "SELECT operation, created, restored FROM withdrawals WHERE undoes ORDER BY key DESC"
        return [
            Withdrawal(operation, _iso(created), restored and _iso(restored))
            for operation, created, restored in self._db.execute(sql)
        ]

    def _counts(self, prefix: str) -> dict[int, Counter[str]]:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for table in COUNTED:
            sql = f"""SELECT operation, count(*) FROM {prefix}{table}
                      WHERE operation IS NOT NULL GROUP BY operation"""
            for key, count in self._db.execute(sql):
                counts[key][counted_as(table)] = count
        return counts

    def _shared(self) -> dict[int, Counter[str]]:
        counts: dict[int, Counter[str]] = defaultdict(Counter)
        for table in REPEATABLE:
            for rows in (table, f"withdrawn_{table}"):
                sql = f"""SELECT r.operation, count(DISTINCT t.key) FROM {repeats_in(rows, table)}
                          WHERE t.operation IS NOT r.operation GROUP BY r.operation"""
                for key, count in self._db.execute(sql):
                    counts[key][table] += count
        return counts


def _iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
