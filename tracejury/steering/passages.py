"""The spans that a scan reads: some of each class from dev groups, as tokens in their traces."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.reading import step_of
from tracejury.core.records import uniform
from tracejury.datasets.exports.examples import LabelledSpan
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.turns import turns_of
from tracejury.probing.positions import ranges_of
from tracejury.probing.probe import Probe
from tracejury.probing.samples import too_few
from tracejury.stats.estimate import Mask
from tracejury.steering.likelihood import WINDOW

LONGEST_SPAN = 32
"""In tokens. Of a longer span only the beginning is read, which leaves room for other text."""


@dataclass(frozen=True)
class Passage:
    """`ids` ends with the span. The masks pick among its last `WINDOW` tokens."""

    example: LabelledSpan
    ids: list[int]
    span: Mask
    other: Mask
    """What the model wrote before the span, which leaves out the prompt."""


def held_out(
    examples: Sequence[LabelledSpan], probe: Probe, checkpoint: Checkpoint, count: int, seed: int
) -> list[Passage]:
    """Up to `count` of each class, from as many groups as there are."""
    trained = set(probe.manifest.train_groups)
    dev = [each for each in examples if each.split == "dev" and each.trace.group not in trained]
    dev.sort(key=lambda each: uniform(seed, each.trace.id, each.span.start, each.text))
    passages: list[Passage] = []
    for side in (True, False):
        groups: dict[str | None, list[LabelledSpan]] = {}
        for example in (each for each in dev if each.positive == side):
            groups.setdefault(example.trace.group, []).append(example)
        in_turn = sorted((p for g in groups.values() for p in enumerate(g)), key=lambda p: p[0])
        readable = filter(None, (_passage(checkpoint, example) for _, example in in_turn))
        passages += (passage for _, passage in zip(range(count), readable, strict=False))
    if lack := too_few([passage.example for passage in passages], ["dev"]):
        raise InputError(
            f"too few spans for a scan: {lack}; choose them as for the probe, with its "
            f"{flag('--data')}, or its {flag('--reference')} and {flag('--set')}"
        )
    return passages


def _passage(checkpoint: Checkpoint, example: LabelledSpan) -> Passage | None:
    step = step_of(example.trace, example.span)
    (turn,) = turns_of(checkpoint, example.trace, [step])
    ranges = ranges_of(checkpoint, turn, step, example, ["span_mean"])
    if isinstance(ranges, str):
        return None
    start, end = ranges["span_mean"]
    end = min(end, start + LONGEST_SPAN)
    places = np.arange(end - WINDOW, end)
    span = places >= max(1, start)  # nothing predicts the very first token
    other = (places >= max(1, turn.prompt)) & ~span
    return Passage(example, turn.ids[:end], span, other) if span.any() else None
