"""How many replies are written at once: as many as have room to reach their caps."""

import gc
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import psutil
import torch
import transformers

from tracejury.core.errors import MachineryError
from tracejury.core.progress import log
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.rows import BatchRow

_MOST_ROWS = 64
_FEWEST_PASS_TOKENS = 64


def free_bytes(network: Any) -> int:
    """A model on several GPUs has its cache on all of them, and the fullest runs out first."""
    gpus = {each.device for each in network.parameters() if each.device.type == "cuda"}
    if not gpus:
        return psutil.virtual_memory().available
    cuda = torch.cuda
    return len(gpus) * min(
        cuda.mem_get_info(gpu)[0] + cuda.memory_reserved(gpu) - cuda.memory_allocated(gpu)
        for gpu in gpus
    )


class Memory:
    """The cache may take half of what is free. The rest is for the passes themselves."""

    def __init__(self, checkpoint: Checkpoint, *, rolls: bool) -> None:
        self.rolls = rolls
        self._checkpoint, network = checkpoint, checkpoint.network
        self._bytes = free_bytes(network) // 2
        self.pass_tokens = checkpoint.batch_tokens
        layout = network.config.get_text_config(decoder=True)
        sizes = layout.to_dict()
        heads = getattr(layout, "num_attention_heads", 1)
        width = (sizes.get("num_key_value_heads") or heads) * (
            sizes.get("head_dim") or layout.hidden_size // heads
        )
        self._bytes_per_token: int = 2 * width * network.dtype.itemsize
        """In one layer."""
        self._windows: list[int | None] = [
            getattr(layer, "sliding_window", None)
            for layer in transformers.DynamicCache(config=network.config).layers
            if hasattr(layer, "keys")  # linear attention keeps nothing for each token
        ]

    def cache_bytes(self, rows: Sequence[BatchRow]) -> int:
        """At the most, with every row padded to the longest."""
        length = max(row.start + row.cap for row in rows)
        prompt = max(row.start for row in rows)  # a window drops nothing while that is read
        tokens = sum(min(length, max(prompt, window or length)) for window in self._windows)
        return len(rows) * max(1, tokens) * self._bytes_per_token

    def fitting(self, rows: list[BatchRow]) -> list[BatchRow]:
        """As many of the first rows as fit, and at least one."""
        # A batch that does not roll reads all its prompts in one pass.
        limited = not self.rolls or self._checkpoint.config.batch_tokens

        def too_many(count: int) -> bool:
            prompts = count * max(row.start for row in rows[:count])
            if limited and prompts > 4 * self._checkpoint.batch_tokens:
                return True
            return self.cache_bytes(rows[:count]) > self._bytes

        counts = range(1, min(len(rows), _MOST_ROWS) + 1)
        return rows[: max(1, bisect_left(counts, True, key=too_many))]

    def halve(self, rows: Sequence[BatchRow]) -> None:
        """After these rows ran out of memory."""
        name = self._checkpoint.config.model
        if len(rows) == 1 and (self.pass_tokens <= _FEWEST_PASS_TOKENS or not self.rolls):
            raise MachineryError(
                f"{name} ran out of memory on a single reply of {len(rows[0].tokens):,} tokens, "
                "prompt included. Finished work is kept; free some memory and run this again, or "
                "lower max_tokens"
            )
        if len(rows) > 1:
            log.warning("%s ran out of memory on %d replies; trying half", name, len(rows))
        self._bytes = min(self._bytes, self.cache_bytes(rows) // 2)
        self.pass_tokens = max(min(self.pass_tokens, _FEWEST_PASS_TOKENS), self.pass_tokens // 2)
        gc.collect()
        torch.cuda.empty_cache()
