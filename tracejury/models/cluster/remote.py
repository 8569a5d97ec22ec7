"""A model whose replies come from its copies on Ray workers."""

import asyncio
import math
from collections import deque
from collections.abc import Mapping, Sequence

from tracejury.core.progress import log
from tracejury.models.cluster.layout import Cluster, Layout
from tracejury.models.configs import CheckpointConfig
from tracejury.models.interface import Model, Placement, Reply, Request
from tracejury.models.request_batches import until_all_have_asked
from tracejury.models.tasks import cancel

_Asked = tuple[Request, asyncio.Future[Reply]]


def spread(model: Model, cluster: Cluster | None) -> Model:
    """The same model, with the same fingerprint and so the same cache, on the cluster if any."""
    if cluster is None:
        return model
    if model.placement == "elsewhere":
        kind = "a function" if model.backend.judges_by == "function" else "behind an API"
        log.warning("%s is %s, so it is called from here and not from Ray", model.name, kind)
        return model
    config = CheckpointConfig.of(model.config)
    if model.placement == "server":  # its `device` is for probes, and must not cost vLLM its GPUs
        config = config.model_copy(update={"device": None})
    return RemoteModel(model, cluster.layout(model.name, config))


class RemoteModel(Model):
    """Requests to a server, and those for text, go singly: each joins a running batch there, and
    comes back as it ends. The others take one forward pass, and go in parcels."""

    def __init__(self, model: Model, layout: Layout) -> None:
        from tracejury.models.cluster.pool import Pool

        super().__init__(model.name, model.config)
        self._model = model
        self._workers = layout.workers
        self._served = model.placement == "server"
        self._pool = Pool(model.name, model, layout, slots=model.window)
        self._waiting: deque[_Asked] = deque()
        self._unanswered = 0
        self._writing: set[object] = set()
        self._couriers: set[asyncio.Task[None]] = set()

    @property
    def fingerprint(self) -> dict[str, object]:
        return self._model.fingerprint

    @property
    def window(self) -> int:
        return self._workers * self._model.window

    @property
    def placement(self) -> Placement:
        return "process"  # its workers belong to this command, wherever they run

    def key_of(self, request: Request) -> Mapping[str, object]:
        return self._model.key_of(request)

    def past_context(self, request: Request) -> Reply | None:
        return self._model.past_context(request)

    async def ask(self, request: Request) -> Reply:
        if self._served:
            return (await self._pool.call(_answer, [request], share=self._model.window))[0]
        if request.asks_for_text:
            return await self._write(request)
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._waiting.append((request, future))
        self._unanswered += 1
        if len(self._couriers) < self._workers:
            self._couriers.add(asyncio.create_task(self._carry()))
        try:
            return await future
        finally:
            self._unanswered -= 1

    async def _write(self, request: Request) -> Reply:
        """The first worker to start takes no more than an even share."""
        self._writing.add(task := asyncio.current_task())
        try:
            await until_all_have_asked(self._writing)
            share = math.ceil(len(self._writing) / self._workers)
            return (await self._pool.call(_answer, [request], share=share))[0]
        finally:
            self._writing.remove(task)

    async def _carry(self) -> None:
        """Takes parcels to free workers, one after another, until no request waits."""
        try:
            while parcel := await self._next_parcel():
                try:
                    replies = await self._pool.call(_answer, [request for request, _ in parcel])
                    for (_, future), reply in zip(parcel, replies, strict=True):
                        if not future.done():
                            future.set_result(reply)
                except Exception as error:
                    for _, future in parcel:
                        if not future.done():
                            future.set_exception(error)
        finally:
            self._couriers -= {asyncio.current_task()}

    async def _next_parcel(self) -> list[_Asked]:
        """An even share of the open requests, once every task has asked what it can."""
        await until_all_have_asked(self._waiting)
        share = math.ceil(self._unanswered / self._workers)
        size = min(len(self._waiting), self._model.window, share)
        return [self._waiting.popleft() for _ in range(size)]

    async def close(self) -> None:
        await cancel(self._couriers)
        self._couriers.clear()
        self._waiting.clear()
        await self._pool.close(_close if self._served else None)


async def _answer(model: Model, requests: Sequence[Request]) -> list[Reply]:
    return await asyncio.gather(*map(model.ask, requests))


async def _close(model: Model) -> None:
    await model.close()
