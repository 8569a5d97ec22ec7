"""`review sample --spans` and `--stale`: batches that go back over labels, and measure nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, zip_longest
from typing import Final, Literal

import numpy as np

from tracejury.annotate.labels.columns import MISSING, UNASKED
from tracejury.annotate.labels.follow_ups import EVERY_STALE, asked_alike
from tracejury.annotate.labels.gold import GoldSet
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import breakdown, read_ratings
from tracejury.annotate.review.sampling import ReviewSample, check_size, freeze
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Batch, BatchMember, Selection
from tracejury.core.store import Store
from tracejury.core.store.reviews import Proposal
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Mask


def sample_spans(
    workspace: Workspace,
    rubric: str,
    size: int,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
) -> ReviewSample:
    """Queues gold labels that have a span which no person has checked."""
    store = workspace.store
    with store.transaction():
        ratings = read_ratings(workspace, rubric, selection, hand_picked=True)
        checks = [batch for batch in ratings.batches if batch.purpose == "spans"]
        queued = {proposal for batch in checks for proposal in store.reviews.proposals(batch)}
        # A check shows the label, so it must not come before the trace's blind review.
        waiting = _unanswered(store, (batch for batch in ratings.batches if batch.blind))
        found: dict[int, list[Proposal]] = defaultdict(list)
        for name in ratings.named([question] if question else ()):
            gold_set = GoldSet(ratings, name, Reference(ratings))
            for place, spans in enumerate(gold_set.spans(range(len(ratings)))):
                gold, trace = gold_set.at(place), int(ratings.keys[place])
                if gold_set.copied_from(place):
                    continue
                if gold is None or trace in waiting or all(span.checked for span in spans):
                    continue
                read = ratings.questions[name].text_of(store.traces.get(trace))
                places = tuple(filter(None, map(read.offsets, spans)))
                proposal = Proposal(trace, name, gold.labels[0], places, gold.label is None)
                if places and proposal not in queued:
                    found[trace].append(proposal)
        if not found:
            raise InputError(
                f"no gold label under {ratings.version} has unchecked evidence, apart from traces "
                "that are queued already"
            )
        strata = dict.fromkeys(found, "unchecked spans")
        result = _draw(ratings, strata, "spans", size, seed, by)
        batch = store.batches.named(result.batch)
        drawn = (found[member.trace] for member in store.batches.queue(batch))
        store.reviews.propose(batch, chain.from_iterable(drawn))
    return result


def _unanswered(store: Store, batches: Iterable[Batch]) -> set[int]:
    waiting = set()
    for batch in batches:
        answered = {trace for trace, _, _ in store.reviews.answerers(batch)}
        waiting |= {member.trace for member in store.batches.queue(batch)} - answered
    return waiting


def sample_stale(
    workspace: Workspace,
    rubric: str,
    size: int,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
) -> ReviewSample:
    """Queues the reviewed traces that lack an answer which the rubric now needs."""
    with workspace.store.transaction():
        ratings = read_ratings(workspace, rubric, selection)
        lacking = [
            lacks_answer(ratings, name) for name in ratings.named([question] if question else ())
        ]
        stratum = EVERY_STALE if selection == EVERYTHING else f"{EVERY_STALE}, selected"
        strata = dict.fromkeys(ratings.keys[np.any(lacking, axis=0)].tolist(), stratum)
        if not strata:
            raise InputError(
                f"no label of a person is stale under {ratings.version}, and none is missing, "
                "apart from traces that are queued already"
            )
        return _draw(ratings, strata, "stale", size, seed, by)


def lacks_answer(ratings: Ratings, name: str) -> Mask:
    """The question was reworded, is new, or has come to apply since people answered."""
    store, alike = ratings.store, asked_alike(ratings.store, ratings.version, name)
    people = [key for key, rater in store.raters.all().items() if rater.kind == "human"]
    others = [v for v in store.rubrics.versions(ratings.version.rubric.name) if v.key not in alike]
    # Answers to a stale batch enter the figures, where hand-picked traces would bias them.
    unused = {batch.key for batch in ratings.batches if not batch.weighted}
    given = store.labels.given_by(people, others)
    reviewed = np.isin(ratings.keys, [trace for _, trace, batch in given if batch not in unused])
    code = (Reference(ratings).column(name) or ratings.blank("reference")).code
    lacking = (code == UNASKED) | (reviewed & (code == MISSING) & ratings.readable(name))
    redoing = (b for b in ratings.batches if b.purpose == "stale" and b.rubric_version in alike)
    return np.asarray(lacking & ~np.isin(ratings.keys, list(_unanswered(store, redoing))))


def _draw(
    ratings: Ratings,
    strata: Mapping[int, str],
    purpose: Literal["spans", "stale"],
    size: int,
    seed: int,
    by: str | None,
) -> ReviewSample:
    """Draws from each value of `by` in turn, and mixes the queue."""
    check_size(size)
    rng = np.random.default_rng([seed, len(ratings.batches)])
    if by is not None:
        values, codes = breakdown(ratings, by)
        value_of = dict(zip(ratings.keys.tolist(), (values[code] for code in codes), strict=True))
        strata = {trace: f"{by}={value_of[trace]!r}; {name}" for trace, name in strata.items()}
    piles: dict[str, list[int]] = defaultdict(list)
    for trace in rng.permutation(sorted(strata)).tolist():
        piles[strata[trace]].append(trace)
    if size < len(piles):
        raise InputError(
            f"a sample of {size} cannot cover {len(piles)} values of {flag('--by')}; raise "
            f"{flag('--size')}"
        )
    turns = chain.from_iterable(zip_longest(*piles.values()))
    drawn = rng.permutation([trace for trace in turns if trace is not None][:size]).tolist()
    taken = Counter(strata[trace] for trace in drawn)
    members = [
        BatchMember(
            trace, strata[trace], taken[strata[trace]] / len(piles[strata[trace]]), position
        )
        for position, trace in enumerate(drawn)
    ]
    sizes = {name: len(pile) for name, pile in sorted(piles.items())}
    method: Final = "hand-picked" if purpose == "stale" else "random"
    return freeze(ratings, members, sizes, seed=seed, method=method, purpose=purpose)
