"""Text from a local model, a token at a time. A reply is given out in the step that ends it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, closing

from tracejury.core.progress import tokens_written
from tracejury.models.interface import Reply, Request
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.fixed_batch import FixedBatch
from tracejury.models.local.memory import Memory
from tracejury.models.local.rolling_batch import RollingBatch, can_roll
from tracejury.models.local.rows import BatchRow, Sampler
from tracejury.models.request_batches import is_out_of_memory


def write(
    checkpoint: Checkpoint,
    requests: Mapping[int, Request],
    changed: Callable[[str | None], AbstractContextManager[None]],
) -> Iterator[list[tuple[int, Reply]]]:
    """Yields after every forward pass, and then finds in `requests` those that are still open.

    `changed` puts an intervention in place. Only requests that name the same one share a batch or
    a prefix.
    """
    memory = Memory(checkpoint, rolls=can_roll(checkpoint.network))
    while requests:
        oldest = next(iter(requests.values()))
        with changed(oldest.intervention):
            yield from _write_alike(checkpoint, requests, oldest, memory)


def _write_alike(
    checkpoint: Checkpoint, requests: Mapping[int, Request], like: Request, memory: Memory
) -> Iterator[list[tuple[int, Reply]]]:
    sampler, rolls = Sampler(checkpoint, greedy=like.greedy), memory.rolls
    rows: dict[int, BatchRow] = {}
    while True:
        batch = RollingBatch(checkpoint, memory.pass_tokens) if rolls else FixedBatch(checkpoint)
        with closing(batch):
            while True:
                rows = _open_rows(checkpoint, requests, like, rows)
                if not rows:
                    return
                if ended := [(number, row.reply()) for number, row in rows.items() if row.ended]:
                    yield ended
                    continue
                fitting = memory.fitting(list(rows.values()))
                try:
                    _step(batch, fitting, sampler)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    break
                yield [(number, row.reply()) for number, row in rows.items() if row.ended]
        memory.halve(fitting)  # out here, where neither the error nor the batch holds any memory


def _open_rows(
    checkpoint: Checkpoint,
    requests: Mapping[int, Request],
    like: Request,
    known: dict[int, BatchRow],
) -> dict[int, BatchRow]:
    """New rows come last, and sorted, so that each follows the one that it shares most with."""
    new = [
        (number, BatchRow(checkpoint, request))
        for number, request in requests.items()
        if number not in known
        and (request.intervention, request.greedy) == (like.intervention, like.greedy)
    ]
    still_open = {number: row for number, row in known.items() if number in requests}
    return still_open | dict(sorted(new, key=lambda pair: pair[1].tokens))


def _step(batch: RollingBatch | FixedBatch, rows: list[BatchRow], sampler: Sampler) -> None:
    scored = batch.step(rows)
    if scored:
        for row, token in zip(scored[0], sampler.next_tokens(*scored), strict=True):
            row.add(token)
    tokens_written(len(scored[0]) if scored else 0)
