"""Prices, and a spending limit that holds while many requests are in flight."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.models.interface import Deferred, Model, Reply, Request

BYTES_PER_TOKEN = 4
_BATCH_API_DISCOUNT = 0.5
_UNCAPPED_OUTPUT_TOKENS = 4096


class OverBudget(Exception):
    """The next request could pass the limit."""


def cost_of(config: ModelConfig, input_tokens: int, output_tokens: int) -> float | None:
    """In USD; None for a model without prices."""
    if config.price_input is None or config.price_output is None:
        return None
    cost = (input_tokens * config.price_input + output_tokens * config.price_output) / 1e6
    return cost * _BATCH_API_DISCOUNT if config.batch_api else cost


def estimated_tokens(request: Request) -> int:
    return len(request.continue_ids) or -(-_bytes(request) // BYTES_PER_TOKEN)


def _bytes(request: Request) -> int:
    parts = [request.messages, request.schema, request.tools, request.statement]
    return len(json.dumps(parts, ensure_ascii=False, default=dict).encode(errors="replace"))


class Budget:
    """Sets aside the most that a request can cost before it is sent.

    A token is at least one byte, so the input has a true bound. So has the output when the model
    sets `max_tokens`; otherwise it is taken as twice the longest reply so far, and at least 4,096.
    """

    def __init__(self, limit: float) -> None:
        if not limit >= 0:
            raise InputError(f"--max-cost must be an amount in USD, not {limit}")
        self.limit = limit
        self.spent = 0.0
        self._in_flight: list[float] = []
        self._queued = 0.0
        self._longest: dict[str, int] = defaultdict(int)
        self._waiting: list[asyncio.Future[None]] = []

    def check(self, model: Model) -> None:
        if model.config.backend == "openai" and model.config.price_input is None:
            raise InputError(
                f"--max-cost needs price_input and price_output under [models.{model.name}] in "
                "tracejury.toml, in USD per million tokens"
            )
        if model.config.price_output and not model.config.max_tokens:
            log.warning("%s has no max_tokens, so very long replies can pass the limit", model.name)

    @asynccontextmanager
    async def reserve(self, model: Model, request: Request) -> AsyncIterator[None]:
        output = request.max_tokens or model.config.max_tokens
        output = output or max(_UNCAPPED_OUTPUT_TOKENS, 2 * self._longest[model.name])
        most = cost_of(model.config, _bytes(request) + len(request.continue_ids), output) or 0.0
        while most and self.spent + self._queued + sum(self._in_flight) + most > self.limit:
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

    def spend(self, model: Model, reply: Reply) -> None:
        self.spent += cost_of(model.config, reply.input_tokens, reply.output_tokens) or 0.0
        self._longest[model.name] = max(self._longest[model.name], reply.output_tokens)

    def settle(self, cost: float | None) -> None:
        """Replaces what was set aside for deferred requests with their real cost."""
        self.spent += cost or 0.0
        self._queued = 0.0
