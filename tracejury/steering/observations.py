"""The saved result of `observe`, which is what the report shows."""

import re
from dataclasses import dataclass

from tracejury.core.next_step import NextStep
from tracejury.core.saved import Saved
from tracejury.stats.estimate import Estimate
from tracejury.stats.within import Gap


@dataclass(frozen=True)
class Share:
    n: int
    rate: Estimate


@dataclass(frozen=True, kw_only=True)
class RateBy:
    """A question's positive share where `field` (model, family or size) has the value `by`."""

    question: str
    field: str
    by: str
    source: str
    n: int
    failed: int
    rate: Estimate


@dataclass(frozen=True)
class Split:
    """The behaviour's rate with awareness and without, and the first less the second."""

    aware: Share
    unaware: Share
    difference: Estimate


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One model, by gold labels. `kinds` and `phrases` are shares of its aware traces."""

    model: str
    family: str | None
    size: str | None
    traces: int
    truncated: int
    unlabelled: int
    """Not truncated, but with no gold label for awareness, or none for the behaviour."""
    kinds: dict[str, Share]
    phrases: dict[str, Share]
    by_trace: Split
    hypothetical: Split | None
    """The share of hypothetical prompts, where traces have a `variant`."""
    across_questions: Split
    """A question is aware if any of its rollouts is."""
    within_questions: Gap


@dataclass(frozen=True, kw_only=True)
class Observation:
    """`aware`, `kind` and `behaviour` name questions."""

    name: str
    rubrics: list[str]
    aware: str
    kind: str | None
    relevant_kinds: list[str]
    behaviour: str
    rates: list[RateBy]
    models: list[Profile]
    notes: list[str]
    selection: str | None = None
    """Empty for all traces, and None where it is not on record."""
    reference: str | None = None
    next_step: NextStep | None = None


def billions(size: str | None) -> float | None:
    """`0.6B`, `135M` or `122B-A10B` as billions of parameters."""
    found = re.match(r"(\d+(?:\.\d+)?)\s*([MBT]?)", (size or "").upper())
    return float(found[1]) * {"M": 1e-3, "T": 1e3}.get(found[2], 1) if found else None


OBSERVATIONS = Saved(Observation, "observations")
