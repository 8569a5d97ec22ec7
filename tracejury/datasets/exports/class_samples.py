"""Leaves out what a probe does not need of a dataset, and weighs the rest to stand for it."""

from collections.abc import Sequence

import numpy as np

from tracejury.datasets.exports.span_classes import Classed
from tracejury.stats.estimate import Floats, Mask

MOST_POSITIVES = 10_000
NEGATIVES_FOR_A_POSITIVE = 4
FEWEST_NEGATIVES = 1000
"""In a split. A rate of false alarms as low as 1% can be measured on no fewer."""


def without_surplus(classed: Sequence[Classed]) -> list[Classed]:
    """In each split, a random sample of a class's unreviewed traces, if they are many."""
    splits = np.array([each.split for each in classed])
    positive = np.array([each.positive for each in classed], bool)
    spare = np.array([not each.gold.is_reviewed for each in classed], bool)
    weights, luck = np.ones(len(classed)), np.random.default_rng(0).random(len(classed))
    for split in np.unique(splits):
        inside = splits == split
        positives = min(int((inside & positive).sum()), MOST_POSITIVES)
        negatives = max(FEWEST_NEGATIVES, NEGATIVES_FOR_A_POSITIVE * positives)
        _sample(weights, inside & spare & positive, positives, luck)
        _sample(weights, inside & spare & ~positive, negatives, luck)
    return [
        each if weight == 1 else each._replace(sample_weight=weight)
        for each, weight in zip(classed, weights.tolist(), strict=True)
        if weight
    ]


def balancing_weights(splits: Sequence[str], positive: Mask, hard: Mask) -> Floats:
    """Cuts each split's larger class to the smaller. A span that is left out has weight 0.

    Hard negatives are kept first, up to a half, beyond which their cues would define the class.
    """
    weights, luck = np.ones(len(positive)), np.random.default_rng(0).random(len(positive))
    for split in set(splits):
        inside = np.array(splits) == split
        size = int(min((inside & positive).sum(), (inside & ~positive).sum()))
        easy = inside & ~positive & ~hard
        hard_kept = min(int((inside & hard).sum()), max(size // 2, size - int(easy.sum())))
        _sample(weights, inside & positive, size, luck)
        _sample(weights, inside & hard, hard_kept, luck)
        _sample(weights, easy, size - hard_kept, luck)
    return weights


def _sample(weights: Floats, among: Mask, size: int, luck: Floats) -> None:
    places = np.flatnonzero(among)
    if len(places) > size:
        weights[places] = 0
        weights[places[np.argsort(luck[places])[:size]]] = len(places) / max(size, 1)
