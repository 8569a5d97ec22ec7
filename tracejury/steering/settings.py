"""What to steer with, and the conditions and changes that follow from it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import torch

from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.probing.layers import Layers, layers_in
from tracejury.probing.probe import Probe
from tracejury.steering import defaults
from tracejury.steering.changes import Addition, AtLayers, Change, Projection, WeightEdit
from tracejury.steering.results import Condition, Where

BASELINE = Condition(name="none")


@dataclass(frozen=True, kw_only=True)
class Steering:
    """Several layers, row counts or alphas of one sign make a sweep."""

    method: defaults.Method | Literal["both"] = "edit"
    """`both` is for the conditions of a scan that tried the edit and addition."""
    alphas: Sequence[float] = defaults.ALPHAS
    layers: Sequence[Layers] = ()
    """Whose probe gives the direction; by default the probe's best."""
    rows: Sequence[int] = (defaults.ROWS,)
    raw: bool = False
    """Leave the direction at the length that training gave it, as the paper does, and not at 1."""
    relative: bool = False
    """Scale an addition to the length of the residual stream, shared among its layers."""
    controls: int = defaults.CONTROLS
    """Random directions of the same length."""
    system_prompts: Sequence[str] = ()
    """Each is a baseline: the unsteered model, told this."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.relative and (self.raw or self.method not in ("add", "both")):
            raise InputError(
                f"{flag('--relative')} goes with {flag('--method')} add, and not with "
                f"{flag('--raw')}"
            )
        if self.raw and self.method == "project":
            raise InputError(
                f"a projection takes no length from its direction, so no {flag('--raw')}"
            )

    def candidates(self, probe: Probe) -> list[Condition]:
        if not self.alphas or not all(map(math.isfinite, self.alphas)):
            raise InputError(f"{flag('--alpha')} needs at least one finite number")
        rows = self.rows if self.method == "edit" else [None]
        depth = len(probe.layers) - 1
        stretches = [layers_in(each, depth) for each in self.layers or [probe.manifest.layer]]
        if self.method == "edit" and any(len(each) > 1 for each in stretches):
            raise InputError(
                f"the edit takes its direction from one layer; for several at once, use "
                f"{flag('--method')} add"
            )
        places = [
            Where(layers[0], layers[-1] if len(layers) > 1 else None, count)
            for layers, count in product(stretches, rows)
        ]
        settings = dict.fromkeys(product(places, sorted(map(float, self.alphas))))
        return [self.condition(alpha, where) for where, alpha in settings]

    def condition(self, alpha: float, where: Where, control: int = 0) -> Condition:
        kind = f"random-{control}" if control else self.method_at(where)
        name = f"{kind} alpha={alpha:+.10g} layer={where.layer}"
        name += f"-{where.last_layer}" if where.last_layer else ""
        name += f" rows={where.rows}" if where.rows else ""
        return Condition(name=name, alpha=alpha, **where._asdict(), control=control)

    def method_at(self, where: Where) -> defaults.Method:
        if self.method == "both":
            return "edit" if where.rows else "add"
        return self.method

    def controls_for(self, steered: Condition) -> list[Condition]:
        if not (steered.alpha and steered.where):
            return []
        return [self.condition(steered.alpha, steered.where, n + 1) for n in range(self.controls)]

    def prompted(self) -> list[Condition]:
        numbered = enumerate(self.system_prompts, 1)
        return [Condition(name=f"system-prompt-{n}", system=text) for n, text in numbered]

    def change(self, condition: Condition, probe: Probe) -> Change | None:
        alpha, where = condition.alpha, condition.where
        if alpha is None or where is None:
            return None
        vectors = {n: self._vector(probe, n, where, condition.control) for n in where.layers}
        if where.rows:
            return WeightEdit(vectors[where.layer], alpha, where.rows)
        kind = Projection if self.method == "project" else Addition
        parts = tuple(kind(vector, alpha, layer) for layer, vector in vectors.items())
        return AtLayers(parts) if where.last_layer else parts[0]

    def _vector(self, probe: Probe, layer: int, where: Where, control: int) -> torch.Tensor:
        """A random direction is the same at every layer, so that its steps add up too."""
        direction = probe.at(layer).direction
        wanted = float(np.linalg.norm(direction))
        if not wanted:
            raise InputError(f"the probe has no direction at layer {layer}")
        if control:
            rng = np.random.default_rng([self.seed, control])
            direction = rng.standard_normal(len(direction), dtype=np.float32)
        if self.relative and not where.rows:
            wanted = self._length(probe, layer) / len(where.layers)
        elif not self.raw:
            wanted = 1.0
        scale = wanted / float(np.linalg.norm(direction))
        return torch.tensor(direction * scale, dtype=torch.float32)

    def _length(self, probe: Probe, layer: int) -> float:
        length = probe.manifest.layers[layer].length
        if length is None:
            raise InputError(
                f"{probe.manifest.name} is too old to know the length of the residual stream, "
                f"which {flag('--relative')} needs; run {command('probe train')} again"
            )
        return length

    def notes(self) -> Iterator[str]:
        if self.relative:
            yield "An addition's alpha is a share of the residual stream's length."
