"""Recognises a trace that an earlier release made of a row, although the row is now read otherwise.

No old reader is kept. Whatever one did, it took its words from the row. So a stored trace may be a
row's if the row has each of its words, and at least as often.
"""

import heapq
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from tracejury.core.records import Trace
from tracejury.core.store.traces import Traces
from tracejury.formats.rows import Row

_WORD = re.compile(r"\w+")
_RAREST = 16
"""How many of a trace's words a row must have before the trace is loaded and compared in full."""


class RowText:
    """A row's words, as its file has them and as they are read now."""

    def __init__(self, row: Row, trace: Trace) -> None:
        texts = list(_strings(row.cells))
        self.words = _count(texts) | _count(list(_strings(row.source))) | _words_of(trace)
        # An answer that needed no parsing was read whole by every release.
        is_plain = not trace.episode and trace.answer in texts
        self._plain_answer = _count([trace.answer] if is_plain else [])

    def may_have_given(self, stored: Trace) -> bool:
        words = _words_of(stored)
        return words <= self.words and (not stored.answer or self._plain_answer <= words)


class WordIndex:
    """Stored traces by their rarest words, for rows that no id ties to one."""

    def __init__(self, traces: Traces, keys: list[int]) -> None:
        self._traces = traces
        frequency: Counter[str] = Counter()
        for trace in traces.read(keys):
            frequency.update(_words_of(trace).keys())
        self._by_rarest: defaultdict[str, list[tuple[int, frozenset[str]]]] = defaultdict(list)
        for trace in traces.read(keys):
            if rarest := heapq.nsmallest(_RAREST, _words_of(trace), key=frequency.__getitem__):
                self._by_rarest[rarest[0]].append((trace.key, frozenset(rarest)))

    def best_match(self, text: RowText) -> Trace | None:
        """Of the traces that the row may have given, the one that holds most of it."""
        words = set(text.words)
        keys = sorted(
            key
            for word in words & self._by_rarest.keys()
            for key, rarest in self._by_rarest[word]
            if rarest <= words
        )
        matches = filter(text.may_have_given, self._traces.read(keys))
        return max(matches, key=lambda trace: _words_of(trace).total(), default=None)


def _words_of(trace: Trace) -> Counter[str]:
    return _count([step.text for step in trace.steps])


def _count(texts: list[str]) -> Counter[str]:
    return Counter(_WORD.findall("\n".join(texts)))


def _strings(value: object) -> Iterator[str]:
    """Keys and numbers too, since an earlier release may have stored an object as its JSON."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    elif isinstance(value, str):
        yield value
    else:
        yield json.dumps(value, default=str)
