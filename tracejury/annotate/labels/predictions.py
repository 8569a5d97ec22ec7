"""Feeds a question's traces, judges and answers to the label model, and holds what it predicts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tracejury.annotate.labels.columns import MISSING, Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.core.progress import progress
from tracejury.core.question import Question
from tracejury.core.workspace import Workspace
from tracejury.search.word_cache import Reading, split_texts
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.label_model import LabelModel, Units, before_any_answer
from tracejury.stats.text_features import Features, features_of_hashed, joined

_MOST_ENTRIES_KEPT = 40_000_000
"""Of sparse rows, at 8 bytes each."""
_SUREST = 0.999


def outcomes_of(question: Question) -> int:
    """What is predicted: the side of a question with positive labels, and else the label."""
    return 2 if question.positive else len(question.labels)


@dataclass(frozen=True)
class Prediction:
    """Arrays over the traces with these keys. A reviewed trace's owes nothing to its own answer."""

    keys: Ints
    outcome: Ints
    """`MISSING` where there is none."""
    probability: Floats
    """That the outcome is right."""
    chances: Floats | None = None
    """(trace, outcome)"""

    @classmethod
    def most_likely(cls, keys: Ints, chances: Floats, question: Question) -> "Prediction":
        """A score is right within the question's tolerance."""
        points = np.arange(chances.shape[1])
        right = chances @ (np.abs(points - points[:, None]) <= question.tolerance)
        best = (right + 1e-3 * chances).argmax(1)
        outcome = np.where(np.isnan(chances[:, 0]), MISSING, best)
        return cls(keys, outcome, right[np.arange(len(keys)), best], chances)

    def of(self, keys: Ints) -> "Prediction":
        """For some of its traces."""
        at = np.searchsorted(self.keys, keys)
        chances = None if self.chances is None else self.chances[at]
        return Prediction(keys, self.outcome[at], self.probability[at], chances)


class Texts:
    """What a question reads of each trace, as features."""

    def __init__(self, workspace: Workspace, question: Question) -> None:
        self._workspace = workspace
        self._question = question
        self._kept: list[Features] = []
        self._kept_keys: Ints = np.zeros(0, np.int64)

    def keep(self, keys: Ints) -> None:
        """For a caller that will fit many times: as many of the first as fit in memory."""
        if self._kept:
            return
        entries = 0
        for part in self._read(keys):
            self._kept.append(part)
            entries += part.whole.nnz + part.short.nnz + part.sentences.nnz
            if entries > _MOST_ENTRIES_KEPT:
                break
        self._kept_keys = keys[: sum(map(len, self._kept))]

    def features(self, keys: Ints) -> Iterator[Features]:
        """In parts that are small in memory. `keys` are in order."""
        leading = np.logical_and.accumulate(np.isin(keys, self._kept_keys))
        places = np.searchsorted(self._kept_keys, keys[leading])
        for part in self._kept:
            if len(own := places[(places >= 0) & (places < len(part))]):
                yield part.take(own)
            places -= len(part)
        yield from self._read(keys[~leading])

    def _read(self, keys: Ints) -> Iterator[Features]:
        traces = self._workspace.store.traces.read(keys)
        readings = (Reading(trace.key, self._question.text_of(trace)) for trace in traces)
        for texts in split_texts(self._workspace, readings):
            yield features_of_hashed([text.hashed for text in texts])


def predict(
    ratings: Ratings,
    *,
    judges: Sequence[Column],
    answers: Ints,
    wanted: Mask,
    outcomes: int,
    ordinal: bool = False,
    features: Callable[[Ints], Iterable[Features]],
    evidence: Callable[[Ints], Mask | None],
) -> Floats:
    """(trace, outcome), for the answered and the `wanted` traces, and NaN for the others.

    `answers` and the judges' codes are outcomes. `features` gives the texts with some keys, in
    parts, and `evidence` which sentences are marked in the traces at some places.
    """
    said = np.array([judge.code for judge in judges], np.int64).reshape(-1, len(ratings)).T
    scored = [judge.probability for judge in judges if judge.probability is not None]
    p = np.array(scored if outcomes == 2 else []).reshape(-1, len(ratings)).T
    p = np.nan_to_num(p, nan=0.5).clip(1 - _SUREST, _SUREST)
    log_odds = np.log(p / (1 - p))

    def units(places: Ints, texts: Features) -> Units:
        return Units(texts, ratings.group[places], said[places], log_odds[places])

    chances = np.full((len(ratings), outcomes), np.nan)
    known = np.flatnonzero(answers >= 0)
    others = np.flatnonzero(wanted & (answers < 0))
    if not len(known):
        chances[others] = before_any_answer(said[others], outcomes)
        return chances
    marked = evidence(known) if outcomes == 2 else None
    answered = units(known, joined(features(ratings.keys[known])))
    model = LabelModel(answered, answers[known], outcomes, ordinal=ordinal, marked=marked)
    chances[known] = model.held_out()
    with progress("reading", len(others)) as advance:
        for texts in features(ratings.keys[others]):
            some, others = others[: len(texts)], others[len(texts) :]
            chances[some] = model.predict(units(some, texts))
            advance(len(some))
    return chances
