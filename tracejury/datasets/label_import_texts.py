"""Notices labels of other traces with the same ids, where the file repeats the traces' text."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from rapidfuzz import fuzz

from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.store import Store
from tracejury.formats.columns import folded
from tracejury.formats.rows import Row
from tracejury.formats.traces import USUAL_COLUMNS

_FIELD_OF = {
    folded(name): field
    for field in ("prompt", "reasoning", "answer")
    for name in (field, *USUAL_COLUMNS[field])
}
_SHORTEST, _LONGEST = 30, 300  # shorter may be a key or a label; the rest may have been cut off
_LEAST_LIKENESS = 80


class TextCheck:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._compared: Counter[str] = Counter()
        self._differing: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def see(self, row: Row, key: int) -> None:
        texts = {
            column: cell
            for column, cell in row.cells.items()
            if isinstance(cell, str) and len(cell) >= _SHORTEST and folded(column) in _FIELD_OF
        }
        if not texts:
            return
        trace = self._store.traces.get(key)
        for column, cell in texts.items():
            if not getattr(trace, _FIELD_OF[folded(column)]).strip():
                continue
            self._compared[column] += 1
            # A cell may hold thinking and answer together, or a whole conversation.
            stored = (trace.prompt, trace.reasoning, trace.answer)
            if not any(_overlap(_bare(cell), _bare(text)) for text in stored if text.strip()):
                self._differing[column] += 1
                self._first.setdefault(column, f"{row.place}, for {trace.set}/{trace.id}")

    def settle(self, path: Path, read: Collection[str]) -> None:
        """`read` are the columns that held labels, or something else about them."""
        for column, count in self._differing.items():
            if column in read:
                continue
            problem = (
                f'in {count:,} of {self._compared[column]:,} rows, "{column}" is not the text of '
                f"the stored trace (first {self._first[column]})"
            )
            if 2 * count > self._compared[column]:
                raise InputError(
                    f"{path} seems to label other traces with the same ids: {problem}. Import its "
                    "traces, and name them with --set; or rename a column that means something else"
                )
            log.warning("%s: %s", path, problem)


def _bare(text: str) -> str:
    return "".join(text.casefold().split())


def _overlap(a: str, b: str) -> bool:
    """Whether the start of the shorter is in the longer, more or less."""
    short, long = sorted((a, b), key=len)
    start = short[:_LONGEST]
    return start in long or bool(fuzz.partial_ratio(start, long, score_cutoff=_LEAST_LIKENESS))
