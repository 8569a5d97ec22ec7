"""A probe as a monitor of whole traces, beside a judge of words that learned from the same."""

from collections.abc import Callable, Sequence

import numpy as np

from tracejury.annotate.labels.gold import marks_in
from tracejury.probing.probe import MonitorScore
from tracejury.probing.whole_traces import SplitTrace, TraceSamples
from tracejury.stats import text_classifier
from tracejury.stats.estimate import Floats
from tracejury.stats.ranking import best_threshold
from tracejury.stats.text_features import Features, features_of

FALSE_ALARMS = 0.01
FEWEST_REVIEWED = 5
"""On test, of each class."""


def threshold_on(dev: TraceSamples, margins: Floats) -> float:
    """The margin with the highest kappa, or 0 if none beats chance."""
    return best_threshold(margins, dev.positive, dev.weights) or 0.0


def monitor_scores(
    margins_of: Callable[[TraceSamples], Floats],
    train: Sequence[SplitTrace],
    dev: Sequence[SplitTrace],
    test: TraceSamples,
) -> list[MonitorScore]:
    """A probe, whose threshold is a margin of 0, and a judge of words, if one can be learned.

    They are scored on the traces that a random review drew, if those are enough, and else on all.
    """
    weights, of = test.weights, ""
    reviewed = test.where(lambda trace: trace.weight is not None)
    if reviewed.fewest_of_a_class() >= FEWEST_REVIEWED:
        test = reviewed
        weights = test.weights * np.array([trace.labelled.weight for trace in test.traces])
        of = ", on reviewed traces"
    rivals = {"probe": margins_of(test)}
    if all(len({trace.labelled.positive for trace in each}) == 2 for each in (train, dev)):
        rivals["learned judge of words"] = _margins_of_words(
            train, TraceSamples(test.cache, dev), test
        )
    ranking = test.ranking_by(weights)
    return [
        MonitorScore(
            name=name + of,
            n=len(test),
            auroc=ranking.auroc(margins).estimate(),
            kappa=ranking.kappa(margins >= 0).estimate(),
            recall=ranking.recall_at(margins, FALSE_ALARMS).estimate(),
        )
        for name, margins in rivals.items()
    ]


def _margins_of_words(train: Sequence[SplitTrace], dev: TraceSamples, test: TraceSamples) -> Floats:
    """On `test`, by the classifier of `learn`, with its threshold from `dev` as 0."""
    marks = (marks_in(x.read, x.read.sentences(), list(x.labelled.evidence)) for x in train)
    examples = text_classifier.Examples(
        features=_features(train),
        positive=np.array([trace.labelled.positive for trace in train]),
        known=np.ones(len(train), dtype=bool),
        weights=np.array([trace.labelled.sample_weight for trace in train]),
        marked=np.array([mark for each in marks for mark in each], dtype=bool),
    )
    folds = text_classifier.folds_of(trace.labelled.trace.group for trace in train)
    classifier = text_classifier.cross_fit(examples, folds, nested=False)[text_classifier.HELD_OUT]
    on_dev, on_test = (
        classifier.scorer.margins(_features(each.traces)) @ classifier.calibration
        for each in (dev, test)
    )
    return np.asarray(on_test - threshold_on(dev, on_dev))


def _features(traces: Sequence[SplitTrace]) -> Features:
    return features_of([sentence.text for sentence in trace.sentences] for trace in traces)
