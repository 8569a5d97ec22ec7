"""Writes traces to a file that imports back as the same traces."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracejury.annotate.labels.subsets import with_labels
from tracejury.core.chunks import chunks
from tracejury.core.outputs import checked_output
from tracejury.core.records import Selection
from tracejury.core.workspace import Workspace
from tracejury.formats.tables.files import write_rows
from tracejury.formats.traces import columns_of, trace_row


@dataclass(frozen=True, slots=True, kw_only=True)
class TraceExport:
    path: Path
    traces: int
    sets: dict[str, int]


def selected_table(
    workspace: Workspace, selection: Selection
) -> tuple[dict[str, Any], Iterator[dict[str, Any]]]:
    """The columns, and the rows in the order stored, which are read a few at a time."""
    store, selection = workspace.store.traces, with_labels(workspace, selection)
    episodes = store.has_episode(selection)

    def rows() -> Iterator[dict[str, Any]]:
        for some in chunks(store.rows(selection)):
            for row, trace in zip(some, store.read(row.key for row in some), strict=True):
                yield trace_row(trace, row.split, episodes=episodes)

    return columns_of(episodes=episodes), rows()


def export_traces(workspace: Workspace, path: str | Path, *, selection: Selection) -> TraceExport:
    """Writes JSONL, or CSV, TSV or Parquet by the extension."""
    path = checked_output(path, workspace.path)
    sets: Counter[str] = Counter()
    columns, rows = selected_table(workspace, selection)

    def counted() -> Iterator[dict[str, Any]]:
        for row in rows:
            sets[row["set"]] += 1
            yield row

    write_rows(path, columns, counted())
    return TraceExport(path=path, traces=sets.total(), sets=dict(sets))
