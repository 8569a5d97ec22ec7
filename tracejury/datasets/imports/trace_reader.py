"""Feeds the store the new traces of an import, one at a time, and keeps the counts."""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import Trace, digest
from tracejury.core.store.traces import group_of
from tracejury.datasets.imports.file_check import FileCheck
from tracejury.datasets.imports.groups import grouped
from tracejury.datasets.imports.stored import StoredTraces
from tracejury.datasets.imports.tags import Tags
from tracejury.datasets.imports.trace_tally import ImportTally
from tracejury.formats.cells import plain
from tracejury.formats.columns import Columns
from tracejury.formats.envelopes import opened
from tracejury.formats.parsing import AS_FIRST_RELEASE, Parsing
from tracejury.formats.rows import BadRow, BadRows, Row
from tracejury.formats.sources import trace_sources
from tracejury.formats.tables.files import stem
from tracejury.formats.tables.frames import Source
from tracejury.formats.traces import REPLY_FIELDS, USUAL_COLUMNS, read_trace

_ROWS_BETWEEN_LINES = 50_000


class TraceReader:
    def __init__(
        self,
        set_name: str | None,
        mapping: Mapping[str, str] | None,
        parsing: Parsing,
        tags: Tags,
        stored: StoredTraces,
        bad: BadRows,
    ):
        self._parsing, self._tags, self._stored = parsing, tags, stored
        self._set_name, self._mapping, self.bad = set_name, mapping, bad
        self._counted: set[int] = set()
        self.repeated = 0
        """Rows with the id and the content of an earlier row."""
        self._place = ""
        self.tally = ImportTally()
        self.mappings: dict[str, dict[str, str]] = {}
        self.read_less: Counter[str] = Counter()
        """For each set, the traces of which release 0.1.0 stored less than their rows hold."""

    def files(self, files: Sequence[Source]) -> Iterator[tuple[int | None, Iterator[Trace]]]:
        """For each file, a hash of its path and its new traces."""
        self._earlier_columns = Columns(files[0], USUAL_COLUMNS, self._mapping, warns=False)
        for path, rows in self._sources(files, self.bad):
            source = int(digest(str(path.resolve()))[:15], 16) if isinstance(path, Path) else None
            self._stored.begin_file(source, partial(self._survey, path))
            yield source, self._file(path, rows, several=len(files) > 1)

    def _sources(
        self, files: Sequence[Source], bad: BadRows
    ) -> Iterator[tuple[Source, Iterator[Row]]]:
        expected, mapped = self._earlier_columns.expected, self._earlier_columns.named(REPLY_FIELDS)
        return trace_sources(files, expected, bad, mapped=mapped)

    def _survey(self, path: Source) -> Iterator[Trace]:
        """The file's traces that have no id, each as it may be stored. It reports nothing."""
        columns, bad = Columns(path, USUAL_COLUMNS, self._mapping, warns=False), BadRows()
        home, parsing = self._set_name or plain(stem(path)), copy(self._parsing)
        parsing.unread = Counter()
        with _silence():
            rows = (row for _, rows in self._sources([path], bad) for row in rows)
            for row, fields in _matched(rows, columns, bad):
                with suppress(BadRow):
                    trace = self._as_stored(row, self._parsed(row, fields, home, parsing))
                    if not trace.id:
                        yield trace

    def _as_stored(self, row: Row, full: Trace) -> Trace:
        if self._stored.has_earlier(full.set) and (full.id or not self._stored.has_text_of(full)):
            earlier = self._as_first_release(row, full.set)
            if earlier and self._stored.has_text_of(earlier):
                return earlier
        return full

    def _file(self, path: Source, rows: Iterator[Row], *, several: bool) -> Iterator[Trace]:
        columns, check = Columns(path, USUAL_COLUMNS, self._mapping), FileCheck(path)
        default_set = self._set_name or plain(stem(path))
        for number, (row, fields) in enumerate(_matched(rows, columns, self.bad), 1):
            try:
                trace = self._read(row, fields, default_set)
            except BadRow as problem:
                self.bad.add(row.place, problem)
                continue
            self._place = row.place
            if not trace.key:
                self.tally.count(trace)
                check.see(trace, row, fields)
                yield trace
            elif trace.key not in self._counted:
                self._counted.add(trace.key)
                self.tally.count(trace)
            elif not self._is_by_id(fields):
                self.repeated += 1
            if number % _ROWS_BETWEEN_LINES == 0:
                log.info("%s: %d rows so far", path, number)
        columns.check_mapped()
        if not columns.seen and not self.bad.count:
            raise InputError(f"{path} has no rows")
        if columns.seen and not (
            columns.used.keys() & REPLY_FIELDS or self._is_by_id(columns.used)
        ):
            advice = (
                f". Name one with {flag('--map', 'answer=COLUMN')} or "
                f"{flag('--map', 'reasoning=COLUMN')}"
            )
            advice += ", or leave the file out by naming the others with a pattern" * several
            raise columns.lacks("column of reasoning or answers", advice)
        if not columns.is_switched_off("reasoning"):
            check.refuse_cut_off_reasoning(columns.used)
        check.warn(columns.used)
        self.mappings[str(path)] = columns.used

    def _is_by_id(self, fields: Mapping[str, str]) -> bool:
        """Whether these columns only add to stored traces, which they name."""
        return self._stored.updates and "id" in fields and not fields.keys() & REPLY_FIELDS

    def _read(self, row: Row, fields: Mapping[str, str], default_set: str) -> Trace:
        """The row's trace, which has a key if it was stored before."""
        by_id = self._is_by_id(fields)
        trace = self._parsed(row, fields, default_set, self._parsing, by_id=by_id)
        if not by_id and self._stored.has_earlier(trace.set) and (old := self._earlier(row, trace)):
            return old
        if by_id and not trace.id:
            raise BadRow("it has neither an id nor a reply")
        if stored := self._stored.meet(trace, has_text=not by_id):
            return stored
        if by_id:
            raise BadRow(
                f'set "{trace.set}" has no trace "{trace.id}" ({flag("--set")} names the set)'
            )
        return grouped(trace if trace.id else self._stored.with_new_id(trace))

    def _parsed(
        self,
        row: Row,
        fields: Mapping[str, str],
        home: str,
        parsing: Parsing,
        *,
        by_id: bool = False,
    ) -> Trace:
        trace = read_trace(row, fields, home, parsing, needs_text=not by_id)
        trace = self._tags.put_on(trace, row)
        if self._set_name and trace.set != self._set_name:
            return replace(trace, set=self._set_name)
        return trace

    def _as_first_release(self, row: Row, set_name: str) -> Trace | None:
        """None if release 0.1.0 refused the row."""
        if row.earlier is not None:
            row = self._earlier_columns.widened(Row(row.place, row.earlier, row.typed))
        try:
            fields = self._earlier_columns.match(row.cells)
            return self._parsed(row, fields, set_name, AS_FIRST_RELEASE)
        except InputError:
            return None

    def _earlier(self, row: Row, full: Trace) -> Trace | None:
        """The trace that release 0.1.0 stored for this row, if it did."""
        trace = self._as_first_release(row, full.set)
        if trace is None or self._stored.has_in_full(full):
            return None
        if stored := self._stored.meet_earlier(trace):
            self.read_less[stored.set] += _told(stored) != _told(
                grouped(replace(full, id=stored.id))
            )
        return stored

    def known(self, trace: Trace) -> None:
        """An earlier row of this import had the id and the content of the trace just given."""
        self.tally.count(trace, -1)
        self.repeated += 1

    def clash(self, trace: Trace, problem: str) -> None:
        """The store has other content under the id of the trace that it was just given."""
        self.tally.count(trace, -1)
        self.bad.add(self._place, problem)

    def warn(self) -> None:
        if self.repeated:
            log.warning(
                "%d rows have the id and the content of an earlier row, and count once. If they "
                "are separate rollouts, undo this import and repeat it with "
                f"{flag('--map', 'id=')}",
                self.repeated,
            )
        if self._stored.rollouts:
            log.info(
                "%d rows have the text of traces that came from another run, and were stored as "
                "further rollouts. If they are the same traces, undo this import",
                self._stored.rollouts,
            )
        if less := +self.read_less:
            log.warning(
                "release 0.1.0 stored %d of these traces (in %s), and read less of their text or "
                "grouped them otherwise. They stay as they are, with their labels. For the "
                f"fuller reading, import the file into a new set with {flag('--set', 'NAME')}, "
                "and select only that set from then on",
                *(less.total(), listing(list(less), most=5)),
            )
        if unread := self._parsing.unread:
            log.warning(
                "some text is under keys that are not read, so it is in no trace: %s. To keep it, "
                "move it into a message's content or reasoning, or a call's arguments or result",
                listing([f'"{key}" ({count:,})' for key, count in unread.most_common()]),
            )
        self.tally.warn()


def _matched(
    rows: Iterator[Row], columns: Columns, bad: BadRows
) -> Iterator[tuple[Row, Mapping[str, str]]]:
    """Each trace's row, with the column of each field."""
    for row in map(columns.widened, rows):
        fields = columns.match(row.cells)
        try:
            replies = opened(row, fields)
        except BadRow as problem:
            bad.add(row.place, problem)
            continue
        if replies is None:
            yield row, fields
        else:
            yield from ((reply, columns.match(reply.cells)) for reply in replies)


@contextmanager
def _silence() -> Iterator[None]:
    """For a second reading of a file, whose warnings the first one gives."""
    thread = threading.get_ident()

    def is_of_another_thread(record: logging.LogRecord) -> bool:
        return record.thread != thread

    log.addFilter(is_of_another_thread)
    try:
        yield
    finally:
        log.removeFilter(is_of_another_thread)


def _told(trace: Trace) -> object:
    """What raters are shown of it, and what figures depend on."""
    return (
        group_of(trace),
        trace.finish,
        [(s.speaker, s.kind, s.text, s.error) for s in trace.steps],
    )
