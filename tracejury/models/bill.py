"""One spending limit over several runs of models, each of which is given what is left."""

from dataclasses import dataclass


@dataclass
class Bill:
    """What a command's model calls came to, and whether `max_cost` stopped them."""

    max_cost: float | None = None
    calls: int = 0
    cost: float | None = None
    failed: int = 0
    paused: bool = False

    @property
    def left(self) -> float | None:
        return None if self.max_cost is None else max(0.0, self.max_cost - (self.cost or 0))

    def add(self, calls: int, cost: float | None, *, failed: int, paused: bool) -> None:
        self.calls, self.failed = self.calls + calls, self.failed + failed
        self.cost = self.cost if cost is None else (self.cost or 0) + cost
        self.paused |= paused
