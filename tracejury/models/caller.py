"""The one way to cache and resume: each reply is stored before anything else happens to it."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from tracejury.core.errors import InputError, MachineryError
from tracejury.core.locks import turn
from tracejury.core.progress import progress
from tracejury.core.records import digest
from tracejury.core.store import Store
from tracejury.core.store.calls import Usage
from tracejury.models.costs import (
    OverBudget,
    Reservations,
    ask_metered,
    cost_of,
    cost_of_reply,
    estimated_tokens,
)
from tracejury.models.cut_prompts import CutCheck
from tracejury.models.interface import Deferred, Model, Reply, Request, cap_of, given, identity_of
from tracejury.models.tasks import fewer_collections, run_to_end, side_by_side

T = TypeVar("T")
Problem = Callable[[Reply], str | None]
Repair = Callable[[Reply, str], Request | None]

_FAILURES_IN_A_ROW = 25


def _no_problem(reply: Reply) -> str | None:
    return reply.failure


def _no_answer(reply: Reply) -> str | None:
    return reply.text if reply.failure == "request_failed" else None


class _Keys(NamedTuple):
    """What a request's replies are cached by."""

    whole: str
    text: str | None
    """For a reply `from_text_alone`."""


@dataclass
class Caller:
    """A model behind the store's cache."""

    model: Model
    store: Store
    max_cost: float | None = None
    dry_run: bool = False
    occasion: str = ""
    """If set, only the replies of the same occasion are reused, so the model is asked afresh."""
    reused: set[str] | None = None
    """If given, it collects the keys of the replies that came from the cache."""
    usage: Usage = field(init=False)
    """Of the calls made. In a dry run, of those that would be, with estimated input."""
    cached: int = 0
    first_unsent: Request | None = None
    paused: bool = False
    """The next request could have passed `max_cost`."""
    _failures_in_a_row: int = field(default=0, init=False)
    _in_flight: dict[str, asyncio.Future[Reply | None]] = field(default_factory=dict, init=False)
    """Each ends with its reply if that was unusable; a good one is in the cache by then."""

    def __post_init__(self) -> None:
        self.usage = Usage(0, 0, 0, cost_of(self.model.config, 0, 0))
        self._reservations = (
            None if self.max_cost is None else Reservations(self.model, self.max_cost)
        )
        self._cut_check = CutCheck(
            self.model, lambda test: self._ask(test, _no_answer, None, checked=False)
        )

    async def ask(
        self, request: Request, *, problem: Problem = _no_problem, repair: Repair | None = None
    ) -> Reply:
        """The cached reply, else a new one. Only replies without a `problem` are ever reused.

        `repair` may follow a bad reply with one more request, whose reply stands for the first.
        A reply to a prompt that the server cut is `too_long`, also if it is in the cache.
        """
        if request.asks_for_text and not self.model.backend.generates:
            raise InputError(
                f"{self.model.name} has the {self.model.config.backend} backend: it can judge, "
                "but not write"
            )
        return await self._ask(request, problem, repair, checked=True)

    def stored(self, request: Request) -> Reply | None:
        """What the cache has for a request."""
        return self._stored(self._keys(request))

    def _keys(self, request: Request) -> _Keys:
        whole, text = self.model.key_of(request), self.model.text_key_of(request)
        return _Keys(self._hash(whole), None if text is None else self._hash(text))

    def _hash(self, request: object) -> str:
        occasion = [self.occasion] if self.occasion else []
        return digest(identity_of(self.model), request, *occasion)

    def _stored(self, keys: _Keys) -> Reply | None:
        packed = self.store.calls.cached(keys.whole)
        if packed is None and keys.text:
            packed = self.store.calls.cached(keys.text)
        return None if packed is None else Reply(**json.loads(packed))

    async def _ask(
        self, request: Request, problem: Problem, repair: Repair | None, *, checked: bool
    ) -> Reply:
        if self.dry_run and self._has_no_replies:  # so the request need not be hashed
            return self._count_unsent(request)
        keys = self._keys(request)
        key = keys.whole
        while key in self._in_flight:  # an equal request is paid for once
            if unusable := await asyncio.shield(self._in_flight[key]):
                return unusable
        self._in_flight[key] = asyncio.get_running_loop().create_future()
        unusable = None
        try:
            if reply := await self._cached(keys, request, checked):
                return reply
            if self.dry_run:
                return self._count_unsent(request)
            reply, fault = await self._call(keys, request, problem, checked)
            if fault and repair and (second := repair(reply, fault)):
                reply, fault = await self._call(keys, second, problem, checked)
            unusable = reply if fault else None
            return reply
        finally:
            self._in_flight.pop(key).set_result(unusable)

    @cached_property
    def _has_no_replies(self) -> bool:
        """Only a served model's replies are its own: others share theirs, whatever their names."""
        asked = self.store.calls.usage()
        return self.model.name not in asked if self.model.backend.is_served else not asked

    def _count_unsent(self, request: Request) -> Reply:
        """Defers it, unless it is known to be too long: its windows are then counted instead."""
        if unfit := self.model.past_context(request):
            return unfit
        tokens = estimated_tokens(request)
        self.usage = self.usage.plus(Usage(1, tokens, 0, cost_of(self.model.config, tokens, 0)))
        self.first_unsent = self.first_unsent or request
        raise Deferred

    async def _cached(self, keys: _Keys, request: Request, checked: bool) -> Reply | None:
        if (reply := self._stored(keys)) is None:
            return None
        # Sent no cap, as by release 0.1.0, vLLM ends a continuation after 16 tokens.
        uncapped = request.continue_ids and not cap_of(request, self.model.config)
        if uncapped and (reply.failure, reply.output_tokens) == ("truncated", 16):
            return None
        if checked and (cut := await self._cut_check.failure(request, reply, cached=True)):
            return None if cut.failure == "too_long" else cut  # the context may be longer by now
        if checked:
            self.cached += 1
        if self.reused is not None:
            self.reused.add(keys.whole)
        return reply

    async def _call(
        self, keys: _Keys, request: Request, problem: Problem, checked: bool
    ) -> tuple[Reply, str | None]:
        delivered = self.model.delivered(request)
        if delivered and self._reservations and not delivered.replayed:
            self._reservations.note_length(request, delivered)
        reply = delivered or await self._send(request)
        fault = problem(reply)
        # What failed in an earlier run comes first in the next, and must not stop every one.
        failed = reply.failure == "request_failed" and not delivered
        if not failed:
            self._failures_in_a_row = 0
        elif not self.store.calls.tried(keys.whole):
            self._failures_in_a_row += 1
        if not reply.replayed:
            tokens = (reply.input_tokens, reply.output_tokens)
            usage = Usage(1, *tokens, cost_of_reply(self.model.config, reply))
            packed = json.dumps(given(reply))
            key = keys.text if reply.from_text_alone and keys.text else keys.whole
            self.store.calls.add(key, self.model.name, packed, valid=not fault, usage=usage)
            self.usage = self.usage.plus(usage)
        if self._failures_in_a_row >= _FAILURES_IN_A_ROW:
            raise MachineryError(
                f"{self.model.name}: {_FAILURES_IN_A_ROW} requests in a row failed, the last with: "
                f"{reply.text}. Finished work is kept; run this again to resume"
            )
        if checked and (cut := await self._cut_check.failure(request, reply, cached=False)):
            return cut, problem(cut) or cut.text
        return reply, fault

    async def _send(self, request: Request) -> Reply:
        if self._reservations is None:
            return await ask_metered(self.model, request)
        async with self._reservations.reserve(request):
            reply = await ask_metered(self.model, request)
            self._reservations.spend(request, reply)
        return reply

    def turn(self, doing: str) -> AbstractContextManager[None]:
        """Keeps two commands from paying twice: the second waits, and then finds the work done."""
        if self.dry_run:
            return nullcontext()
        if self.model.config.answers_in_batches:  # all of its requests wait in one outbox
            doing = f"sending batches to {self.model.config.model}"
        return turn(self.store.path.parent, doing)

    def work_through(
        self,
        items: Callable[[], Iterable[T]],
        work: Callable[[T], Awaitable[None]],
        *,
        what: str,
        total: int,
        first: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Does `work` on every item, several at once, and again while any was deferred.

        `work` must store its own result, and be harmless to repeat. `first` runs before it, on the
        same event loop, to which a model's connections belong.
        """

        async def passes() -> None:
            try:
                if first:
                    await first()
                while True:
                    with progress(what, total) as advance:
                        deferred = await self._one_pass(iter(items()), work, advance)
                    if self.dry_run or not deferred:
                        return
                    cost = await self.model.settle()
                    if self._reservations:
                        self._reservations.settle(cost)
            finally:
                await self.model.close()

        run_to_end(passes())

    async def _one_pass(
        self,
        items: Iterator[T],
        work: Callable[[T], Awaitable[None]],
        advance: Callable[[int], None],
    ) -> bool:
        deferred = False
        self.paused = False

        async def worker() -> None:
            nonlocal deferred
            for item in items:
                try:
                    await work(item)
                except Deferred:
                    deferred = True
                except OverBudget:
                    self.paused = True
                    if not self.model.config.answers_in_batches:  # later items may be paid for
                        return
                advance(1)
                await asyncio.sleep(0)  # cache hits never wait, and would starve open requests

        await self.side_by_side(worker, self.model.window)
        return deferred

    async def side_by_side(
        self, worker: Callable[[], Coroutine[Any, Any, None]], copies: int
    ) -> None:
        """A local model's garbage may hold tensors, so it is collected as often as usual."""
        with nullcontext() if self.model.placement == "process" else fewer_collections():
            await side_by_side(worker, copies)


async def together(calls: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but every call ends before an error is raised: none is left paid
    for and unrecorded."""
    calls = list(calls)
    if len(calls) == 1:  # the usual case, which needs no task
        return [await calls[0]]
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    if errors := [outcome for outcome in outcomes if isinstance(outcome, BaseException)]:
        # A real error goes before a pause, and a pause before a deferral.
        raise min(errors, key=lambda error: (type(error) is Deferred, type(error) is OverBudget))
    return [outcome for outcome in outcomes if not isinstance(outcome, BaseException)]
