"""Traces, their sets and their groups."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from tracejury.core.chunks import chunks
from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.reading import Reads, bits_of, parts_read, parts_with_text
from tracejury.core.records import Selection, Split, Trace, digest, uniform, with_origin_of
from tracejury.core.store import exposure_log
from tracejury.core.store.archive import next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations
from tracejury.core.store.selection import SelectionQuery
from tracejury.core.store.texts import packed_lists, text_fields
from tracejury.core.store.undo.metadata import DESCRIBING as DESCRIBING
from tracejury.core.store.undo.metadata import names_given

SPLITS: tuple[Split, ...] = ("train", "dev", "test")
EMPTY_PLACES = "(SELECT key FROM traces WHERE erased)"
"""What is left of the erased traces that a batch had drawn."""

FILE_COLUMNS = ("file", "source_file")
"""The metadata that names a trace's file: the first that its row leaves free."""

_STRICT_JSON = json.JSONEncoder(allow_nan=False)
_FROM = "FROM traces t JOIN groups g ON g.key = t.group_key"
_ADD_GROUP = f"INSERT INTO groups (key, name, split) VALUES ({next_key('groups')},?,?)"
_ADD_TRACE = f"""INSERT INTO traces (key, set_name, id, group_key, model, revision, condition,
                     parent, finish, metadata, has_reasoning, has_answer, parts, operation, source)
                 VALUES ({next_key("traces")},?,?,?,?,?,?,?,?,?,?,?,?,?,?)"""
# A single turn that release 0.1.0 stored has no `parts`. It always has some text.
_PARTS = f"""coalesce(t.parts, has_reasoning * {bits_of(["reasoning"])}
             + has_answer * {bits_of(["answer"])} + {bits_of(["user"])})"""


class GoneError(InputError, KeyError):
    """A trace's key is asked for, and the trace is not there."""

    def __str__(self) -> str:
        return "another command has withdrawn or erased a trace that this one needs; run it again"


class TraceRow(NamedTuple):
    """A trace without its text."""

    key: int
    set: str
    id: str
    group: int
    split: Split
    parts: int
    """The `bits_of` the parts that have text."""

    def has(self, reads: Reads) -> bool:
        return bool(self.parts & bits_of(parts_read(reads)))


class TraceSet(NamedTuple):
    name: str
    traces: int
    experiment: str | None


def group_of(trace: Trace) -> str:
    """The group that was given; else the prompt's, so that rollouts stay together; else the id."""
    if trace.group:
        return trace.group
    return f"prompt:{digest(trace.prompt)[:16]}" if trace.prompt.strip() else trace.id


def split_of(group: str) -> Split:
    draw = uniform("split", group)
    return "train" if draw < 0.6 else "dev" if draw < 0.8 else "test"


def id_taken(trace: Trace) -> str:
    return (
        f'set "{trace.set}" already has a different trace with id "{trace.id}"; '
        f"give this one another id, or another set with {flag('--set')}"
    )


def _without_file(trace: Trace) -> Trace:
    """A row's copy in another file of the set is the same trace."""
    own = {name: value for name, value in trace.metadata.items() if name not in FILE_COLUMNS}
    return replace(trace, metadata=own)


def _nothing_selected(selection: Selection) -> InputError:
    if terms := " and ".join(selection.conditions):
        return InputError(f"no trace has {terms}")
    return InputError(f"there are no traces yet; add some with {command('import traces', 'FILE')}")


