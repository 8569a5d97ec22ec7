"""An estimate, and its interval as the middle 95% of a statistic's posterior draws."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Scope = Literal["traces", "prompts"]
"""`traces` speaks of these traces, so only what was not reviewed is uncertain. `prompts` speaks of
new prompts like these, so the groups are uncertain too."""

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

_TAIL = 0.025
# A cross-fitted judge's errors on the reviewed traces are not independent, since each label teaches
# the classifiers that judge the others. Where it learns noise, that doubles the variance. This is
# the normal tail beyond 1.96 * sqrt(2).
_CROSS_FITTED_TAIL = 0.0028


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval; or nulls, and the reason why it is undefined."""

    value: float | None
    low: float | None
    high: float | None
    scope: Scope
    reason: str | None = None

    def text(self, *, percent: bool = False) -> str:
        if self.value is None or self.low is None or self.high is None:
            return "undefined"
        value, low, high = (
            f"{number:z.1%}" if percent else f"{number:z.3f}"
            for number in (self.value, self.low, self.high)
        )
        return value if self.exact else f"{value} [{low}, {high}]"

    @property
    def exact(self) -> bool:
        """Nothing is uncertain: the scope is these traces, and every one has its labels."""
        if self.low is None or self.high is None:
            return False
        return self.scope == "traces" and self.high - self.low < 1e-12

    @property
    def complement(self) -> "Estimate":
        """One less this share."""
        if self.value is None or self.low is None or self.high is None:
            return self
        return Estimate(1 - self.value, 1 - self.high, 1 - self.low, self.scope)

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high

    @property
    def rules_out(self) -> float | None:
        """For a difference that may be zero: the size that it exceeds in neither direction."""
        if self.low is None or self.high is None or self.excludes_zero:
            return None
        return max(-self.low, self.high)

    def ruled_out(self, *, percent: bool = False) -> str:
        """Such as "over 8.8 points". It is empty unless the difference may be zero."""
        if (size := self.rules_out) is None:
            return ""
        return f"over {100 * size:.1f} points" if percent else f"over {size:.3f}"


def undefined(scope: Scope, reason: str) -> Estimate:
    return Estimate(None, None, None, scope, reason)


def estimate(
    value: float, draws: Sequence[Floats], scope: Scope, *, if_nan: str, cross_fitted: bool = False
) -> Estimate:
    """Given several arrays of draws, one for each way to settle unknown labels, it spans all."""
    if not np.isfinite(value):
        return undefined(scope, if_nan)
    ends, tail = [value], _CROSS_FITTED_TAIL if cross_fitted else _TAIL
    for each in draws:
        if len(finite := each[np.isfinite(each)]):
            ends += _quantiles(finite, [tail, 1 - tail])
    return Estimate(float(value), float(min(ends)), float(max(ends)), scope)


def _quantiles(values: Floats, shares: Sequence[float]) -> list[float]:
    """As `np.quantile`, which takes four times as long on a few thousand values."""
    places = [share * (len(values) - 1) for share in shares]
    found: list[float] = np.interp(places, np.arange(len(values)), np.sort(values)).tolist()
    return found


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN, without a warning, where the denominator is zero up to rounding."""
    return np.asarray(top / np.where(np.abs(bottom) > 1e-12, bottom, np.nan), dtype=np.float64)
