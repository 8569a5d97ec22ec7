"""What requests cost, and how runs of models are held to one limit."""

import asyncio
import json
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.models.interface import Deferred, Message, Model, Reply, Request, cap_of, passes_cap

BYTES_PER_TOKEN = 4
_BATCH_API_DISCOUNT = 0.5
_NEVER_ESCAPED = bytes(byte for byte in range(32, 256) if byte not in b'"\\')


def cost_of(
    config: ModelConfig, input_tokens: int, output_tokens: int, *, cached: int = 0, written: int = 0
) -> float | None:
    """In USD; None for a model without prices.

    `cached` and `written` are the parts of the input that the server's cache gave and took.
    """
    if config.price_input is None or config.price_output is None:
        return None
    cost = input_tokens * config.price_input + output_tokens * config.price_output
    for tokens, price in ((cached, config.price_cached_input), (written, config.price_cache_write)):
        if price is not None:
            cost += tokens * (price - config.price_input)
    return cost / 1e6 * (_BATCH_API_DISCOUNT if config.answers_in_batches else 1)


def cost_of_reply(config: ModelConfig, reply: Reply) -> float | None:
    written = min(reply.cache_write_tokens, reply.input_tokens - reply.cached_tokens)
    tokens = (reply.input_tokens, reply.output_tokens)
    return cost_of(config, *tokens, cached=reply.cached_tokens, written=written)


def with_usage(request: Request, reply: Reply) -> Reply:
    """Estimates the tokens of a reply that reports none, so that a budget still runs out."""
    if reply.input_tokens:
        return reply
    text = (reply.reasoning + reply.text).encode(errors="replace")
    written = reply.output_tokens or len(text) // BYTES_PER_TOKEN
    return replace(reply, input_tokens=estimated_tokens(request), output_tokens=written)


async def ask_metered(model: Model, request: Request) -> Reply:
    """`model.ask`, where an answer that costs money never counts as free."""
    reply = await model.ask(request)
    if model.backend.costs_money and reply.failure in (None, "truncated"):
        return with_usage(request, reply)
    return reply


def estimated_tokens(request: Request) -> int:
    return len(request.continue_ids) or -(-bytes_of(request) // BYTES_PER_TOKEN)


def bytes_of(request: Request) -> int:
    """Its size as JSON. Long texts are measured apart, which is quicker than writing them."""
    texts = [each["content"] for each in request.messages if _has_text(each)]
    bare = [{**each, "content": ""} if _has_text(each) else each for each in request.messages]
    parts: list[object] = [bare, request.schema, request.tools, request.statement]
    if request.premise:
        parts.append(request.premise)
    if trace := request.trace:
        texts += [trace.system, trace.prompt, trace.reasoning, trace.answer]
        parts += ["", trace.messages, "", "", ""]
    rest = json.dumps(parts, ensure_ascii=False, default=dict).encode(errors="replace")
    return len(rest) + sum(map(_bytes_in_json, texts))


def _has_text(message: Message) -> bool:
    return isinstance(message.get("content"), str)


def _bytes_in_json(text: str) -> int:
    encoded = text.encode(errors="replace")
    escaped = encoded.translate(None, _NEVER_ESCAPED).decode()
    return len(encoded) - len(escaped) + len(json.dumps(escaped)) - len('""')


class OverBudget(Exception):
    """The next request could pass the limit."""


@dataclass
class Bill:
    """What a command's model calls came to, and whether `max_cost` stopped them."""

    max_cost: float | None = None
    calls: int = 0
    cost: float | None = None
    failed: int = 0
    paused: bool = False

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise InputError(f"{flag('--max-cost')} must be an amount in USD, not {self.max_cost}")
        self._failed_in: dict[Hashable, int] = {}

    @property
    def left(self) -> float | None:
        return None if self.max_cost is None else max(0.0, self.max_cost - (self.cost or 0))

    def check(self, model: "Model") -> None:
        """Refuses a model that could not be held to the limit."""
        if self.max_cost is None:
            return
        if model.backend.costs_money and model.config.price_input is None:
            raise InputError(
                f"{flag('--max-cost')} needs price_input and price_output under "
                f"[models.{model.name}] in tracejury.toml, in USD per million tokens"
            )
        if model.config.price_output and not model.config.max_tokens:
            log.warning("%s has no max_tokens, so very long replies can pass the limit", model.name)

    def add(
        self, calls: int, cost: float | None, *, failed: int, paused: bool, work: Hashable = None
    ) -> None:
        """Running the same `work` again retries its failures, so only the last count stands."""
        if work is not None:
            self.failed -= self._failed_in.get(work, 0)
            self._failed_in[work] = failed
        self.calls += calls
        self.failed += failed
        if cost is not None:
            self.cost = (self.cost or 0) + cost
        self.paused |= paused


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
