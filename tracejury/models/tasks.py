"""Runs coroutines together, and from code that is not async."""

import asyncio
import gc
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

T = TypeVar("T")
_OBJECTS_BETWEEN_COLLECTIONS = 30_000


@contextmanager
def fewer_collections() -> Iterator[None]:
    """Requests in flight outlive young collections, and so set off full ones: a seventh of the CPU
    time of judging through an API. Whoever raised the threshold restores it."""
    before = gc.get_threshold()
    if not 0 < before[0] < _OBJECTS_BETWEEN_COLLECTIONS:
        yield
        return
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*before)


async def side_by_side(work: Callable[[], Coroutine[Any, Any, None]], copies: int) -> None:
    """The first error stops every copy."""
    tasks = [asyncio.create_task(work()) for _ in range(copies)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(tasks)


async def cancel(tasks: Iterable[asyncio.Task[None]]) -> None:
    """Returns once they have ended."""
    await asyncio.gather(*[task for task in list(tasks) if task.cancel()], return_exceptions=True)


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, also in a notebook, where a loop is running already."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _run_in_thread(coroutine)
    return asyncio.run(coroutine)


def _run_in_thread(coroutine: Coroutine[Any, Any, T]) -> T:
    started: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        started.set_result(task := asyncio.create_task(coroutine))
        return await task

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(asyncio.run, main()).result()
        except KeyboardInterrupt:
            with suppress(RuntimeError):  # the loop has ended already
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            raise
