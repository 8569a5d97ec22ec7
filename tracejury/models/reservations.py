"""Makes a limit on cost hold while many requests are in flight."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tracejury.models.bill import OverBudget
from tracejury.models.interface import Deferred, Model, Reply, Request, cap_of, passes_cap
from tracejury.models.prices import bytes_of, cost_of, cost_of_reply

_UNCAPPED_OUTPUT_TOKENS = 4096


@dataclass
class _Lengths:
    """What a model's replies have shown of how long the next may be."""

    replies: int = 0
    longest: int = 0
    overruns: int = 0
    """Replies that passed their cap, since one last stopped at it."""

    def most(self, cap: int | None) -> int:
        if cap is None:
            return max(_UNCAPPED_OUTPUT_TOKENS, 2 * self.longest)
        return max(cap, min(self.overruns, 2) * self.longest)

    def add(self, reply: Reply, cap: int | None) -> None:
        if reply.output_tokens:
            self.replies += 1
        self.longest = max(self.longest, reply.output_tokens)
        if passes_cap(reply, cap):
            self.overruns += 1
            if self.overruns == 1:  # the cap is now sent in another way, which is untried
                self.replies = 0
        elif reply.failure == "truncated":
            self.overruns = 0


class Reservations:
    """Sets aside the most that a request can cost before it is sent.

    A token is at least one byte, so the input has a true bound. So has the output when the model
    sets `max_tokens` and the server keeps to it; otherwise the longest reply so far is the guide.
    Since a server may not, one request goes first, and each reply lets one more be in flight.
    """

    def __init__(self, model: Model, limit: float) -> None:
        self._model = model
        self._limit = limit
        self._spent = 0.0
        self._queued = 0.0
        self._in_flight: list[float] = []
        self._lengths = _Lengths()
        self._waiting: list[asyncio.Future[None]] = []

    @asynccontextmanager
    async def reserve(self, request: Request) -> AsyncIterator[None]:
        while (most := self._most(request)) and not self._has_room(most):
            if not self._in_flight:
                raise Deferred if self._queued else OverBudget
            self._waiting.append(asyncio.get_running_loop().create_future())
            await self._waiting[-1]
        self._in_flight.append(most)
        try:
            yield
        except Deferred:
            self._queued += most
            raise
        finally:
            self._in_flight.remove(most)
            while self._waiting:
                if not (waiter := self._waiting.pop()).done():
                    waiter.set_result(None)

    def _most(self, request: Request) -> float:
        config = self._model.config
        read = bytes_of(request) + len(request.continue_ids)
        output = self._lengths.most(cap_of(request, config))
        return max(cost_of(config, read, output, written=n) or 0.0 for n in (0, read))

    def _has_room(self, most: float) -> bool:
        if self._awaits_a_reply():
            return False
        return self._spent + self._queued + sum(self._in_flight) + most <= self._limit

    def _awaits_a_reply(self) -> bool:
        """Whether too few replies have shown that the server keeps to its cap."""
        config = self._model.config
        replies = self._lengths.replies
        if config.answers_in_batches:  # a batch may take a day, so one reply has to do
            return config.is_unknown_server and self._queued > 0 and replies == 0
        return self._model.placement == "elsewhere" and len(self._in_flight) > replies

    def spend(self, request: Request, reply: Reply) -> None:
        self._spent += cost_of_reply(self._model.config, reply) or 0.0
        self.note_length(request, reply)

    def note_length(self, request: Request, reply: Reply) -> None:
        self._lengths.add(reply, cap_of(request, self._model.config))

    def settle(self, cost: float) -> None:
        """Replaces what was set aside for deferred requests with their real cost."""
        self._spent += cost
        self._queued = 0.0
