"""What the answers so far say of the traces that are left, for `review sample --adaptive`."""

from collections.abc import Callable, Iterator

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, Column
from tracejury.annotate.labels.design import follows_review
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.review.population import Forecast
from tracejury.core.progress import log, progress
from tracejury.learning.training_set import marked_sentences
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.sampling import FOLDS, predict
from tracejury.stats.text_classifier import Examples
from tracejury.stats.text_features import Features, features_of

_MOST_EXAMPLES, _TRACES_AT_ONCE = 1000, 2000
_SUREST = 0.999


def forecast(ratings: Ratings, question: str | None) -> Forecast | None:
    """For that question, or the rubric's first. None while there is too little to learn from."""
    name = ratings.named([question] if question else ())[0]

    def read(places: Ints) -> Features:
        traces = ratings.store.traces.read(ratings.keys[places])
        texts = map(ratings.questions[name].text_of, traces)
        return features_of([each.text[a:b] for a, b in each.sentences()] for each in texts)

    found = forecast_from(ratings, name, read, lambda at: marked_sentences(ratings, name, at))
    if found is None and ratings.drawn.any() and (ratings.askable & ~ratings.drawn).any():
        log.warning(
            "learning %s takes %d answers on each side, so this round goes by the judges alone",
            *(name, FOLDS),
        )
    return found


def forecast_from(
    ratings: Ratings,
    name: str,
    read: Callable[[Ints], Features],
    evidence: Callable[[Ints], Mask | None],
) -> Forecast | None:
    """`read` gives the texts at some places, and `evidence` which of their sentences are marked."""
    code = _answers(ratings, name)
    known = np.flatnonzero(((code >= 0) | (code == EXEMPT)) & ratings.askable)
    known = known[:: len(known) // _MOST_EXAMPLES + 1]
    left = np.flatnonzero(ratings.askable & ~ratings.drawn)
    wanted = _positive_codes(ratings, name, code[known])
    positive = np.isin(code[known], wanted)
    if min(positive.sum(), (~positive).sum()) < FOLDS or not len(left):
        return None
    judges = [c for c in ratings.judges(name) if not follows_review(ratings, name, c)]
    said = [each for column in judges for each in _opinions(column, wanted)]
    opinions = np.array(said, np.float64).reshape(len(said), len(ratings)).T
    every = np.ones(len(known), dtype=bool)
    examples = Examples(read(known), positive, every, every * 1.0, evidence(known))

    def others() -> Iterator[tuple[Features, Floats]]:
        with progress("reading", len(left)) as advance:
            for some in np.split(left, range(_TRACES_AT_ONCE, len(left), _TRACES_AT_ONCE)):
                yield read(some), opinions[some]
                advance(len(some))

    labels = list(ratings.questions[name].labels)
    outcome = f"{name} {'/'.join(labels[each] for each in wanted)}"
    return Forecast(outcome, ratings.keys[left], predict(examples, opinions[known], others()))


def _answers(ratings: Ratings, name: str) -> Ints:
    """People's, or else those of a model that was given the batch to answer."""
    code = (Reference.named(ratings, None).column(name) or ratings.blank("reference")).code
    for column in ratings.judges(name):
        code = np.where(column.sampled & (code < 0) & (code != EXEMPT), column.code, code)
    return code.astype(np.int64)


def _positive_codes(ratings: Ratings, name: str, answers: Ints) -> list[int]:
    """A score is split where the answers are most even, and a category at its commonest label."""
    question = ratings.questions[name]
    if question.positive:
        return [n for n, label in enumerate(question.labels) if label in question.positive]
    counts = np.bincount(answers[answers >= 0], minlength=len(question.labels))
    if not question.scale:
        return [int(counts.argmax())]
    return list(range(1 + np.abs(counts.cumsum()[:-1] - counts.sum() / 2).argmin(), len(counts)))


def _opinions(judge: Column, wanted: list[int]) -> Iterator[Floats]:
    """Its side as 1 or -1, and its log odds. Both are 0 where it says nothing."""
    spoke = (judge.code >= 0) | (judge.code == EXEMPT)
    yield np.where(np.isin(judge.code, wanted), 1.0, -1.0) * spoke
    if judge.probability is not None:
        p = np.nan_to_num(judge.probability, nan=0.5).clip(1 - _SUREST, _SUREST)
        yield np.log(p / (1 - p)) / 2
