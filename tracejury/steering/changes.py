"""The ways to push a model along a direction. All are undone exactly."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import torch

from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import digest
from tracejury.probing.pooling import decoder_of, visiting


def gates_of(network: Any) -> dict[str, torch.Tensor]:
    """Each block's gate matrix W1, by module name. They are views: writing edits the model."""
    if getattr(network.config, "quantization_config", None):
        raise InputError("the weight edit needs plain weights, and this model is quantised")
    names, gates = {module: name for name, module in network.named_modules()}, {}
    for block in decoder_of(network).layers:
        feedforward = getattr(block, "mlp", None)
        fused = getattr(feedforward, "gate_up_proj", None)
        gate = getattr(feedforward, "gate_proj", fused)
        experts = any("expert" in name for name, _ in block.named_modules())
        if experts or type(gate) is not torch.nn.Linear:
            cause = "it is a mixture of experts" if experts else "its gates are not plain matrices"
            raise InputError(f"the weight edit cannot be made on {type(network).__name__}: {cause}")
        if gate.weight.is_meta:
            raise InputError(
                "the weight edit needs the whole model in memory, and part is offloaded"
            )
        # A fused matrix has the gate's rows first, and then the up projection's.
        gates[names[gate]] = gate.weight.data[: gate.out_features // (2 if gate is fused else 1)]
    return gates


def top_rows(
    gates: dict[str, torch.Tensor], direction: torch.Tensor, count: int
) -> dict[str, list[int]]:
    """The `count` rows w, across all layers, with the highest cos(w, direction)."""
    cosines = []
    for gate in gates.values():
        rows = gate.float()
        cosines.append((rows @ direction.to(rows.device) / rows.norm(dim=1).clamp(min=1e-12)).cpu())
    every = torch.cat(cosines)
    if not 0 < count <= len(every):
        raise InputError(
            f"{flag('--rows')} must be from 1 to {len(every):,}, the model's gate rows"
        )
    chosen = torch.zeros(len(every), dtype=torch.bool)
    chosen[every.argsort(descending=True, stable=True)[:count]] = True
    parts = zip(gates, torch.split(chosen, [len(each) for each in cosines]), strict=True)
    return {name: part.nonzero()[:, 0].tolist() for name, part in parts if part.any()}


_CHOSEN: WeakKeyDictionary[Any, dict[tuple[bytes, int], dict[str, list[int]]]] = WeakKeyDictionary()
"""By network, direction and count. Choosing rows reads every gate, and all alphas choose alike."""


@dataclass(frozen=True, eq=False)
class WeightEdit:
    """w <- w + alpha * direction, for the `rows` gate rows most aligned with the direction."""

    direction: torch.Tensor
    alpha: float
    rows: int

    @property
    def key(self) -> str:
        return f"edit-{digest(self.direction.tolist(), self.alpha, self.rows)[:16]}"

    def targets(self, network: Any) -> list[tuple[torch.Tensor, list[int]]]:
        """Each gate that is edited, with its rows."""
        gates, known = gates_of(network), _CHOSEN.setdefault(network, {})
        choice = self.direction.numpy().tobytes(), self.rows
        if choice not in known:
            known[choice] = top_rows(gates, self.direction, self.rows)
        return [(gates[name], rows) for name, rows in known[choice].items()]

    @contextmanager
    def applied(self, network: Any) -> Iterator[None]:
        # The rows are put back from a copy, since subtracting would leave rounding behind.
        saved = [(gate, rows, gate[rows]) for gate, rows in self.targets(network)]
        try:
            for gate, rows, original in saved:
                step = self.alpha * self.direction.to(gate.device)
                gate[rows] = (original.float() + step).to(gate.dtype)
            yield
        finally:
            for gate, rows, original in saved:
                gate[rows] = original


@dataclass(frozen=True, eq=False)
class Addition:
    """h <- h + alpha * direction, at one layer and every token."""

    direction: torch.Tensor
    alpha: float
    layer: int

    @property
    def key(self) -> str:
        return f"add-{digest(self.direction.tolist(), self.alpha, self.layer)[:16]}"

    @contextmanager
    def applied(self, network: Any) -> Iterator[None]:
        def add(layer: int, states: torch.Tensor) -> torch.Tensor | None:
            return (
                states + (self.alpha * self.direction).to(states) if layer == self.layer else None
            )

        with visiting(network, add):
            yield


@dataclass(frozen=True, eq=False)
class Projection:
    """h <- h + alpha * (h . d) d, for a direction d of length 1. At alpha -1 none of it is left."""

    direction: torch.Tensor
    alpha: float
    layer: int

    @property
    def key(self) -> str:
        return f"project-{digest(self.direction.tolist(), self.alpha, self.layer)[:16]}"

    @contextmanager
    def applied(self, network: Any) -> Iterator[None]:
        def project(layer: int, states: torch.Tensor) -> torch.Tensor | None:
            if layer != self.layer:
                return None
            exact, direction = states.float(), self.direction.to(states.device)
            return (exact + self.alpha * (exact @ direction)[..., None] * direction).to(states)

        with visiting(network, project):
            yield


@dataclass(frozen=True, eq=False)
class AtLayers:
    """One change at each of several layers, all at once."""

    parts: tuple[Addition | Projection, ...]

    @property
    def alpha(self) -> float:
        return self.parts[0].alpha

    @property
    def key(self) -> str:
        return f"layers-{digest([part.key for part in self.parts])[:16]}"

    @contextmanager
    def applied(self, network: Any) -> Iterator[None]:
        with ExitStack() as stack:
            for part in self.parts:
                stack.enter_context(part.applied(network))
            yield


Change = WeightEdit | Addition | Projection | AtLayers
