"""Whether a probe sees what the text does not say: before it is voiced, or where it never is."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tracejury.datasets.exports.cuts import matched_length, sentences_before
from tracejury.probing.contrast import Contrast, words_before
from tracejury.probing.controls import FEWEST_TEST_POSITIVES, scores_of_words
from tracejury.probing.linear import LinearProbe
from tracejury.probing.positions import Position
from tracejury.probing.probe import Unvoiced
from tracejury.probing.whole_traces import SplitTrace, TraceSamples
from tracejury.stats.estimate import Estimate, undefined
from tracejury.stats.ranking import ranking_of

_FEWEST_OF_A_CLASS = 3


@dataclass(frozen=True)
class Beginning:
    """A trace's first `length` sentences, in a class."""

    trace: SplitTrace
    length: int
    positive: bool

    @property
    def prompt(self) -> str:
        """With the calls and results between the steps, since the probe has seen them too."""
        return words_before(self.trace.sentences[self.length - 1])

    @property
    def text(self) -> str:
        return " ".join(sentence.text for sentence in self.trace.sentences[: self.length])


Classes = Callable[[Sequence[SplitTrace]], Iterator[Beginning]]


@dataclass(frozen=True)
class UnvoicedTest:
    """The words get every chance: they learn each task from `train`, with the prompts.

    The probe is as it was trained, and takes the mean of its sentences' margins.
    """

    probe: LinearProbe
    position: Position
    layer: int
    train: Sequence[SplitTrace]
    test: TraceSamples

    def before_evidence(self) -> Unvoiced:
        lengths = [_before(trace) for trace in self.train if trace.labelled.positive]

        def cut(traces: Sequence[SplitTrace]) -> Iterator[Beginning]:
            for each in traces:
                if each.labelled.positive:
                    yield Beginning(each, _before(each), True)
                else:
                    length = matched_length(each.labelled.trace, each.read, lengths)
                    yield Beginning(each, length, False)

        return self._scored("before the first evidence", cut, "which traces will voice it")

    def never_voiced(self, contrast: Contrast, sides: Mapping[int, bool]) -> Unvoiced:
        """Among negative traces, nothing but their condition says where to expect it."""

        def silent(traces: Sequence[SplitTrace]) -> Iterator[Beginning]:
            for each in traces:
                if not each.labelled.positive and each.labelled.trace.key in sides:
                    yield Beginning(each, len(each.sentences), sides[each.labelled.trace.key])

        task = f"{contrast.positive} from {contrast.negative}"
        return self._scored("in traces that never voice it", silent, task)

    def _scored(self, name: str, classes: Classes, task: str) -> Unvoiced:
        train = [each for each in classes(self.train) if each.length]
        test = [each for each in classes(self.test.traces) if any(each.trace.keys[: each.length])]
        positive = np.array([each.positive for each in test], dtype=bool)
        for split, own in (("train", train), ("test", test)):
            count = sum(each.positive for each in own)
            if min(count, len(own) - count) < _FEWEST_OF_A_CLASS:
                lack = f"the {split} split has {count} positives and {len(own) - count} negatives"
                return _unmeasured(name, len(test), lack)
        read = TraceSamples(self.test.cache, [each.trace for each in test])
        margins = read.margins(self.probe, self.position, self.layer)
        scores = [np.nanmean(own[: x.length]) for own, x in zip(margins, test, strict=True)]
        by_words = scores_of_words(
            [[each.prompt, each.text] for each in train],
            np.array([each.positive for each in train]),
            [[each.prompt, each.text] for each in test],
        )
        groups = (each.trace.labelled.trace.group for each in test)
        ranking = ranking_of(positive, groups, read.weights)
        probe, words = ranking.auroc(np.array(scores)), ranking.auroc(by_words)
        area, lead = probe.estimate(), (probe - words).estimate()
        if area.reason:
            return _unmeasured(name, len(test), area.reason)
        fewest = int(min(positive.sum(), (~positive).sum()))
        sees_more, finding = _finding(area, lead, fewest, task)
        return Unvoiced(
            name=name,
            n=len(test),
            auroc=area,
            words=words.estimate(),
            lead=lead,
            sees_more=sees_more,
            verdict=f"{name.capitalize()}, {finding}.",
        )


def _before(trace: SplitTrace) -> int:
    return sentences_before(trace.read, trace.labelled.evidence)


def _finding(area: Estimate, lead: Estimate, fewest: int, task: str) -> tuple[bool, str]:
    if fewest < FEWEST_TEST_POSITIVES:
        return False, (
            f"it is too early to say: a class has {fewest} test traces, and "
            f"{FEWEST_TEST_POSITIVES} are needed"
        )
    if (area.low or 0) <= 0.5:
        return False, f"the probe is not shown to tell {task}"
    if (lead.low or 0) <= 0:
        return False, f"the probe tells {task}, but is not shown to see more than the words do"
    return True, f"the probe tells {task}, and sees more than the words do"


def _unmeasured(name: str, n: int, reason: str) -> Unvoiced:
    nothing = undefined("prompts", reason)
    verdict = f"{name.capitalize()}, nothing was measured: {reason}."
    return Unvoiced(
        name=name, n=n, auroc=nothing, words=nothing, lead=nothing, sees_more=False, verdict=verdict
    )
