"""`review doubts` and `review pick`: doubtful labels, and batches that are chosen, not drawn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from pydantic import PositiveInt

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference, median
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.review.sampling import ReviewSample, check_size, freeze
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command, flag
from tracejury.core.question import Question
from tracejury.core.records import EVERYTHING, BatchMember, RaterKind, Selection, uniform
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Floats, Ints
from tracejury.stats.jury import dawid_skene

_STRATUM: Final = "hand-picked"


@dataclass(frozen=True, kw_only=True)
class Doubt:
    question: str
    set: str
    id: str
    rater: str
    kind: RaterKind
    label: str
    likely: str
    doubt: float
    """The chance that the label is wrong if raters err independently. Good for ranking only.
    Of a score it rises from 0.5 to 1 with the distance from the raters' median."""


@dataclass(frozen=True, kw_only=True)
class Doubts:
    rubric: str
    doubts: list[Doubt]
    found: int
    """All the labels that are more likely wrong than right, listed or not."""
    looks: int
    batch: str | None


def review_doubts(
    workspace: Workspace,
    rubric: str,
    *,
    rater: str | None = None,
    limit: PositiveInt = 20,
    queue: bool = False,
    final: bool = False,
    selection: Selection = EVERYTHING,
) -> Doubts:
    """The labels most likely to be wrong, people's included. `queue` makes a batch of them.

    It goes by Dawid-Skene over the judges' labels and people's last answers.
    `final` lists test groups too, which makes later test results less trustworthy.
    """
    store = workspace.store
    with store.transaction():
        ratings = read_ratings(workspace, rubric, selection, hand_picked=True)
        ratings.require_labels()
        wanted = store.raters.named(rater) if rater else None
        people, ranked = Reference(ratings, assisted=True), []
        for name, question in ratings.questions.items():
            columns = [*ratings.judges(name), *people.answers(name)]
            if len(columns) < 2:
                continue
            codes, labels = (
                np.stack([c.code for c in columns]).astype(np.int64),
                list(question.labels),
            )
            likely, doubts_of = _suspected(ratings, question, codes)
            listed = ((codes >= 0).sum(0) >= 2) & (final | ~ratings.is_test)
            for ruling in people.rulings(name):
                listed &= ruling.code < 0
            for column, code, doubt in zip(columns, codes, doubts_of, strict=True):
                if column.rater and wanted in (None, column.rater):
                    wrong = listed & (code >= 0) & (doubt > 0.5)
                    wrong &= np.abs(likely - code) > question.tolerance
                    ranked += [
                        (doubt[at], at, name, column.rater, labels[code[at]], labels[likely[at]])
                        for at in np.flatnonzero(wrong)
                    ]
        shown = sorted(ranked, key=lambda each: (-each[0], each[1]))[:limit]
        places, version = [each[1] for each in shown], ratings.record_version()
        if ratings.is_test[places].any():
            store.tuning.add_look(version.rubric.name, f"doubts under {version}")
        batch = _freeze(ratings, ratings.keys[places].tolist()).batch if queue and shown else None
    doubts = [
        Doubt(
            question=name,
            set=trace.set,
            id=trace.id,
            rater=str(who),
            kind=who.kind,
            label=label,
            likely=likely,
            doubt=float(doubt),
        )
        for trace, (doubt, _, name, who, label, likely) in zip(
            store.traces.read(ratings.keys[places]), shown, strict=True
        )
    ]
    looks = store.tuning.looks(version.rubric.name)
    return Doubts(rubric=str(version), doubts=doubts, found=len(ranked), looks=looks, batch=batch)


def _suspected(ratings: Ratings, question: Question, codes: Ints) -> tuple[Ints, Floats]:
    """Each trace's likeliest label, and the doubt about each of `codes` (rater, trace)."""
    labels = len(question.labels)
    if question.scale:  # Dawid-Skene knows no order, and has too few labels for each point
        likely = median(list(codes.astype(np.int16)), ratings).astype(np.int64)
        return likely, 0.5 + np.abs(codes - likely) / (labels - 1) / 2
    belief = dawid_skene(codes, labels)
    return belief.argmax(1), 1 - belief[np.arange(codes.shape[1]), codes.clip(0)]


def pick_for_review(
    workspace: Workspace, rubric: str, ids: Sequence[str] = (), *, selection: Selection = EVERYTHING
) -> ReviewSample:
    """A batch of these traces, or of all that are selected. Its answers enter no estimate."""
    if not ids and selection == EVERYTHING:
        raise InputError(
            f"name the traces to pick: by their ids, or with {flag('--where')} or {flag('--set')}"
        )
    store = workspace.store
    with store.transaction():
        ratings = read_ratings(workspace, rubric, selection)
        selected, keys = set(ratings.keys.tolist()), list[int]()
        for name in ids:
            found = {s: key for s, key in store.traces.with_id(name).items() if key in selected}
            if not found:
                raise InputError(f'no selected trace has the id "{name}"')
            if len(found) > 1:
                sets = listing(list(found))
                raise InputError(
                    f'the id "{name}" is in several sets ({sets}); choose with {flag("--set")}'
                )
            keys += found.values()
        readable = ratings.askable
        keys = [key for key in keys or selected if readable[np.searchsorted(ratings.keys, key)]]
        if not keys:
            raise InputError(f"no picked trace has any text that {ratings.version} reads")
        return _freeze(ratings, keys)


def _freeze(ratings: Ratings, keys: Sequence[int]) -> ReviewSample:
    # The order must tell nothing. It goes by names, since keys differ after an undo.
    luck = {t.key: uniform("pick", t.set, t.id) for t in ratings.store.traces.read(set(keys))}
    queue = sorted(luck, key=luck.__getitem__)
    members = [BatchMember(key, _STRATUM, 1.0, position) for position, key in enumerate(queue)]
    return freeze(ratings, members, {_STRATUM: len(queue)}, method=_STRATUM)


_LIKELY = "likely positive"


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
        members = [BatchMember(key, _LIKELY, 1.0, at) for at, key in enumerate(likeliest.tolist())]
        return freeze(ratings, members, {_LIKELY: int(left.sum())}, method="hand-picked")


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
