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
from tracejury.probing.probe import Probe
from tracejury.steering import defaults
from tracejury.steering.changes import Addition, Change, WeightEdit
from tracejury.steering.results import Condition

BASELINE = Condition(name="none")


@dataclass(frozen=True, kw_only=True)
class Steering:
    """Several layers, row counts or alphas of one sign make a sweep."""

    method: Literal["edit", "add"] = "edit"
    alphas: Sequence[float] = defaults.ALPHAS
    layers: Sequence[int] = ()
    """Whose probe gives the direction; by default the probe's best."""
    rows: Sequence[int] = (defaults.ROWS,)
    raw: bool = False
    """Leave the direction at the length that training gave it, as the paper does, and not at 1."""
    relative: bool = False
    """Scale the direction to the length of the residual stream at its layer, and not to 1."""
    controls: int = defaults.CONTROLS
    """Random directions of the same length."""
    system_prompts: Sequence[str] = ()
    """Each is a baseline: the unsteered model, told this."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.relative and (self.raw or self.method != "add"):
            raise InputError(
                f"{flag('--relative')} goes with {flag('--method')} add, and not with "
                f"{flag('--raw')}"
            )

    def candidates(self, probe: Probe) -> list[Condition]:
        if not self.alphas or not all(map(math.isfinite, self.alphas)):
            raise InputError(f"{flag('--alpha')} needs at least one finite number")
        rows = self.rows if self.method == "edit" else [None]
        settings = product(
            self.layers or [probe.manifest.layer], rows, sorted(map(float, self.alphas))
        )
        return [
            self.condition(alpha, layer, count) for layer, count, alpha in dict.fromkeys(settings)
        ]

    def condition(
        self, alpha: float | None, layer: int | None, rows: int | None, control: int = 0
    ) -> Condition:
        kind = f"random-{control}" if control else self.method
        name = f"{kind} alpha={alpha:+.10g} layer={layer}" + (f" rows={rows}" if rows else "")
        return Condition(name=name, alpha=alpha, layer=layer, rows=rows, control=control)

    def controls_for(self, steered: Condition) -> list[Condition]:
        numbers = range(1, self.controls + 1) if steered.alpha else ()
        return [self.condition(steered.alpha, steered.layer, steered.rows, n) for n in numbers]

    def prompted(self) -> list[Condition]:
        numbered = enumerate(self.system_prompts, 1)
        return [Condition(name=f"system-prompt-{n}", system=text) for n, text in numbered]

    def change(self, condition: Condition, probe: Probe) -> Change | None:
        if condition.alpha is None or condition.layer is None:
            return None
        direction = probe.at(condition.layer).direction
        length = float(np.linalg.norm(direction))
        if not length:
            raise InputError(f"the probe has no direction at layer {condition.layer}")
        if condition.control:
            direction = np.random.default_rng([self.seed, condition.control]).standard_normal(
                len(direction), dtype=np.float32
            )
        wanted = length if self.raw else self._unit(probe, condition.layer)
        scale = wanted / float(np.linalg.norm(direction))
        vector = torch.tensor(direction * scale, dtype=torch.float32)
        if condition.rows is None:
            return Addition(vector, condition.alpha, condition.layer)
        return WeightEdit(vector, condition.alpha, condition.rows)

    def _unit(self, probe: Probe, layer: int) -> float:
        length = probe.manifest.layers[layer].length if self.relative else 1.0
        if length is None:
            raise InputError(
                f"{probe.manifest.name} is too old to know the length of the residual stream, "
                f"which {flag('--relative')} needs; run {command('probe train')} again"
            )
        return length

    def notes(self) -> Iterator[str]:
        if self.relative:
            yield "Alphas are relative: each is a share of the residual stream's length."
