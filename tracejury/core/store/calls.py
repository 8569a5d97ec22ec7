"""Models' raw replies and what they cost. The valid ones are the cache."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from tracejury.core.records import Trace
from tracejury.core.store.database import Database

_subject: ContextVar[Trace | None] = ContextVar("subject", default=None)


@contextmanager
def asking_about(trace: Trace) -> Iterator[None]:
    """The replies and requests stored inside name this trace, so that erasing it finds them.

    One that names no trace is removed by every erasure.
    """
    token = _subject.set(trace)
    try:
        yield
    finally:
        _subject.reset(token)


def subject() -> tuple[str | None, str | None]:
    """The set and id of the trace that is being asked about."""
    trace = _subject.get()
    return (trace.set, trace.id) if trace else (None, None)


class Usage(NamedTuple):
    """`cost` is in USD, and None for a model without prices."""

    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None

    def plus(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cost if other.cost is None else (self.cost or 0.0) + other.cost,
        )


class Calls:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, request: str, model: str, reply: str, *, valid: bool, usage: Usage) -> None:
        named, trace = subject(), _subject.get()
        stored = "SELECT 1 FROM traces WHERE key = ? AND erased IS NULL"
        if trace and trace.key and not self._db.value(stored, (trace.key,)):
            reply, valid, named = "", False, (None, None)  # it may have been erased meanwhile
        self._db.execute(
            """INSERT INTO calls (request, model, valid, input_tokens, output_tokens, cost, created,
                   reply, set_name, trace_id) VALUES (?,?,?,?,?,?,?,?,?,?)""",
            (request, model, valid, *usage[1:], time.time(), reply, *named),
        )

    def cached(self, request: str) -> str | None:
        sql = "SELECT reply FROM calls WHERE request = ? AND valid ORDER BY key DESC LIMIT 1"
        reply: str | None = self._db.value(sql, (request,))
        return reply

    def tried(self, request: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM calls WHERE request = ? LIMIT 1", (request,)))

    def cost_of(self, requests: Collection[str]) -> float | None:
        """With every attempt at them. None if none has a price."""
        sql = "SELECT sum(cost) FROM calls WHERE request IN (SELECT value FROM json_each(?))"
        cost: float | None = self._db.value(sql, (json.dumps(list(requests)),))
        return cost

    def usage(self) -> dict[str, Usage]:
        """The totals for each model."""
        rows = self._db.execute("SELECT * FROM usage ORDER BY model")
        return {model: Usage(*totals) for model, *totals in rows}
