"""The text of every trace, kept under `artifacts/index` in the form that searches read.

It is in segments, a folder each, which never change: new traces make new ones. A search reads one
at a time, so memory does not grow with the workspace. It is only a cache, and may be deleted.
"""

import secrets
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np
import polars as pl

from tracejury.core.chunks import chunks_by_size
from tracejury.core.files import make_folder, new_folder
from tracejury.core.progress import progress
from tracejury.core.records import Trace
from tracejury.core.steps import PARTS, Part, parts_of
from tracejury.core.workspace import Workspace
from tracejury.search.folder import index_folder, writing_segments
from tracejury.search.words import Words, folded
from tracejury.stats.estimate import Ints

_FORMAT = "1"
"""A change to what a segment holds takes another number, and the index is then built anew."""
_SEGMENT_CHARACTERS = 8_000_000
_TRACES = {"key": pl.Int64, "origin": pl.String}


class Index:
    """As of when it is opened, which adds the traces that it lacks. It may hold withdrawn ones."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = index_folder(workspace) / _FORMAT
        with writing_segments(workspace):
            stored = pl.DataFrame(workspace.store.changes.origins(), _TRACES, orient="row")
            self.segments: list[Path] = []
            self.keys: Ints = stored["key"].to_numpy()
            """Of the traces that are in the store."""
            missing = np.setdiff1d(self.keys, self._open_segments(stored))
            if len(missing):
                self._add(workspace.store.traces.read(missing), len(missing), stored)

    def _open_segments(self, stored: pl.DataFrame) -> Ints:
        """Returns their keys. A segment from another store, as after a restore, is removed."""
        folders = sorted(self._folder.glob("[0-9]*"))
        files = [each / "traces.arrow" for each in folders]
        held = pl.DataFrame(schema=_TRACES | {"segment": pl.Int32})
        for number, file in enumerate(files):
            held.vstack(pl.read_ipc(file).with_columns(segment=pl.lit(number)), in_place=True)
        other = held.join(stored, on="key").filter(pl.col("origin") != pl.col("origin_right"))
        stale = set(other["segment"])
        for number, folder in enumerate(folders):
            if number in stale:
                shutil.rmtree(folder)
            else:
                self.segments.append(folder)
        return held.filter(~pl.col("segment").is_in(stale))["key"].to_numpy()

    def _add(self, traces: Iterable[Trace], total: int, stored: pl.DataFrame) -> None:
        make_folder(self._folder)
        with progress("indexing", total) as advance:
            for some in chunks_by_size(traces, _characters, _SEGMENT_CHARACTERS):
                rows = [
                    (trace.key, PARTS.index(part), step.text)
                    for trace in some
                    for step, part in zip(trace.steps, parts_of(trace.steps), strict=True)
                ]
                steps = pl.DataFrame(
                    {"key": [row[0] for row in rows], "part": [row[1] for row in rows]},
                    {"key": pl.Int64, "part": pl.UInt8},
                ).with_columns(text=folded(row[2] for row in rows))
                keys = pl.col("key").is_in([trace.key for trace in some])
                segment = self._folder / f"{some[0].key:010}-{secrets.token_hex(4)}"
                with new_folder(segment) as folder:
                    steps.write_ipc(folder / "steps.arrow")
                    stored.filter(keys).write_ipc(folder / "traces.arrow")
                self.segments.append(segment)
                advance(len(some))

    def holding(self, words: Words, parts: Collection[Part] = PARTS) -> Ints:
        """A trace's key once for each of its steps that has the words."""
        wanted = pl.col("part").is_in([PARTS.index(each) for each in parts])
        matches = wanted & words.is_in(pl.col("text"))
        found = (
            pl.scan_ipc(each / "steps.arrow").filter(matches).select("key").collect()["key"]
            for each in self.segments
        )
        return np.concatenate([np.zeros(0, np.int64), *(each.to_numpy() for each in found)])


def keys_in(segment: Path) -> Ints:
    return pl.read_ipc(segment / "traces.arrow")["key"].to_numpy()


def _characters(trace: Trace) -> int:
    return sum(len(step.text) for step in trace.steps)
