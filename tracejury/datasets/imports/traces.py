"""Brings traces from files into the store: all of them, or none."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.workspace import Workspace
from tracejury.datasets.imports.stored import StoredTraces
from tracejury.datasets.imports.tags import Tags
from tracejury.datasets.imports.trace_reader import TraceReader
from tracejury.datasets.imports.trace_tally import Found
from tracejury.formats.cells import plain
from tracejury.formats.folders import files_of
from tracejury.formats.parsing import Parsing
from tracejury.formats.rows import BadRows
from tracejury.formats.tables.frames import Source


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceImport:
    traces: int
    """The stored traces that the rows stand for: the added ones, and those there already."""
    added: int
    skipped: int
    """Bad rows that were left out."""
    repeated: int
    """Rows with the id and the content of an earlier row. They are in no other count."""
    passed_over: dict[str, int]
    """In folders and patterns: hidden folders, hidden files, broken links and the like."""
    empty: int
    """Traces with no reasoning, answer or tool call."""
    truncated: int
    sets: dict[str, int]
    mapping: dict[str, dict[str, str]]
    """For each file, the column that each field was read from."""
    updated: int
    """Traces that were there already, and whose metadata was added to or changed."""
    values_added: dict[str, int]
    """For each field, the stored traces that had no value and got one."""
    values_changed: dict[str, int]
    """For each field, the stored traces whose value was replaced."""
    dry_run: bool
    found: Found
    read_less: int
    """Traces that release 0.1.0 stored with less than their rows hold. They stay as they are."""


def import_traces(
    workspace: Workspace,
    paths: Sequence[Source],
    *,
    set_name: str | None = None,
    mapping: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    tags: Mapping[str, object] | None = None,
    update_metadata: bool = False,
    dry_run: bool = False,
    thinking_delimiters: Sequence[str] = (),
) -> TraceImport:
    """Each file becomes a set named by its stem, unless `set_name` or a `set` column names one.

    `mapping` gives a field's column. Importing a file again changes nothing.
    """
    if set_name is not None and not set_name.strip():
        raise InputError(f"{flag('--set')} needs a name")
    parsing = Parsing(_pair(thinking_delimiters))
    named: list[Source] = []
    passed_over: Counter[str] = Counter()
    for path in paths:
        if isinstance(path, Path):
            found = files_of(path)
            named += found.read
            passed_over.update(found.passed_over)
        else:
            named.append(path)
    files = list({p.resolve() if isinstance(p, Path) else p: p for p in named}.values())
    if not files:
        raise InputError("give at least one file or row of traces")
    set_name, constants = set_name and plain(set_name.strip()), Tags(tags or {})
    store, about = workspace.store, listing([file.name for file in files], most=3)
    about += " (metadata)" * update_metadata
    with store.transaction(keep=not dry_run), store.operations.record("import traces", about):
        stored = StoredTraces(store.traces, update=update_metadata)
        reader = TraceReader(set_name, mapping, parsing, constants, stored, BadRows(skip=skip_bad))
        tally = reader.tally
        added = sum(
            store.traces.add(new, source=source, on_clash=reader.clash, on_known=reader.known)
            for source, new in reader.files(files)
        )
        reader.bad.settle(tally.sets.total())
        if not tally.sets:
            raise InputError(f"there are no traces in {about}")
        if update_metadata and not stored.met:
            raise InputError(
                f"{flag('--update-metadata')} found none of these traces in "
                f"{listing(list(+tally.sets))}; if they are in another set, name it with "
                f"{flag('--set')}. Nothing was imported."
            )
    if update_metadata and added:
        log.warning("%d rows match no stored trace, so they count as new traces", added)
    reader.warn()
    return TraceImport(
        traces=tally.sets.total(),
        added=added,
        skipped=reader.bad.count,
        repeated=reader.repeated,
        passed_over=dict(passed_over),
        empty=tally.empty,
        truncated=tally.truncated,
        sets=dict(+tally.sets),
        mapping=reader.mappings,
        updated=len(stored.updated),
        values_added=dict(stored.values_added),
        values_changed=dict(stored.values_changed),
        dry_run=dry_run,
        found=tally.found,
        read_less=reader.read_less.total(),
    )


def _pair(delimiters: Sequence[str]) -> tuple[str, str] | None:
    if not delimiters:
        return None
    if isinstance(delimiters, str) or len(delimiters) != 2 or not all(map(str.strip, delimiters)):
        raise InputError(
            f"{flag('--thinking-delimiters')} needs two texts: before reasoning, and after it"
        )
    return delimiters[0], delimiters[1]
