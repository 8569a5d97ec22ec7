"""One limit on cost over several runs of models, each of which is given what is left."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.progress import log

if TYPE_CHECKING:
    from tracejury.models.interface import Model


class OverBudget(Exception):
    """The next request could pass the limit."""


@dataclass
class Bill:
    """What a command's model calls came to, and whether `max_cost` stopped them."""

    max_cost: float | None = None
    calls: int = 0
    cost: float | None = None
    failed: int = 0
    paused: bool = False

    def __post_init__(self) -> None:
        if self.max_cost is not None and not self.max_cost >= 0:
            raise InputError(f"{flag('--max-cost')} must be an amount in USD, not {self.max_cost}")
        self._failed_in: dict[Hashable, int] = {}

    @property
    def left(self) -> float | None:
        return None if self.max_cost is None else max(0.0, self.max_cost - (self.cost or 0))

    def check(self, model: "Model") -> None:
        """Refuses a model that could not be held to the limit."""
        if self.max_cost is None:
            return
        if model.backend.costs_money and model.config.price_input is None:
            raise InputError(
                f"{flag('--max-cost')} needs price_input and price_output under "
                f"[models.{model.name}] in tracejury.toml, in USD per million tokens"
            )
        if model.config.price_output and not model.config.max_tokens:
            log.warning("%s has no max_tokens, so very long replies can pass the limit", model.name)

    def add(
        self, calls: int, cost: float | None, *, failed: int, paused: bool, work: Hashable = None
    ) -> None:
        """Running the same `work` again retries its failures, so only the last count stands."""
        if work is not None:
            self.failed -= self._failed_in.get(work, 0)
            self._failed_in[work] = failed
        self.calls += calls
        self.failed += failed
        if cost is not None:
            self.cost = (self.cost or 0) + cost
        self.paused |= paused
