"""Turns single requests from many tasks into batches of similar length."""

import asyncio
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence, Sized
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from tracejury.core.errors import MachineryError
from tracejury.models.interface import Reply, Request
from tracejury.models.tasks import cancel

if TYPE_CHECKING:
    import torch


T = TypeVar("T")

Answerer = Callable[[Sequence[Request]], Iterator[list[tuple[int, Reply]]]]
"""Takes requests, and yields (index, reply) pairs a batch at a time."""


def by_length(items: Sequence[T], length: Callable[[T], int], tokens: int) -> Iterator[list[T]]:
    """Batches of at most `tokens` tokens once padded, of which at most a tenth or so is padding."""
    batch: list[T] = []
    used = 0
    for item in sorted(items, key=length):
        padded = (len(batch) + 1) * length(item)
        if batch and (padded > tokens or padded > 1.1 * (used + length(item)) + 32):
            yield batch
            batch, used = [], 0
        batch.append(item)
        used += length(item)
    if batch:
        yield batch


def padded(
    rows: Sequence[Sequence[int]], device: "torch.device", *, fill: int = 0, left: bool = False
) -> tuple["torch.Tensor", "torch.Tensor"]:
    """Token ids and their attention mask."""
    import torch

    width = max(map(len, rows))
    ids = torch.full((len(rows), width), fill)
    mask = torch.zeros_like(ids)
    for number, row in enumerate(rows):
        place = slice(width - len(row), width) if left else slice(len(row))
        ids[number, place] = torch.tensor(row)
        mask[number, place] = 1
    return ids.to(device), mask.to(device)


class Batcher:
    """Waits until every task has asked what it can, then answers them all."""

    def __init__(self, answer: Answerer) -> None:
        self._answer = answer
        self._pending: list[tuple[Request, asyncio.Future[Reply]]] = []
        self._draining: asyncio.Task[None] | None = None

    async def ask(self, request: Request) -> Reply:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._pending.append((request, future))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        while self._pending:
            await until_all_have_asked(self._pending)
            taken = [pair for pair in self._pending if not pair[1].cancelled()]
            self._pending = []
            try:
                for replies in self._answer([request for request, _ in taken]):
                    for index, reply in replies:
                        if not taken[index][1].done():
                            taken[index][1].set_result(reply)
                    await _let_others_run()  # they store these replies before the next batch
                    if all(future.done() for _, future in taken):
                        break
            except Exception as error:
                for _, future in taken:
                    if not future.done():
                        future.set_exception(explained(error))


class OpenBatcher:
    """For work of many steps, which requests can join and leave between any two.

    `answer` gets the open requests by number, which are brought up to date whenever it yields.
    """

    def __init__(
        self, answer: Callable[[Mapping[int, Request]], Generator[list[tuple[int, Reply]]]]
    ) -> None:
        self._answer = answer
        self._requests: dict[int, Request] = {}
        self._futures: dict[int, asyncio.Future[Reply]] = {}
        self._asked = 0
        self._draining: asyncio.Task[None] | None = None

    async def ask(self, request: Request) -> Reply:
        future: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self._asked += 1
        self._requests[self._asked], self._futures[self._asked] = request, future
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await future

    async def _drain(self) -> None:
        try:
            await self._catch_up()
            if not self._requests:
                return
            with closing(self._answer(self._requests)) as steps:
                for replies in steps:
                    for number, reply in replies:
                        if not self._futures[number].done():  # Ctrl-C cancels at any moment
                            self._futures[number].set_result(reply)
                    await self._catch_up()
        except Exception as error:
            for future in self._futures.values():
                if not future.done():
                    future.set_exception(explained(error))

    async def _catch_up(self) -> None:
        """Lets the other tasks store their replies, ask again, or give up."""
        await until_all_have_asked(self._requests)
        for number in [number for number, future in self._futures.items() if future.done()]:
            del self._requests[number], self._futures[number]

    async def close(self) -> None:
        """Returns once `answer` has let go of all that it held."""
        if self._draining:
            await cancel([self._draining])
        for future in self._futures.values():
            future.cancel()
        self._requests, self._futures = {}, {}


async def until_all_have_asked(waiting: Sized) -> None:
    """Returns once the other tasks add no more requests to those that are waiting."""
    seen = -1
    while seen < len(waiting):
        seen = len(waiting)
        await _let_others_run()


async def _let_others_run() -> None:
    for _ in range(12):  # a reply takes a few turns of the loop to climb through nested tasks
        await asyncio.sleep(0)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has a class for it."""
    said = isinstance(error, RuntimeError) and any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
    return said or type(error).__name__ == "OutOfMemoryError"


def explained(error: Exception) -> Exception:
    if is_out_of_memory(error):
        return MachineryError("the device ran out of memory; lower batch_tokens in tracejury.toml")
    return error
