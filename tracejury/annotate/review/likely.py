"""`review pick --likely`: the unreviewed traces that a judge finds most likely to be positive."""

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.review.batches import ReviewSample, check_size, freeze
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command, flag
from tracejury.core.records import Member, Selection
from tracejury.core.workspace import Workspace

_STRATUM = "likely positive"


def pick_likely(
    workspace: Workspace,
    rubric: str,
    judge: str,
    size: int,
    *,
    question: str | None,
    reference: str | None,
    selection: Selection,
) -> ReviewSample:
    """The likeliest come first. What any batch has queued is left out, so a rerun goes further."""
    check_size(size)
    store = workspace.store
    with store.transaction():
        ratings = read_ratings(workspace, rubric, selection, hand_picked=True)
        name, scored = _scored(ratings, judge, question)
        probability = np.asarray(scored.probability)
        queued = [
            member.trace for batch in ratings.batches for member in store.batches.queue(batch)
        ]
        left = np.isfinite(probability) & ratings.readable(name) & ~np.isin(ratings.keys, queued)
        for trusted in (Reference(ratings), Reference.named(ratings, reference)):
            for column in filter(trusted.includes, ratings.columns(name)):
                left &= ~column.answered
        if not left.any():
            raise InputError(f"every selected trace that {judge} has judged is reviewed or queued")
        likeliest = ratings.keys[left][np.argsort(-probability[left], kind="stable")[:size]]
        members = [Member(key, _STRATUM, 1.0, at) for at, key in enumerate(likeliest.tolist())]
        return freeze(ratings, members, {_STRATUM: int(left.sum())}, method="hand-picked")


def _scored(ratings: Ratings, judge: str, question: str | None) -> tuple[str, Column]:
    found = {
        name: column
        for name in ratings.named([question] if question else [])
        for column in ratings.raters(name)
        if column.name == judge and column.probability is not None
    }
    if not found:
        raise InputError(
            f'"{judge}" gave no probabilities here under {ratings.version}; run '
            f"{command('judge')} with a "
            "judge that gives them, such as a learned one"
        )
    if len(found) > 1:
        raise InputError(
            f"{judge} answered {listing(list(found))}; choose one with {flag('--question')}"
        )
    return found.popitem()
