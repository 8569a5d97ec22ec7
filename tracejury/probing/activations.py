"""Mean activations over ranges of tokens, at every layer, from one forward pass a sequence."""

import hashlib
import json
import time
import uuid
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save_file

from tracejury.core.errors import MachineryError
from tracejury.core.files import replacing
from tracejury.core.progress import progress
from tracejury.core.records import digest
from tracejury.models.batching import by_length, padded
from tracejury.models.checkpoint import Checkpoint
from tracejury.probing.layers import decoder_of, visiting

Range = tuple[int, int]
States = NDArray[np.float32]

_SEQUENCES_SORTED_AT_ONCE = 256
_SHARD_BYTES = 64 * 2**20
_SHARD_SECONDS = 60


class Reading(NamedTuple):
    """A sequence of tokens, and the ranges of it to average over."""

    ids: Sequence[int]
    ranges: Sequence[Range]

    @property
    def needed(self) -> int:
        return max(end for _, end in self.ranges)


@torch.inference_mode()
def pooled(network: Any, batch: Sequence[Reading]) -> States:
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


def key_of(ids: Sequence[int], tokens: Range) -> str:
    """What a mean depends on: the tokens up to its end, and where it starts."""
    return hashlib.sha256(array("q", [tokens[0], *ids[: tokens[1]]])).hexdigest()[:32]


class ActivationCache:
    """Safetensors shards of one model's means. Each is written whole, so a killed run resumes."""

    def __init__(self, artifacts: Path, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._folder = artifacts / "activations" / digest(checkpoint.weights)[:16]
        self._places: dict[str, tuple[Path, int]] = {}
        self.layers = 0
        self.computed = 0
        for shard in sorted(self._folder.glob("*.safetensors")):
            with safe_open(shard, "np") as file:
                self.layers = file.get_slice("means").get_shape()[0]
                self._index(shard, json.loads(file.metadata()["keys"]))

    def _index(self, shard: Path, keys: list[str]) -> None:
        self._places.update((key, (shard, row)) for row, key in enumerate(keys))

    def fill(self, readings: Iterable[Reading], total: int) -> None:
        """Computes the means that are not here yet."""
        keys: list[str] = []
        held: list[States] = []
        saved = time.monotonic()
        with progress("reading activations", total) as advance:
            for batch in self._batches(iter(readings), advance):
                keys += [key_of(r.ids, tokens) for r in batch for tokens in r.ranges]
                held.append(pooled(self._checkpoint.network, batch))
                self.computed += len(batch)
                advance(len(batch))
                full = sum(means.nbytes for means in held) > _SHARD_BYTES
                if full or time.monotonic() - saved > _SHARD_SECONDS:
                    self._save(keys, held)
                    keys, held, saved = [], [], time.monotonic()
        if held:
            self._save(keys, held)

    def _batches(
        self, readings: Iterator[Reading], advance: Callable[[int], None]
    ) -> Iterator[list[Reading]]:
        while chunk := list(islice(readings, _SEQUENCES_SORTED_AT_ONCE)):
            missing = [
                Reading(ids, wanted)
                for ids, ranges in chunk
                if (
                    wanted := [
                        r for r in dict.fromkeys(ranges) if key_of(ids, r) not in self._places
                    ]
                )
            ]
            advance(len(chunk) - len(missing))
            if missing:
                yield from by_length(missing, lambda r: r.needed, self._checkpoint.batch_tokens)

    def _save(self, keys: list[str], held: list[States]) -> None:
        shard, means = self._folder / f"{uuid.uuid4().hex}.safetensors", np.concatenate(held, 1)
        with replacing(shard) as partial:
            save_file({"means": means}, partial, metadata={"keys": json.dumps(keys)})
        self.layers = len(means)
        self._index(shard, keys)

    def layer(self, keys: Sequence[str], layer: int) -> States:
        """(key, width). One layer at a time, so that all the layers need not fit in memory."""
        rows: dict[Path, list[tuple[int, int]]] = {}
        for number, key in enumerate(keys):
            shard, row = self._places[key]
            rows.setdefault(shard, []).append((number, row))
        result = np.empty((0, 0), dtype=np.float32)
        for shard, pairs in rows.items():
            with safe_open(shard, "np") as file:
                means = file.get_slice("means")[layer : layer + 1][0]
            if not result.size:
                result = np.empty((len(keys), means.shape[1]), dtype=np.float32)
            numbers, places = np.array(pairs).T
            result[numbers] = means[places]
        return result
