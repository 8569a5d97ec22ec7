"""A trace that outlasts its first import keeps only the metadata that standing imports gave it.

The other values wait in `dropped_values` for a redo.
"""

import json
from collections.abc import Collection
from typing import Any

from tracejury.core.records import Trace
from tracejury.core.store.archive import Keys
from tracejury.core.store.database import Database
from tracejury.core.store.repeats import Survivors, repeats_in

DESCRIBING = ("model", "revision", "condition", "parent", "finish")
"""With the metadata, all that can change of a stored trace."""

_COLUMNS = (*DESCRIBING, "metadata")
_Values = dict[str, Any]
"""By name: a column's, or `metadata.KEY`."""


def names_given(row: Trace) -> tuple[str, ...]:
    names = [name for name in DESCRIBING if getattr(row, name) is not None]
    return *names, *(f"metadata.{key}" for key in row.metadata)


def settle_metadata(db: Database, operations: Collection[int]) -> None:
    """Call it when these operations have been undone or redone."""
    standing, traces = Survivors(db), Keys(db, "traces_described")
    traces.add(
        f"""SELECT t.key FROM {repeats_in("traces", "traces")}
            WHERE r.operation IN (SELECT value FROM json_each(?))""",
        (json.dumps(list(operations)),),
    )
    traces.add("SELECT trace FROM dropped_values JOIN traces ON key = trace")
    # Where the first import stands, it gives all; then it has no repeat, or one that names nothing.
    rows = db.execute(
        f"""SELECT t.key, json_group_array(json(r.names)), max(r.names IS NULL)
                   OR NOT max(r.operation IS (SELECT operation FROM traces WHERE key = t.key))
                   AS whole
            FROM {repeats_in(traces, "traces")} WHERE {standing.repeat()} GROUP BY t.key
            HAVING NOT whole OR t.key IN (SELECT trace FROM dropped_values)"""
    ).fetchall()
    sql = "SELECT DISTINCT key FROM edits WHERE table_name = 'traces'"
    edited = {key for (key,) in db.execute(sql)} if rows else set()
    for key, lists, whole in rows:
        given = None if whole else {name for names in json.loads(lists) for name in names}
        _settle(db, key, given, edited=key in edited)


def _settle(db: Database, key: int, given: set[str] | None, *, edited: bool) -> None:
    """`given` is None for all. An update's own values stay, and its record follows the trace."""
    row = db.execute(f"SELECT {', '.join(_COLUMNS)} FROM traces WHERE key = ?", (key,)).fetchone()
    cells = dict(zip(_COLUMNS, row, strict=True))
    sql = """SELECT operation, column_name, before, after FROM edits
             WHERE operation IN (SELECT key FROM operations) AND table_name = 'traces'
             AND column_name IN (SELECT value FROM json_each(?)) AND key = ?"""
    edits = db.execute(sql, (json.dumps(_COLUMNS), key)).fetchall() if edited else []
    updated = {
        name
        for _, column, before, after in edits
        for name, value in _values(column, after).items()
        if value != _values(column, before).get(name)
    }
    present = {n: v for column, cell in cells.items() for n, v in _values(column, cell).items()}
    waiting = db.execute("SELECT name, value FROM dropped_values WHERE trace = ?", (key,))
    back = {name: json.loads(value) for name, value in waiting if given is None or name in given}
    gone = [] if given is None else [name for name in present if name not in given | updated]
    if not (back or gone):
        return
    db.execute_many(
        "DELETE FROM dropped_values WHERE trace = ? AND name = ?", ((key, n) for n in back)
    )
    db.execute_many(
        "REPLACE INTO dropped_values VALUES (?,?,?)",
        ((key, name, json.dumps(present[name])) for name in gone),
    )
    db.execute(
        f"UPDATE traces SET ({', '.join(_COLUMNS)}) = (?,?,?,?,?,?) WHERE key = ?",
        (*(_changed(column, cell, gone, back) for column, cell in cells.items()), key),
    )
    for operation, column, *sides in edits:
        db.execute(
            """UPDATE edits SET before = ?, after = ?
               WHERE (operation, table_name, column_name, key) = (?, 'traces', ?, ?)""",
            (*(_changed(column, cell, gone, back) for cell in sides), operation, column, key),
        )


def _values(column: str, cell: str | None) -> _Values:
    if column == "metadata":
        return {f"metadata.{key}": value for key, value in json.loads(cell or "{}").items()}
    return {} if cell is None else {column: cell}


def _changed(column: str, cell: str | None, gone: Collection[str], back: _Values) -> str | None:
    """The cell without the values that are `gone`, and with those of `back` that it lacks."""
    values = {name: value for name, value in _values(column, cell).items() if name not in gone}
    values |= {name: value for name, value in back.items() if name not in values}
    if column != "metadata":
        return values.get(column)
    own = (name for name in values if name.startswith("metadata."))
    return json.dumps({name.removeprefix("metadata."): values[name] for name in own})
