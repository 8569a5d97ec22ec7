"""The cache of mean activations, by model, tokens and range."""

import hashlib
import json
import time
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save

from tracejury.core.chunks import chunks
from tracejury.core.files import write_bytes
from tracejury.core.progress import progress
from tracejury.core.records import digest
from tracejury.models.cluster.layout import Cluster
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.linear import States
from tracejury.probing.pooling import Range, TokenRanges, pool_all

_SEQUENCES_SORTED_AT_ONCE = 256
_SHARD_BYTES = 64 * 2**20
_SHARD_SECONDS = 60


def key_of(ids: Sequence[int], tokens: Range) -> str:
    """What a mean depends on: the tokens up to its end, and where it starts."""
    return hashlib.sha256(array("q", [tokens[0], *ids[: tokens[1]]])).hexdigest()[:32]


class ActivationCache:
    """Safetensors shards of one model's means, each named by the hash of its bytes.

    A shard is written whole, so a killed run resumes.
    """

    def __init__(
        self, artifacts: Path, checkpoint: Checkpoint, cluster: Cluster | None = None
    ) -> None:
        self._checkpoint, self._cluster = checkpoint, cluster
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

    def fill(self, readings: Iterable[TokenRanges], total: int) -> None:
        """Computes the means that are not here yet."""
        keys: list[str] = []
        held: list[States] = []
        saved = time.monotonic()

        def keep(batch: list[TokenRanges], means: States) -> None:
            nonlocal keys, held, saved
            keys += [key_of(r.ids, tokens) for r in batch for tokens in r.ranges]
            held.append(means)
            self.computed += len(batch)
            advance(len(batch))
            full = sum(each.nbytes for each in held) > _SHARD_BYTES
            if full or time.monotonic() - saved > _SHARD_SECONDS:
                shard, keys, held, saved = (keys, held), [], [], time.monotonic()
                self._save(*shard)

        try:
            with progress("reading activations", total) as advance:
                missing = self._missing(readings, advance)
                pool_all(self._checkpoint, missing, keep, self._cluster)
        finally:
            if held:
                self._save(keys, held)

    def _missing(
        self, readings: Iterable[TokenRanges], advance: Callable[[int], None]
    ) -> Iterator[list[TokenRanges]]:
        for chunk in chunks(readings, _SEQUENCES_SORTED_AT_ONCE):
            missing = [
                TokenRanges(ids, wanted)
                for ids, ranges in chunk
                if (
                    wanted := [
                        r for r in dict.fromkeys(ranges) if key_of(ids, r) not in self._places
                    ]
                )
            ]
            advance(len(chunk) - len(missing))
            yield missing

    def _save(self, keys: list[str], held: list[States]) -> None:
        means = np.concatenate(held, 1)
        packed = save({"means": means}, metadata={"keys": json.dumps(keys)})
        shard = self._folder / f"{hashlib.sha256(packed).hexdigest()[:32]}.safetensors"
        write_bytes(shard, packed)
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
