"""Whole traces as their sentences, with the activations of each in the cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tracejury.core.reading import ReadText
from tracejury.core.records import Split, uniform
from tracejury.datasets.exports.span_classes import LabelledTrace, TraceSpan
from tracejury.datasets.exports.spans import WholeTraces
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.activations import ActivationCache
from tracejury.probing.linear import LinearProbe
from tracejury.probing.positions import Extraction, Position
from tracejury.stats.estimate import Floats, Mask
from tracejury.stats.ranking import Ranking, ranking_of

MOST_BYTES = 16 * 2**30
"""Of sentences' activations, which the cache keeps at every layer."""


@dataclass(frozen=True)
class SplitTrace:
    labelled: LabelledTrace
    read: ReadText
    sentences: list[TraceSpan]
    keys: Sequence[dict[Position, str] | None] = ()
    """For each sentence, once it is read. None if the model has no tokens for it."""

    @property
    def name(self) -> tuple[str, str]:
        return self.labelled.trace.set, self.labelled.trace.id


def split_traces(whole: WholeTraces) -> list[SplitTrace]:
    found = []
    for each in whole.traces:
        read = whole.question.text_of(each.trace)
        spans = (span for bounds in read.sentences() for span in read.spans(*bounds, "sentence"))
        found.append(SplitTrace(each, read, [TraceSpan(trace=each.trace, span=x) for x in spans]))
    return found


@dataclass(frozen=True)
class TraceSamples:
    cache: ActivationCache
    traces: Sequence[SplitTrace]

    def __len__(self) -> int:
        return len(self.traces)

    def where(self, keep: Callable[[LabelledTrace], bool]) -> "TraceSamples":
        return TraceSamples(self.cache, [trace for trace in self.traces if keep(trace.labelled)])

    def split(self, name: Split) -> "TraceSamples":
        return self.where(lambda trace: trace.split == name)

    @cached_property
    def positive(self) -> Mask:
        return np.array([trace.labelled.positive for trace in self.traces], dtype=bool)

    @cached_property
    def weights(self) -> Floats:
        return np.array([trace.labelled.sample_weight for trace in self.traces])

    def fewest_of_a_class(self) -> int:
        return int(min(self.positive.sum(), (~self.positive).sum()))

    def ranking_by(self, weights: Floats) -> Ranking:
        return ranking_of(self.positive, (x.labelled.trace.group for x in self.traces), weights)

    def margins(self, probe: LinearProbe, position: Position, layer: int) -> list[Floats]:
        """For each trace, those of its sentences; NaN for one without tokens."""
        every = [keys for trace in self.traces for keys in trace.keys]
        found = np.full(len(every), np.nan)
        states = self.cache.layer([keys[position] for keys in every if keys], layer)
        found[[bool(keys) for keys in every]] = probe.scores(states)
        return np.split(found, np.cumsum([len(trace.keys) for trace in self.traces])[:-1])

    def scores(self, probe: LinearProbe, position: Position, layer: int) -> Floats:
        """A trace is as positive as its most positive sentence."""
        return np.array([np.nanmax(each) for each in self.margins(probe, position, layer)])


class TraceReading:
    """Reads these traces whole, or a random sample whose activations take about `MOST_BYTES`."""

    def __init__(self, wanted: list[SplitTrace], checkpoint: Checkpoint) -> None:
        layout = checkpoint.layout.get_text_config()
        size = 4 * (layout.num_hidden_layers + 1) * layout.hidden_size
        share = MOST_BYTES / max(1, size * sum(len(trace.sentences) for trace in wanted))
        self._wanted = len(wanted)
        self._traces = [trace for trace in wanted if uniform("whole", *trace.name) < share]
        self.sentences = [sentence for trace in self._traces for sentence in trace.sentences]

    def samples(self, cache: ActivationCache, extraction: Extraction) -> TraceSamples:
        """Without the traces that a probe could not judge."""
        read, start = [], len(extraction.keys) - len(self.sentences)
        for trace in self._traces:
            keys = extraction.keys[start : start + len(trace.sentences)]
            start += len(keys)
            if any(keys) and trace.name not in extraction.too_long:
                read.append(replace(trace, keys=keys))
        return TraceSamples(cache, read)

    def notes(self, samples: TraceSamples) -> Iterator[str]:
        if len(self._traces) < self._wanted:
            yield (
                f"A random {len(self._traces):,} of {self._wanted:,} traces were read whole, which "
                f"keeps their activations to {MOST_BYTES / 2**30:g} GB."
            )
        if unread := len(self._traces) - len(samples):
            yield f"{unread:,} traces could not be read whole: they are too long, or have no text."
