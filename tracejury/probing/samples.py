"""Examples whose activations are in the cache, and the search for the best layer on them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from tracejury.core.records import Split
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.probing.activations import ActivationCache
from tracejury.probing.linear import LinearProbe, Method, States, fit
from tracejury.probing.monitor import threshold_on
from tracejury.probing.positions import SPAN_POSITIONS, Position
from tracejury.probing.probe import LayerScore
from tracejury.probing.whole_traces import SplitTrace, TraceSamples
from tracejury.stats.estimate import Floats, Mask
from tracejury.stats.ranking import Ranking, ranking_of

FEWEST: dict[Split, int] = {"train": 5, "dev": 2, "test": 2}
"""Spans of each class."""


def learns_from_traces(position: Position, method: Method) -> bool:
    """The other methods are defined on spans: one by its paper, and one to give a direction."""
    return method == "logistic" and position in SPAN_POSITIONS


@dataclass(frozen=True)
class Samples:
    cache: ActivationCache
    examples: Sequence[LabelledSpan]
    keys: Sequence[dict[Position, str]]
    negative_traces: Mapping[tuple[str, str], SplitTrace] = field(default_factory=dict)
    """By set and id, those whose every sentence was read."""

    def __len__(self) -> int:
        return len(self.examples)

    def where(self, keep: Callable[[LabelledSpan], bool]) -> "Samples":
        kept = [number for number, example in enumerate(self.examples) if keep(example)]
        examples, keys = [self.examples[n] for n in kept], [self.keys[n] for n in kept]
        return replace(self, examples=examples, keys=keys)

    def for_fitting(self, position: Position, method: Method) -> "Samples":
        """With the other sentences of their negative traces, all of which a monitor must reject."""
        if not learns_from_traces(position, method):
            return self
        examples, keys = list(self.examples), list(self.keys)
        present = {each[position] for each in keys}
        negatives = {(e.trace.set, e.trace.id): e for e in self.examples if not e.positive}
        for name, example in negatives.items():
            if trace := self.negative_traces.get(name):
                for sentence, own in zip(trace.sentences, trace.keys, strict=True):
                    if own and own[position] not in present:
                        examples.append(replace(example, span=sentence.span))
                        keys.append(own)
        return Samples(self.cache, examples, keys)

    def split(self, name: Split) -> "Samples":
        return self.where(lambda example: example.split == name)

    @cached_property
    def positive(self) -> Mask:
        return np.array([example.positive for example in self.examples], dtype=bool)

    @cached_property
    def ranking(self) -> Ranking:
        return self.ranking_by(None)

    def ranking_by(self, weights: Floats | None) -> Ranking:
        return ranking_of(self.positive, (each.trace.group for each in self.examples), weights)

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


def search_layers(
    samples: Samples,
    position: Position,
    method: Method,
    seed: int,
    whole: TraceSamples | None = None,
) -> LayerSearch:
    """With `whole` dev traces it compares on those, and else on the dev spans."""
    spans, dev = samples.split("train"), samples.split("dev")
    train = spans.for_fitting(position, method)
    whole = (
        whole
        if whole and whole.fewest_of_a_class() and learns_from_traces(position, method)
        else None
    )
    positive = (whole or dev).positive
    probes, scores, merits = [], [], []
    for layer in range(samples.cache.layers):
        states = train.states(position, layer)
        probes.append(probe := fit(method, states, train.positive, seed=seed))
        if whole:
            margins = whole.scores(probe, position, layer)
            margins -= threshold_on(whole, margins)
        else:
            margins = probe.scores(dev.states(position, layer))
        area = float(roc_auc_score(positive, margins))
        accuracy = float(balanced_accuracy_score(positive, margins > 0))
        length = float(np.median(np.linalg.norm(states[: len(spans)], axis=1)))
        scores.append(LayerScore(layer, area, accuracy, length))
        # Small dev splits tie often; the log loss then decides.
        loss = np.logaddexp(0, np.where(positive, -margins, margins)).mean()
        merits.append((round(area, 9), -loss))
    # Layer 0 is a control, and no candidate.
    return LayerSearch(position, probes, scores, max(range(1, len(probes)), key=merits.__getitem__))
