"""Checks that the store is sound and agrees with itself. Every check streams."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from tracejury.core.checksums import Damage
from tracejury.core.errors import MachineryError
from tracejury.core.locks import Claim
from tracejury.core.progress import log
from tracejury.core.reading import Reads, ReadText, bits_of, parts_with_text, pieces_of
from tracejury.core.records import Trace, digest
from tracejury.core.rubric import Rubric
from tracejury.core.store.database import (
    MIGRATIONS,
    SECONDS_TO_WAIT_FOR_A_WRITER,
    code_of,
    explained,
    log_of,
    refuse_newer,
    statements,
)
from tracejury.core.store.texts import TEXT_COLUMNS, nameless_trace


@contextmanager
def snapshot(path: Path) -> Iterator[sqlite3.Connection]:
    """One read transaction. Other commands go on writing, unseen by it."""
    refuse_newer(path)
    # Only a connection that may write removes the log that it makes; one that may not leaves
    # alone the log of a killed command.
    mode = "ro" if log_of(path).exists() else "rw"
    address = f"{path.resolve().as_uri()}?mode={mode}"
    waiting = SECONDS_TO_WAIT_FOR_A_WRITER
    with (
        closing(Claim(path)),
        closing(sqlite3.connect(address, waiting, uri=True, isolation_level=None)) as connection,
    ):
        connection.execute("PRAGMA query_only = ON")
        connection.execute("BEGIN")
        connection.execute("PRAGMA user_version").fetchall()  # the first read fixes the moment
        yield connection


@contextmanager
def upgraded(store: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """A snapshot in today's format: itself, or a temporary copy if it has an older one."""
    (version,) = store.execute("PRAGMA user_version").fetchone()
    if version == len(MIGRATIONS):
        yield store
        return
    with closing(sqlite3.connect("", isolation_level=None)) as copy:
        store.backup(copy)
        for statement in statements(MIGRATIONS[version:]):
            copy.execute(statement)
        yield copy


def copy_store(path: Path, to: Path) -> int:
    """Returns the number of traces in the copy, which is one file, with no log."""
    if not path.is_file() or not path.stat().st_size:
        raise MachineryError(f"{path} is missing or empty, so there is no store to back up")
    with snapshot(path) as source:
        traces: int = source.execute("SELECT count(*) FROM traces").fetchone()[0]
        try:
            with closing(sqlite3.connect(to, isolation_level=None)) as copy:
                source.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE").fetchall()  # for read-only media
        except sqlite3.OperationalError as error:
            raise MachineryError(f"no backup was made, since {explained(error)}") from None
    return traces


_Lengths = dict[tuple[str, int | None], int]
"""By a span's field and step."""

_MOST_NAMED = 10
_GARBLED = (ValueError, TypeError, KeyError, AttributeError)
_UNREADABLE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_SAME_SLOT = " AND ".join(
    f"c.{name} = l.{name}" for name in ("rubric", "question", "rater", "sample", "stage", "trace")
)


@dataclass
class Inspection:
    damage: list[Damage] = field(default_factory=list)
    checked: Counter[str] = field(default_factory=lambda: Counter(traces=0, labels=0, spans=0))
    experiments: list[str] = field(default_factory=list)
    """The sets that experiments made."""
    half_erased: bool = False
    """An erasure was stopped before the bytes had left the file."""


def inspect_store(path: Path) -> Inspection:
    found = Inspection()
    if not path.is_file():
        return Inspection([Damage(str(path), "is missing")])
    try:
        with snapshot(path) as db:
            checks = _Checks(db, path, found)
            # The later checks would only stumble over what the first two find.
            if checks.run("pages", checks.pages) and checks.run("tables", checks.tables):
                with upgraded(db) as current:
                    checks = _Checks(current, path, found)
                    for what, check in checks.of_content().items():
                        checks.run(what, check)
                    found.half_erased = bool(current.execute("SELECT 1 FROM unscrubbed").fetchall())
                sql = "SELECT name FROM sets WHERE experiment IS NOT NULL"
                found.experiments += (name for (name,) in db.execute(sql))
    except sqlite3.DatabaseError as error:
        if code_of(error) not in _UNREADABLE:  # a full disk, say, is no fault of the store
            raise explained(error, path) from None
        found.damage.append(Damage(str(path), f"cannot be read: {error}"))
    except UnicodeDecodeError:  # SQLite's complaint quotes the damaged bytes
        found.damage.append(Damage(str(path), "cannot be read: its schema is garbled"))
    return found


