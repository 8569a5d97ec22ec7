"""Examples whose activations are in the cache, and the search for the best layer on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from tracejury.core.records import Split
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.probing.activations import ActivationCache
from tracejury.probing.linear import LinearProbe, Method, States, fit
from tracejury.probing.positions import Position
from tracejury.probing.probe import LayerScore
from tracejury.stats.estimate import Floats, Mask
from tracejury.stats.ranking import Ranking

FEWEST: dict[Split, int] = {"train": 5, "dev": 2, "test": 2}
"""Spans of each class."""


@dataclass(frozen=True)
class Samples:
    cache: ActivationCache
    examples: Sequence[LabelledSpan]
    keys: Sequence[dict[Position, str]]

    def __len__(self) -> int:
        return len(self.examples)

    def where(self, keep: Callable[[LabelledSpan], bool]) -> "Samples":
        kept = [number for number, example in enumerate(self.examples) if keep(example)]
        return Samples(self.cache, [self.examples[n] for n in kept], [self.keys[n] for n in kept])

    def split(self, name: Split) -> "Samples":
        return self.where(lambda example: example.split == name)

    @cached_property
    def positive(self) -> Mask:
        return np.array([example.positive for example in self.examples], dtype=bool)

    @cached_property
    def ranking(self) -> Ranking:
        return self.ranking_by(None)

    def ranking_by(self, weights: Floats | None) -> Ranking:
        groups: dict[str, int] = {}
        codes = [groups.setdefault(e.trace.group, len(groups)) for e in self.examples]
        return Ranking(self.positive, np.array(codes, dtype=np.int64), weights=weights)

    def states(self, position: Position, layer: int) -> States:
        return self.cache.layer([keys[position] for keys in self.keys], layer)


def too_few(
    examples: Sequence[LabelledSpan], splits: Sequence[Split] = tuple(FEWEST)
) -> str | None:
    for split in splits:
        sides = [example.positive for example in examples if example.split == split]
        if min(sum(sides), len(sides) - sum(sides)) < FEWEST[split]:
            return (
                f"the {split} split has {sum(sides)} positive and {len(sides) - sum(sides)} "
                f"negative spans, and needs at least {FEWEST[split]} of each"
            )
    return None


@dataclass(frozen=True)
class LayerSearch:
    """A probe for each layer, fitted on train and compared on dev. It never sees test."""

    position: Position
    probes: list[LinearProbe]
    scores: list[LayerScore]
    layer: int

    @property
    def best(self) -> LinearProbe:
        return self.probes[self.layer]


def search_layers(samples: Samples, position: Position, method: Method, seed: int) -> LayerSearch:
    train, dev = samples.split("train"), samples.split("dev")
    probes, scores, merits = [], [], []
    for layer in range(samples.cache.layers):
        states = train.states(position, layer)
        probes.append(fit(method, states, train.positive, seed=seed))
        margins = probes[-1].scores(dev.states(position, layer))
        area = float(roc_auc_score(dev.positive, margins))
        accuracy = float(balanced_accuracy_score(dev.positive, margins > 0))
        length = float(np.median(np.linalg.norm(states, axis=1)))
        scores.append(LayerScore(layer, area, accuracy, length))
        # Small dev splits tie often; the log loss then decides.
        loss = np.logaddexp(0, np.where(dev.positive, -margins, margins)).mean()
        merits.append((round(area, 9), -loss))
    # Layer 0 is a control, and no candidate.
    return LayerSearch(position, probes, scores, max(range(1, len(probes)), key=merits.__getitem__))
