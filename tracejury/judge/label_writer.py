"""Stores a run's labels, several in a transaction once the run is well under way.

A commit takes as long as a quick judge does. Labels that wait are not at risk: their replies are
stored already, so a run that was killed makes them again without asking.
"""

import asyncio
from collections.abc import Iterable

from tracejury.core.records import Label
from tracejury.core.store import Store

_LONGEST_WAIT = 0.05  # seconds
_SHARE_WAITING = 0.01
"""At most, of the labels stored so far. So a short run, which would gain nothing, has none wait."""


class LabelWriter:
    """`flush` it when the run ends, however it ends."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._waiting: list[Label] = []
        self._stored = 0
        self._timer: asyncio.TimerHandle | None = None
        self._error: Exception | None = None

    def add(self, labels: Iterable[Label]) -> None:
        self._waiting += labels
        if len(self._waiting) > _SHARE_WAITING * self._stored or self._error:
            self.flush()
        elif self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_LONGEST_WAIT, self._flush_unattended)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        labels, self._waiting = self._waiting, []
        if error := self._error:
            self._error = None
            raise error
        if labels:
            self._store.labels.add(labels)
            self._stored += len(labels)

    def _flush_unattended(self) -> None:
        """The event loop would only log an error, so the next call raises it."""
        try:
            self.flush()
        except Exception as error:
            self._error = error
