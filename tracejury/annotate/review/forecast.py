"""What the answers so far say of the traces that are left, for `review sample --adaptive`."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.labels.columns import EXEMPT
from tracejury.annotate.labels.design import follows_review
from tracejury.annotate.labels.gold import marked_sentences
from tracejury.annotate.labels.predictions import Texts, predict
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.review.population import Forecast
from tracejury.core.progress import log
from tracejury.stats.estimate import Ints, Mask
from tracejury.stats.label_model import FEWEST_OF_A_SIDE
from tracejury.stats.text_features import Features


def forecast(ratings: Ratings, question: str | None) -> Forecast | None:
    """For that question, or the rubric's first. None while there is too little to learn from."""
    name = ratings.named([question] if question else ())[0]
    texts = Texts(ratings.workspace, ratings.questions[name])
    found = forecast_from(
        ratings, name, texts.features, partial(marked_sentences, Reference(ratings), name)
    )
    if found is None and ratings.drawn.any() and (ratings.askable & ~ratings.drawn).any():
        log.warning(
            "learning %s takes %d answers on each side, so this round goes by the judges alone",
            *(name, FEWEST_OF_A_SIDE),
        )
    return found


def forecast_from(
    ratings: Ratings,
    name: str,
    read: Callable[[Ints], Iterable[Features]],
    evidence: Callable[[Ints], Mask | None],
) -> Forecast | None:
    """`read` gives the texts with some keys, and `evidence` the marks at some places."""
    code = _answers(ratings, name)
    wanted = _positive_codes(ratings, name, code[ratings.askable])
    answers = np.where(ratings.askable, _sides(code, wanted), -1)
    left = ratings.askable & ~ratings.drawn
    if min((answers == 0).sum(), (answers == 1).sum()) < FEWEST_OF_A_SIDE or not left.any():
        return None
    judges = [
        replace(column, code=_sides(column.code, wanted))
        for column in ratings.judges(name)
        if not follows_review(ratings, name, column)
    ]
    chances = predict(
        ratings,
        judges=judges,
        answers=answers,
        wanted=left,
        outcomes=2,
        features=read,
        evidence=evidence,
    )
    labels = list(ratings.questions[name].labels)
    outcome = f"{name} {'/'.join(labels[each] for each in wanted)}"
    return Forecast(outcome, ratings.keys[left], chances[left, 1])


def _sides(code: NDArray[Any], wanted: list[int]) -> NDArray[np.int16]:
    """Where the question does not apply, the answer is not the wanted one."""
    spoke = (code >= 0) | (code == EXEMPT)
    return np.where(spoke, np.isin(code, wanted), -1).astype(np.int16)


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