class Traces:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations
        self.selecting = SelectionQuery(db)

    def add(
        self,
        traces: Iterable[Trace],
        *,
        experiment: str | None = None,
        source: int | None = None,
        on_clash: Callable[[Trace, str], None] | None = None,
        on_known: Callable[[Trace], None] | None = None,
    ) -> int:
        """Stores all of the traces or none, and returns how many were new.

        A trace that is stored already is skipped, and given to `on_known`. Its id with other
        content is an error, unless `on_clash` takes the trace and the message instead. `source`
        stands for the file that they come from.
        """
        added, operation = 0, None
        sets: set[str] = set()
        with self._db.transaction():
            for trace in traces:
                if trace.set not in sets:
                    sets.add(trace.set)
                    self._db.execute(
                        "INSERT OR IGNORE INTO sets VALUES (?, ?)", (trace.set, experiment)
                    )
                key = self.find(trace.set, trace.id)
                if key is None:
                    operation = operation or self._operations.current()
                    self._insert(trace, operation, source)
                    added += 1
                    continue
                stored = self.get(key)
                trace = with_origin_of(stored, trace)
                if _without_file(stored) == _without_file(
                    replace(trace, key=key, group=group_of(trace))
                ):
                    self.repeat(key, trace)
                    if on_known:
                        on_known(trace)
                else:
                    if on_clash is None:
                        raise InputError(id_taken(trace))
                    on_clash(trace, id_taken(trace))
            if added:
                exposure_log.bring_back(self._db)
        return added

    def repeat(self, key: int, row: Trace | None = None) -> None:
        """The operation under way would add this trace, and so keeps it through others' undo.

        `row` is the trace as the operation has it, which may be with less metadata.
        """
        self._operations.repeat("traces", key, names=names_given(row) if row else None)

    def _insert(self, trace: Trace, operation: int | None, source: int | None) -> None:
        name = group_of(trace)
        group = self._db.value("SELECT key FROM groups WHERE name = ?", (name,))
        if group is None:
            group = self._db.insert(_ADD_GROUP, (name, split_of(name)))
        key = self._db.insert(
            _ADD_TRACE,
            (
                *(trace.set, trace.id, group, trace.model, trace.revision, trace.condition),
                *(trace.parent, trace.finish, _STRICT_JSON.encode(trace.metadata)),
                *(bool(trace.reasoning.strip()), bool(trace.answer.strip())),
                *(bits_of(parts_with_text(trace)), operation, source),
            ),
        )
        self._db.execute(
            "INSERT INTO texts VALUES (?,?,?,?,?,?)",
            (key, trace.prompt, trace.system, trace.reasoning, trace.answer, packed_lists(trace)),
        )

    def describe(self, trace: Trace, names: Iterable[str]) -> None:
        """Gives the stored trace these of its fields: `metadata`, or any of `DESCRIBING`."""
        values = {name: getattr(trace, name) for name in DESCRIBING}
        values["metadata"] = _STRICT_JSON.encode(trace.metadata)
        for name in names:
            self._operations.edit("traces", name, values[name], [trace.key])

    def arrivals(self) -> Iterator[tuple[int, int]]:
        """Each trace's key, and the operation that added it, or 0."""
        return self._db.execute("SELECT key, coalesce(operation, 0) FROM traces")

    def last_key(self) -> int:
        """Traces that are added from now on have higher keys."""
        return int(self._db.value("SELECT max(key) FROM traces") or 0)

    def last_of_earlier_releases(self) -> int:
        """Traces with keys up to this one were stored before the last upgrade."""
        return int(self._db.value("SELECT max(last_trace) FROM upgrades"))

    def sources(self, set_name: str) -> Iterator[tuple[int, str, int | None, int | None]]:
        """The key, the id, the `source` and the operation of each trace of the set, in order."""
        sql = """SELECT key, id, source, operation FROM traces
                 WHERE set_name = ? AND erased IS NULL ORDER BY key"""
        return self._db.execute(sql, (set_name,))

    def has_episode(self, selection: Selection) -> bool:
        condition, values = self._stored(selection)
        sql = f"""SELECT 1 {_FROM} JOIN texts x ON x.trace = t.key
                  WHERE {condition} AND json_type(x.lists, '$.episode') IS NOT NULL LIMIT 1"""
        return bool(self._db.value(sql, values))

    def find(self, set_name: str, trace_id: str) -> int | None:
        sql = "SELECT key FROM traces WHERE id = ? AND set_name = ?"
        key: int | None = self._db.value(sql, (trace_id, set_name))
        return key

    def with_id(self, trace_id: str) -> dict[str, int]:
        """The key of this id in each set that has it."""
        sql = "SELECT set_name, key FROM traces WHERE id = ? AND erased IS NULL"
        return dict(self._db.execute(sql, (trace_id,)))

    def by_uuid(self) -> dict[str, dict[str, int]]:
        """For each of Inspect's samples, the same."""
        rows = self._db.execute(
            """SELECT coalesce(json_extract(metadata, '$.sample_uuid'),
                               json_extract(metadata, '$.uuid')) AS uuid, set_name, key
               FROM traces WHERE erased IS NULL AND uuid IS NOT NULL"""
        )
        found: dict[str, dict[str, int]] = {}
        for uuid, set_name, key in rows:
            found.setdefault(str(uuid), {})[set_name] = key
        return found

    def containing(self, word: str) -> list[int]:
        """The keys of the traces that may hold this word in some step."""
        sql = """SELECT trace FROM texts WHERE instr(reasoning, ?1) OR instr(answer, ?1)
                 OR instr(prompt, ?1) OR instr(system, ?1) OR instr(lists, ?2)"""
        return [key for (key,) in self._db.execute(sql, (word, json.dumps(word)[1:-1]))]

    def in_split(self, keys: Iterable[int], *splits: Split) -> set[int]:
        """Those of them that are stored, and in one of these splits."""
        sql = f"""SELECT t.key {_FROM} WHERE t.key IN (SELECT value FROM json_each(?))
                  AND split IN (SELECT value FROM json_each(?)) AND erased IS NULL"""
        rows = self._db.execute(sql, (json.dumps(list(keys)), json.dumps(splits)))
        return {key for (key,) in rows}

    def get(self, key: int) -> Trace:
        return next(self.read([key]))

    def read(self, keys: Iterable[int]) -> Iterator[Trace]:
        """The traces in the order of `keys`, a few at a time, so that memory stays flat."""
        for chunk in chunks(map(int, keys)):
            rows = self._db.execute(
                f"""SELECT t.key, t.set_name, t.id, g.name, t.model, t.revision, t.condition,
                           t.parent, t.finish, t.metadata,
                           x.prompt, x.system, x.reasoning, x.answer, x.lists
                    {_FROM} JOIN texts x ON x.trace = t.key
                    WHERE t.key IN (SELECT value FROM json_each(?))""",
                (json.dumps(chunk),),
            )
            found = {row[0]: _trace(row) for row in rows}
            if not found.keys() >= set(chunk):
                raise GoneError
            yield from (found[key] for key in chunk)

    def openings(self, selection: Selection, characters: int) -> Iterator[tuple[int, list[str]]]:
        """Each selected trace's key, and how its short fields and all of its steps begin."""
        condition, values = self._stored(selection)
        fields = ("prompt", "system", "reasoning", "answer")
        starts = ", ".join(f"substr(x.{name}, 1, {characters:d})" for name in fields)
        sql = f"""SELECT t.key, x.lists IS NOT NULL, {starts}
                  {_FROM} JOIN texts x ON x.trace = t.key WHERE {condition}"""
        for key, has_lists, *texts in self._db.execute(sql, values):
            if has_lists:
                texts += [step.text[:characters] for step in self.get(key).steps]
            yield key, texts

    def sets(self) -> list[TraceSet]:
        count = "SELECT count(*) FROM traces WHERE set_name = name"
        sql = f"SELECT name, ({count}) - ({count} AND erased), experiment FROM sets ORDER BY rowid"
        return [TraceSet(*row) for row in self._db.execute(sql) if row[1]]

    def _stored(self, selection: Selection, places: Sequence[int] = ()) -> tuple[str, list[object]]:
        """The selection's condition, which no empty place meets unless it is one of `places`."""
        condition, values = self.selecting.condition(selection)
        present = "(t.erased IS NULL OR +t.key IN (SELECT value FROM json_each(?)))"
        return f"{condition} AND {present}", [*values, json.dumps(list(places))]

    def rows(self, selection: Selection) -> Iterator[TraceRow]:
        """The selected traces in the order stored. It is an error if there are none."""
        condition, values = self._stored(selection)
        sql = f"""SELECT t.key, t.set_name, t.id, t.group_key, g.split, {_PARTS}
                  {_FROM} WHERE {condition} AND t.key > ? ORDER BY t.key LIMIT 5000"""
        page = self._db.execute(sql, (*values, 0)).fetchall()
        if not page:
            raise _nothing_selected(selection)

        # Pages, because a cursor left open would pin the write-ahead log while a run writes.
        def pages(page: list[tuple[int]]) -> Iterator[TraceRow]:
            while page:
                yield from map(TraceRow._make, page)
                page = self._db.execute(sql, (*values, page[-1][0])).fetchall()

        return pages(page)

    def outline(
        self, selection: Selection, places: Sequence[int] = ()
    ) -> Iterator[tuple[int, ...]]:
        """`rows` in numbers alone, for arrays: the key, the group, the set, the place of the split
        in `SPLITS`, and the parts that have text. Of the empty `places`, those
        that match are included."""
        condition, values = self._stored(selection, places)
        cursor = self._db.execute(
            f"""SELECT t.key, t.group_key, s.rowid,
                       CASE g.split WHEN ? THEN 0 WHEN ? THEN 1 ELSE 2 END,
                       {_PARTS}
                {_FROM} CROSS JOIN sets s ON s.name = t.set_name
                WHERE {condition} ORDER BY t.key""",
            (*SPLITS[:2], *values),
        )
        if (first := cursor.fetchone()) is None:
            raise _nothing_selected(selection)
        return chain([first], cursor)

    def values(
        self, selection: Selection, name: str, places: Sequence[int] = ()
    ) -> dict[int, str | None]:
        """Each selected trace's value of a field, as text."""
        column, column_values = self.selecting.column(name)
        condition, values = self._stored(selection, places)
        sql = f"SELECT t.key, {column} {_FROM} WHERE {condition}"
        return dict(self._db.execute(sql, (*column_values, *values)))


def _trace(row: Sequence[Any]) -> Trace:
    key, set_name, trace_id, group, model, revision, condition, parent, finish, metadata = row[:10]
    return Trace(
        key=key,
        set=set_name,
        id=trace_id,
        group=group,
        model=model,
        revision=revision,
        condition=condition,
        parent=parent,
        finish=finish,
        metadata=json.loads(metadata),
        **text_fields(*row[10:]),
    )