class _Checks:
    """Each check yields a sentence for each fault."""

    def __init__(self, db: sqlite3.Connection, path: Path, found: Inspection) -> None:
        db.text_factory = lambda raw: raw.decode("utf-8", "surrogateescape")
        self._db, self._path, self._found = db, path, found
        self._rubrics: dict[int, tuple[str, Rubric]] = {}

    def run(self, what: str, check: Callable[[], Iterator[str]]) -> bool:
        if self._path.stat().st_size > 100e6:
            log.info("checking the store's %s", what)
        problems = check()
        named = list(islice(problems, _MOST_NAMED))
        if more := sum(1 for _ in problems):
            named.append(f"{more:,} more faults in its {what}")
        self._found.damage += (Damage(str(self._path), problem) for problem in named)
        return not named

    def of_content(self) -> dict[str, Callable[[], Iterator[str]]]:
        return {
            "references": self._references,
            "rubrics": self._rubric_versions,
            "labels": self._labels,
            "current labels": self._current_labels,
            "totals": self._totals,
            "batches": self._batches,
            "texts and spans": self._texts_and_spans,
        }

    def pages(self) -> Iterator[str]:
        for (message,) in self._db.execute("PRAGMA integrity_check"):
            if message != "ok":
                yield f"SQLite reports: {' '.join(message.split()):.300}"

    def tables(self) -> Iterator[str]:
        (version,) = self._db.execute("PRAGMA user_version").fetchone()
        if version < 1:
            yield "is empty, or is not a store of tracejury"
            return
        sql = "SELECT type, name FROM sqlite_master"
        with closing(sqlite3.connect(":memory:")) as new:
            for statement in statements(MIGRATIONS[:version]):
                new.execute(statement)
            missing = set(new.execute(sql)) - set(self._db.execute(sql))
        yield from (f"the {kind} {name} is missing" for kind, name in sorted(missing))

    def _references(self) -> Iterator[str]:
        broken = Counter((row[0], row[2]) for row in self._db.execute("PRAGMA foreign_key_check"))
        for (table, parent), count in broken.items():
            yield f"rows of {table} refer to missing {parent} ({count:,})"

    def _rubric_versions(self) -> Iterator[str]:
        sql = "SELECT key, name || '@' || number, hash, content FROM rubrics"
        for key, name, expected, content in self._db.execute(sql):
            try:
                if digest(content) == expected:
                    self._rubrics[key] = (name, Rubric.model_validate_json(content))
                    continue
            except ValidationError:
                pass
            yield f"the rubric {name} has changed since it was recorded"

    def _labels(self) -> Iterator[str]:
        # Counted here, since GROUP BY would sort every label in a temporary file.
        kinds = Counter(self._db.execute("SELECT rubric, question, label FROM labels"))
        self._found.checked["labels"] = kinds.total()
        for (key, question, label), count in kinds.items():
            if key in self._rubrics:
                name, rubric = self._rubrics[key]
                if question not in rubric.questions:
                    yield f'labels answer "{question}", which is no question of {name} ({count:,})'
                elif label is not None and label not in rubric.questions[question].labels:
                    yield f'labels say "{label}", which {question} of {name} lacks ({count:,})'

    def _current_labels(self) -> Iterator[str]:
        """In each slot, the current label is the one with the highest rank."""
        strays = f"""SELECT c.trace, c.question FROM current_labels c WHERE NOT EXISTS
            (SELECT 1 FROM labels l WHERE l.key = c.label AND {_SAME_SLOT}
             AND c.failed = (l.rank = l.key))"""
        for trace, question in self._db.execute(strays):
            yield f"a current label of {self._trace(trace)} for {question} is none of its labels"
        overlooked = f"""SELECT l.trace, l.question FROM labels l WHERE NOT EXISTS
            (SELECT 1 FROM current_labels c WHERE {_SAME_SLOT}
             AND (c.label = l.key OR l.rank < (SELECT rank FROM labels WHERE key = c.label)))"""
        for trace, question in self._db.execute(overlooked):
            yield f"a label of {self._trace(trace)} for {question} should be current, and is not"

    def _totals(self) -> Iterator[str]:
        counted: Counter[tuple[int, int, int]] = Counter(
            self._db.execute("SELECT rubric, rater, failed FROM current_labels")
        )
        kept: Counter[tuple[int, int, int]] = Counter()
        sql = "SELECT rubric, rater, labels, failed FROM tallies"
        for rubric, rater, labels, failed in self._db.execute(sql):
            kept[rubric, rater, 0], kept[rubric, rater, 1] = labels, failed
        if counted != kept:
            yield "its counts of labels differ from the labels"
        calls = Counter(self._db.execute("SELECT model FROM calls"))
        if calls != {
            (model,): n for model, n in self._db.execute("SELECT model, calls FROM usage")
        }:
            yield "its counts of model calls differ from the calls"

    def _batches(self) -> Iterator[str]:
        sql = """SELECT name, size, (SELECT count(*) FROM members
                 WHERE batch = b.key AND position IS NOT NULL) FROM batches b"""
        for name, size, drawn in self._db.execute(sql):
            if size != drawn:
                yield f"the batch {name} drew {size} traces, and holds {drawn}"

    def _texts_and_spans(self) -> Iterator[str]:
        """Offsets count code points, which SQLite's `length` does not after a NUL."""
        texts = f"""SELECT t.key, t.parts, {TEXT_COLUMNS}
                    FROM traces t LEFT JOIN texts x ON x.trace = t.key
                    WHERE t.erased IS NULL ORDER BY t.key"""
        details = """SELECT trace, key, detail FROM labels
                     WHERE detail IS NOT NULL ORDER BY trace"""
        labels, proposals = self._db.execute(details), self._proposals()
        label = next(labels, None)
        for key, parts, *columns in self._db.execute(texts):
            self._found.checked["traces"] += 1
            if not all(map(_is_text, columns[:4])):
                yield f"the text of {self._trace(key)} is missing or is not UTF-8"
                continue
            try:
                trace = nameless_trace(*columns)
                with_text = bits_of(parts_with_text(trace))
            except _GARBLED:
                yield f"the steps of {self._trace(key)} cannot be read"
                continue
            if parts not in (None, with_text):
                yield f"{self._trace(key)} has other kinds of text than it had when it was stored"
            lengths = _lengths(trace) if label and label[0] <= key else {}
            while label and label[0] <= key:
                if label[0] == key:
                    yield from self._spans(key, f"label {label[1]}", label[2], lengths)
                label = next(labels, None)
            for batch, reads, detail in proposals.get(key, ()):
                read: _Lengths = {("text read", None): len(ReadText(trace, reads).text)}
                yield from self._spans(key, f"the batch {batch}", detail, read)

    def _proposals(self) -> dict[int, list[tuple[str, Reads, str]]]:
        """In the form of labels' details. There are only as many as people were asked to check."""
        found: dict[int, list[tuple[str, Reads, str]]] = {}
        sql = """SELECT b.name, b.rubric, trace, question, spans
                 FROM proposals JOIN batches b ON b.key = batch"""
        for batch, key, trace, question, spans in self._db.execute(sql):
            if key in self._rubrics:
                try:
                    reads = self._rubrics[key][1].questions[question].reads
                    places = [["text read", *each] for each in json.loads(spans)]
                    detail = json.dumps({"spans": places})
                except _GARBLED:
                    reads, detail = "transcript", ""
                found.setdefault(trace, []).append((batch, reads, detail))
        return found

    def _spans(self, trace: int, owner: str, detail: str, lengths: _Lengths) -> Iterator[str]:
        try:
            for name, start, end, *rest in json.loads(detail).get("spans", ()):
                self._found.checked["spans"] += 1
                step = rest[3] if rest[3:] else None
                length = lengths.get((name, step), 0)
                if not 0 <= start < end <= length:
                    place = name if step is None else f"{name} in step {step}"
                    yield (
                        f"{owner} has the span {start} to {end} in the {place} of "
                        f"{self._trace(trace)}, which has {length} characters"
                    )
        except _GARBLED:
            yield f"the evidence of {owner} on {self._trace(trace)} cannot be read"

    def _trace(self, key: int) -> str:
        row = self._db.execute("SELECT set_name, id FROM traces WHERE key = ?", (key,)).fetchone()
        return f"{row[0]}/{row[1]}" if row else f"the missing trace {key}"


def _lengths(trace: Trace) -> _Lengths:
    return {(piece.part, piece.step): len(piece.text) for piece in pieces_of(trace)}


def _is_text(value: object) -> bool:
    try:
        return isinstance(value, str) and (value.isascii() or bool(value.encode()))
    except UnicodeEncodeError:  # the escapes that stand for bytes that are not UTF-8
        return False
