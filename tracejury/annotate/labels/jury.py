"""The judges' joint label, by majority, Dawid-Skene or the review's weights, as a rater."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tracejury.annotate.labels.best import BestLabels
from tracejury.annotate.labels.columns import EXEMPT, FAILED, UNSURE, Column
from tracejury.annotate.labels.design import Design, follows_review
from tracejury.annotate.labels.ratings import newest_versions
from tracejury.annotate.labels.reference import Reference, consensus, plurality
from tracejury.core.progress import log
from tracejury.core.rubric import Question
from tracejury.stats.estimate import Floats
from tracejury.stats.jury import dawid_skene

Method = Literal["majority", "dawid-skene", "best"]

_FEWEST_JUDGES = {"majority": 2, "dawid-skene": 3}  # two cannot show which of them is the better


def jury_columns(
    design: Design, trusted: Reference, name: str, raters: list[Column], method: Method
) -> tuple[Column, Column] | None:
    """On the full scale and by side. The reference has no say, and a tie is `UNSURE`."""
    ratings = trusted.ratings
    if method == "best":
        if (joint := BestLabels(design, trusted).jury(name)) is None:
            log.warning("best labels for %s need a random review that could grade a judge", name)
        return joint
    question = ratings.questions[name]
    judges = [
        column
        for column in newest_versions(raters)
        if not (trusted.includes(column) or follows_review(ratings, name, column))
    ]
    if len(judges) < _FEWEST_JUDGES[method]:
        if judges:
            log.warning("a %s jury on %s needs %d judges", method, name, _FEWEST_JUDGES[method])
        return None
    codes, probability = [column.code for column in judges], None
    if not question.positive:
        side = code = consensus(codes, ratings, name)
        if method == "dawid-skene" and question.scale:
            log.warning("Dawid-Skene knows no order, so the jury's %s is the median", name)
        elif method == "dawid-skene":
            belief = dawid_skene(np.stack(codes).astype(np.int64), len(question.labels))
            voted = (side != EXEMPT) & (np.stack(codes) >= 0).any(0)
            side = code = np.where(voted, belief.argmax(1), side).astype(np.int16)
    else:
        side, code, probability = _side_first(judges, question, method)
    stacked = np.stack(codes)
    side = np.where(
        (stacked == FAILED).any(0) & (stacked < 0).all(0) & (side == UNSURE), FAILED, side
    )
    jury = replace(ratings.blank("jury"), probability=probability)
    if trained := [column.trained_on for column in judges if column.trained_on is not None]:
        jury = replace(jury, trained_on=np.asarray(np.any(trained, axis=0)))
    return (
        replace(jury, code=np.where(side >= 0, code, side).astype(np.int16)),
        replace(jury, code=side.astype(np.int16)),
    )


def _side_first(
    judges: list[Column], question: Question, method: Method
) -> tuple[NDArray[np.int16], NDArray[np.int16], Floats | None]:
    """The side, the likeliest label on it, and any probability of the positive one."""
    positive = np.array([label in question.positive for label in question.labels])
    codes, sides = [c.code for c in judges], [c.binary(question).code for c in judges]
    side = plurality(sides, 2)
    if method == "majority":
        on_side = [np.where(own == side, c, UNSURE) for own, c in zip(sides, codes, strict=True)]
        return side, plurality(on_side, len(positive)), None
    belief = dawid_skene(np.stack(codes).astype(np.int64), len(positive))
    voted = (side != EXEMPT) & (np.stack(codes) >= 0).any(0)
    probability = np.where(voted, belief @ positive, np.nan)
    side = np.where(voted, probability >= 0.5, side)
    return side, (belief * (positive == side[:, None])).argmax(1).astype(np.int16), probability
