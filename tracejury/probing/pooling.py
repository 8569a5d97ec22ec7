"""Mean activations over ranges of tokens, at every layer, from one forward pass a sequence.

Layer 0 is the input of the first block: the embeddings. Layer n is the output of block n, counted
from 1. The last layer is read after the final norm.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch

from tracejury.core.errors import InputError, MachineryError
from tracejury.models.cluster.layout import Cluster
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.request_batches import by_length, explained, padded
from tracejury.models.tasks import run_to_end, side_by_side
from tracejury.probing.linear import States

Visit = Callable[[int, torch.Tensor], torch.Tensor | None]
"""Gets a layer's number and its (batch, token, width) states. It may return their replacement."""


def decoder_of(network: Any) -> Any:
    """The stack of blocks, without the output head or any vision tower."""
    decoder = network.get_decoder()
    if network.config.is_encoder_decoder or not all(
        hasattr(decoder, n) for n in ("layers", "norm")
    ):
        raise InputError(
            f"{type(network).__name__} cannot be probed or steered: that takes a decoder laid out "
            "like Llama, Qwen or Gemma"
        )
    return decoder


@contextmanager
def visiting(network: Any, visit: Visit) -> Iterator[None]:
    """Calls `visit` at every layer of every forward pass inside the block."""
    decoder = decoder_of(network)

    def before(_: object, given: tuple[Any, ...]) -> tuple[Any, ...] | None:
        states = visit(0, given[0])
        return None if states is None else (states, *given[1:])

    def after(layer: int) -> Callable[[object, object, Any], Any]:
        def hook(_: object, __: object, output: Any) -> Any:
            # Some blocks return the states, and others a tuple that begins with them.
            packed = isinstance(output, tuple)
            states = visit(layer, output[0] if packed else output)
            return (states, *output[1:]) if packed and states is not None else states

        return hook

    with ExitStack() as hooks:
        hooks.enter_context(decoder.layers[0].register_forward_pre_hook(before))
        for layer, module in enumerate([*decoder.layers[:-1], decoder.norm], 1):
            hooks.enter_context(module.register_forward_hook(after(layer)))
        yield


Range = tuple[int, int]


class TokenRanges(NamedTuple):
    """A sequence of tokens, and the ranges of it to average over."""

    ids: Sequence[int]
    ranges: Sequence[Range]

    @property
    def needed(self) -> int:
        return max(end for _, end in self.ranges)


@torch.inference_mode()
def pooled(network: Any, batch: Sequence[TokenRanges]) -> States:
    """(layer, range, width): the mean of h_t over each range, for the batch's ranges in order."""
    # Padding on the right changes nothing before it, so neither a mask nor positions are needed.
    ids, _ = padded([reading.ids[: reading.needed] for reading in batch], network.device)
    ranges = [(row, a, b) for row, reading in enumerate(batch) for a, b in reading.ranges]
    tokens = torch.cat([torch.arange(a, b) + row * ids.shape[1] for row, a, b in ranges])
    lengths = torch.tensor([b - a for _, a, b in ranges])
    owners = torch.repeat_interleave(lengths)
    means: list[torch.Tensor] = []

    def pool(_: int, states: torch.Tensor) -> None:
        chosen = states.flatten(0, 1)[tokens.to(states.device)].float()
        sums = chosen.new_zeros(len(ranges), chosen.shape[1])
        means.append(sums.index_add_(0, owners.to(states.device), chosen).cpu() / lengths[:, None])

    with visiting(network, pool):
        decoder_of(network)(input_ids=ids, use_cache=False)
    stacked = torch.stack(means)
    if not stacked.isfinite().all():
        raise MachineryError('the activations overflowed; set dtype = "bfloat16" or "float32"')
    return stacked.numpy()


def pool_all(
    checkpoint: Checkpoint,
    chunks: Iterable[Sequence[TokenRanges]],
    keep: Callable[[list[TokenRanges], States], None],
    cluster: Cluster | None = None,
) -> None:
    """Sorts each chunk into batches, and gives their means to `keep` as they are finished."""
    config, pool = checkpoint.config, None
    if cluster:
        from tracejury.models.cluster.pool import Pool

        layout = cluster.layout(config.model, config)
        pool = Pool(config.model, checkpoint, layout)
    tokens = checkpoint.batch_tokens_on(cpu=not layout.gpus) if pool else checkpoint.batch_tokens
    batches = (b for chunk in chunks for b in by_length(chunk, lambda r: r.needed, tokens))

    async def work() -> None:
        for batch in batches:
            keep(batch, await (pool.call(_means, batch) if pool else _means(checkpoint, batch)))
            await asyncio.sleep(0)  # where Ctrl-C takes effect

    async def everything() -> None:
        try:
            await side_by_side(work, layout.workers if pool else 1)
        finally:
            if pool:
                await pool.close()

    run_to_end(everything())


async def _means(checkpoint: Checkpoint, batch: Sequence[TokenRanges]) -> States:
    try:
        return pooled(checkpoint.network, batch)
    except torch.OutOfMemoryError as error:
        raise explained(error) from None
