"""A batch that rows join and leave at any step, for models whose only state is attention's cache.

Rows are padded on the left and have no gaps, so a sliding window sees what it would see alone.
A row's cache holds all its tokens but the last, which is the input of the next step.

The continuous batching of transformers 5.27 will not do. It draws all rows from one random stream,
which a logits processor could replace; but it also drops a checkpoint's repetition penalty, which
would change rollouts, and refuses linear attention.
"""

import inspect
from collections.abc import Sequence
from itertools import takewhile
from operator import eq
from typing import Any

import torch
import transformers
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from tracejury.models.local.checkpoint import Checkpoint, cache_name
from tracejury.models.local.rows import BatchRow, has_rare_settings

_States = list[tuple[torch.Tensor, torch.Tensor]]
"""The keys and values of each layer, as (row, head, token, width)."""

_SPARE_TOKENS = 128


def can_roll(network: Any) -> bool:
    """Whether a row gets the scores here that it would get from `generate`."""
    layout = network.config.get_text_config()
    rope = str(getattr(layout, "rope_parameters", None))
    return (
        not network.config.is_encoder_decoder
        and network.is_backend_compatible()
        and "position_ids" in inspect.signature(network.forward).parameters
        and not has_rare_settings(network)
        and not ("dynamic" in rope or "longrope" in rope)  # these change with the longest row
        and {*(getattr(layout, "layer_types", None) or ())}
        <= {"full_attention", "sliding_attention"}
        and {type(layer) for layer in transformers.DynamicCache(config=network.config).layers}
        <= {DynamicLayer, DynamicSlidingWindowLayer}
    )


class _GrowingLayer(DynamicLayer):  # type: ignore[misc]
    """Writes into spare room, where its parent would copy the whole cache at every token."""

    _room: tuple[torch.Tensor, ...] = ()

    def update(
        self, keys: torch.Tensor, values: torch.Tensor, *_: object, **__: object
    ) -> tuple[torch.Tensor, torch.Tensor]:
        used = self.get_seq_length()
        if not self._room or used == self._room[0].shape[2]:
            spare = (0, 0, 0, _SPARE_TOKENS)
            self._room = tuple(torch.nn.functional.pad(x, spare) for x in (self.keys, self.values))
        for room, new in zip(self._room, (keys, values), strict=True):
            room[:, :, used : used + 1] = new
        self.keys: torch.Tensor = self._room[0][:, :, : used + 1]
        self.values: torch.Tensor = self._room[1][:, :, : used + 1]
        return self.keys, self.values


class RollingBatch:
    def __init__(self, checkpoint: Checkpoint, pass_tokens: int) -> None:
        self._network, self._pass_tokens = checkpoint.network, pass_tokens
        self._cache_name = cache_name(self._network)
        self._rows: list[BatchRow] = []
        self._cache: Any = None
        self._joining: dict[BatchRow, _States] = {}
        self._read: list[int] = []
        self._read_states: _States = []
        """Of the prompt that was read last. The next one takes over what they have in common."""

    @torch.inference_mode()
    def step(self, rows: list[BatchRow]) -> tuple[list[BatchRow], torch.Tensor] | None:
        """One forward pass: over a part of a new row's prompt, or else for every row's scores."""
        present = {*self._rows, *self._joining}
        if any(self._read_more(row) for row in rows if row not in present):
            return None
        if rows != self._rows:
            self._regroup(rows)
        device = self._network.device
        lengths = torch.tensor([[len(row.tokens)] for row in rows], device=device)
        width = max(len(row.tokens) for row in rows)
        logits = self._network(
            input_ids=torch.tensor([row.tokens[-1:] for row in rows], device=device),
            attention_mask=(torch.arange(width, device=device) >= width - lengths).long(),
            position_ids=lengths - 1,
            use_cache=True,
            **{self._cache_name: self._cache},
        ).logits
        return rows, self._penalised(logits[:, -1].float())

    def _read_more(self, row: BatchRow) -> bool:
        """Says whether that took a forward pass."""
        wanted = row.tokens[:-1]
        known = sum(takewhile(bool, map(eq, self._read, wanted)))
        states = [(k[:, :, :known], v[:, :, :known]) for k, v in self._read_states] if known else []
        if unread := wanted[known : known + self._pass_tokens]:
            cache = transformers.DynamicCache(states)  # it keeps what a window has passed, too
            ids = torch.tensor([unread], device=self._network.device)
            self._network.base_model(input_ids=ids, use_cache=True, **{self._cache_name: cache})
            self._read = wanted[: known + len(unread)]
            self._read_states = states = [(layer.keys, layer.values) for layer in cache.layers]
        if known + len(unread) == len(wanted):
            self._joining[row] = states
        return bool(unread)

    def _regroup(self, rows: list[BatchRow]) -> None:
        """A layer at a time, so that there are never two whole caches."""
        cache = transformers.DynamicCache(config=self._network.config)
        width = max(len(row.tokens) for row in rows) - 1
        places = {row: place for place, row in enumerate(self._rows)}
        for number, layer in enumerate(cache.layers if width else ()):
            parts: list[tuple[torch.Tensor, torch.Tensor] | None] = []
            for row in rows:
                if row in places:
                    old, place = self._cache.layers[number], places[row]
                    parts.append((old.keys[place], old.values[place]))
                elif states := self._joining[row]:
                    parts.append((states[number][0][0], states[number][1][0]))
                else:
                    parts.append(None)
            if layer.is_sliding:
                kept, layer.cumulative_length = min(width, layer.sliding_window - 1), width
            else:
                kept, layer = width, _GrowingLayer()
                cache.layers[number] = layer
            keys, values = (_aligned([p and p[n] for p in parts], kept) for n in (0, 1))
            layer.lazy_initialization(keys, values)
            layer.keys, layer.values = keys, values
            if self._cache is not None:
                self._cache.layers[number] = None
        self._rows, self._cache, self._joining = rows, cache, {}

    def _penalised(self, scores: torch.Tensor) -> torch.Tensor:
        penalty = self._network.generation_config.repetition_penalty
        if penalty in (None, 1):
            return scores
        penalise = transformers.RepetitionPenaltyLogitsProcessor(float(penalty))
        seen = (torch.tensor([row.tokens], device=scores.device) for row in self._rows)
        return torch.cat([penalise(ids, own[None]) for ids, own in zip(seen, scores, strict=True)])

    def close(self) -> None:
        """Frees the cache. Rows keep their tokens, and can go on in another batch."""
        self._rows, self._cache, self._joining = [], None, {}
        self._read, self._read_states = [], []


def _aligned(parts: Sequence[torch.Tensor | None], width: int) -> torch.Tensor:
    """The last `width` tokens of each (head, token, width), after zeros where it has fewer."""
    some = next(part for part in parts if part is not None)
    joined = some.new_zeros(len(parts), some.shape[0], width, some.shape[2])
    for into, part in zip(joined, parts, strict=True):
        if part is not None:
            count = min(width, part.shape[1])
            into[:, width - count :] = part[:, part.shape[1] - count :]
    return joined
