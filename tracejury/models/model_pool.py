"""Keeps models open from run to run, for a server: weights stay loaded, and vLLM keeps running.

A model belongs to the event loop that first asked it, and each run has a loop of its own. So the
models live on one that lasts, and a run gets a `PooledModel` model that passes its requests there.
"""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from tracejury.models.costs import OverBudget, ask_metered, cost_of, cost_of_reply, estimated_tokens
from tracejury.models.interface import Model, Placement, Reply, Request, cap_of

SECONDS_FOR_PAID_REPLIES = 10.0


class Cancelled(OverBudget):
    """The run was cancelled. It ends as one that is paused, and can be resumed as that can."""


class ModelPool:
    """Of the models that need this machine's memory, it holds the last one asked."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._open: list[Model] = []
        self.thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.thread.start()

    def ask(self, model: Model, request: Request) -> Future[Reply]:
        return asyncio.run_coroutine_threadsafe(self._ask(model, request), self._loop)

    async def _ask(self, model: Model, request: Request) -> Reply:
        if model not in self._open:
            await self._close([other for other in self._open if _displaces(model, other)])
            if model not in self._open:  # another request may have added it meanwhile
                self._open.append(model)
        return await ask_metered(model, request)

    async def _close(self, models: list[Model]) -> None:
        for model in models:
            if model in self._open:
                self._open.remove(model)
                await model.close()

    def empty(self) -> None:
        """Closes every model. A later request opens it again."""
        asyncio.run_coroutine_threadsafe(self._close(self._open[:]), self._loop).result()

    def close(self) -> None:
        self.empty()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self.thread.join()
        self._loop.close()


def _is_here(model: Model) -> bool:
    return model.placement != "elsewhere"


def _displaces(model: Model, other: Model) -> bool:
    return model.name == other.name or (_is_here(model) and _is_here(other))


class PooledModel(Model):
    """A resident model for one run, which another thread can `stop`."""

    def __init__(self, model: Model, pool: ModelPool) -> None:
        super().__init__(model.name, model.config)
        self._model = model
        self._pool = pool
        self.calls = 0
        self.cost = 0.0
        """So far, also if the run fails. A request that was dropped counts as if answered."""
        self.stopped = False
        self.thread = pool.thread.ident
        self._in_flight: set[Future[Reply]] = set()
        self._slots = self._new_slots()

    def _new_slots(self) -> asyncio.Semaphore:
        """A request that would only wait for a server waits here, where it can be called off."""
        servers = max(1, len(self.config.addresses))
        return asyncio.Semaphore(2**20 if _is_here(self) else self.config.concurrency * servers)

    @property
    def fingerprint(self) -> dict[str, object]:
        return self._model.fingerprint

    @property
    def window(self) -> int:
        return self._model.window

    @property
    def placement(self) -> Placement:
        return self._model.placement

    @property
    def is_idle(self) -> bool:
        return not self._in_flight

    def key_of(self, request: Request) -> Any:
        return self._model.key_of(request)

    def text_key_of(self, request: Request) -> Any:
        return self._model.text_key_of(request)

    async def ask(self, request: Request) -> Reply:
        async with self._slots:
            if self.stopped:
                raise Cancelled
            self._in_flight.add(future := self._pool.ask(self._model, request))
            try:
                reply = await asyncio.wrap_future(future)
            except asyncio.CancelledError:
                output = cap_of(request, self.config) or 0
                self.cost += cost_of(self.config, estimated_tokens(request), output) or 0
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                raise Cancelled from None
            finally:
                self._in_flight.remove(future)
        if not reply.replayed:
            self.calls += 1
            self.cost += cost_of_reply(self.config, reply) or 0
        return reply

    def stop(self) -> None:
        """Nothing more is sent. Replies that are being paid for get some time to be stored."""
        self.stopped = True
        paid = self.config.price_input or self.config.price_output
        timer = threading.Timer(SECONDS_FOR_PAID_REPLIES if paid else 0.05, self.drop)
        timer.daemon = True
        timer.start()

    def drop(self) -> None:
        """Gives up on the requests in flight."""
        for future in self._in_flight.copy():
            with suppress(RuntimeError):  # its run has ended meanwhile
                future.cancel()

    async def close(self) -> None:
        self._slots = self._new_slots()  # they are tied to a loop
