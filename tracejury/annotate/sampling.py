"""`review sample`: disagreements, and a calibration sample of agreements, with known chances."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from tracejury.annotate.design import Design
from tracejury.annotate.ratings import Column, Ratings
from tracejury.annotate.strata import Strata, stratify
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Member, Selection, digest
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.posterior import compact
from tracejury.stats.sampling import draw


@dataclass(frozen=True)
class Drawn:
    id: str
    set: str
    stratum: str
    probability: float


@dataclass(frozen=True)
class Stratum:
    name: str
    population: int
    drawn: int


@dataclass(frozen=True)
class ReviewSample:
    """`population` leaves out the traces that earlier batches drew."""

    batch: str
    rubric: str
    population: int
    strata: list[Stratum]
    traces: list[Drawn]


def sample_for_review(
    workspace: Workspace,
    rubric: str,
    size: int,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
) -> ReviewSample:
    """Draws and freezes a batch. A later batch extends the earlier ones, and repeats no trace."""
    if size < 1:
        raise InputError("a review sample needs a size of at least 1")
    store = workspace.store
    with store.transaction():  # two batches drawn at once must not share traces
        ratings = Ratings(workspace, rubric, selection)
        # Hashed, or data simulated with the same seed would share the draw's random numbers.
        rng = np.random.default_rng(int(digest("review", int(seed), len(ratings.batches)), 16))
        new = draw_round(ratings, size, rng, question=question, by=by)
        if size > len(new.queue):
            log.warning("only %d traces are left to draw", len(new.queue))
        if new.uniform:
            log.warning("no judge has labels under %s, so the sample is uniform", ratings.version)
        position = {at: number for number, at in enumerate(new.queue.tolist())}
        # Traces drawn before are members too, with no chance: estimates need their new stratum.
        members = [
            Member(key, new.strata.named(at), float(new.chance[at]), position.get(at))
            for at, key in enumerate(ratings.keys[new.eligible].tolist())
        ]
        batch = store.batches.add(ratings.record_version(), members, seed=seed)

    queue = store.batches.queue(batch)
    sizes = Counter(member.stratum for member in members if member.probability)
    taken = Counter(member.stratum for member in queue)
    traces = zip(store.traces.read(member.trace for member in queue), queue, strict=True)
    return ReviewSample(
        batch=batch.name,
        rubric=str(ratings.version),
        population=sizes.total(),
        strata=[Stratum(name, count, taken[name]) for name, count in sizes.most_common()],
        traces=[Drawn(trace.id, trace.set, m.stratum, m.probability) for trace, m in traces],
    )


@dataclass(frozen=True)
class Round:
    """A draw that is not frozen yet. All but `eligible` index the eligible traces."""

    eligible: Mask
    strata: Strata
    chance: Floats
    queue: Ints
    uniform: bool
    """There was no judge to stratify by."""


def draw_round(
    ratings: Ratings,
    size: int,
    rng: np.random.Generator,
    *,
    question: str | None = None,
    by: str | None = None,
) -> Round:
    eligible = np.asarray(np.any([ratings.applies(name) for name in ratings.questions], axis=0))
    if not eligible.any():
        raise InputError(f"no selected trace has text in a field that {ratings.version} reads")
    available = np.flatnonzero(~ratings.drawn[eligible])
    if not len(available):
        raise InputError("earlier batches have drawn every one of these traces")

    def within(column: Column) -> Column:
        probability = None if column.probability is None else column.probability[eligible]
        return replace(column, code=column.code[eligible], probability=probability)

    design = Design(ratings)
    said = {
        # Labels that exist only where earlier batches drew say nothing of the other traces.
        name: (
            ratings.version.rubric.question(name),
            [within(c) for c in ratings.judges(name) if not design.follows_review(name, c)],
        )
        for name in ([question] if question else ratings.questions)
    }
    parts = None
    if by is not None:
        values, codes = ratings.values(by)
        code = codes[eligible]
        parts = Strata.of([code], lambda at: f"{by}={values[code[at]]!r}")
    strata = stratify(said, size, parts, int(eligible.sum()))
    picked, chances = draw(compact(strata.code[available])[1], size, rng)
    chance = np.zeros(len(strata.code))
    chance[available] = chances
    uniform = not any(columns for _, columns in said.values())
    return Round(eligible, strata, chance, available[picked], uniform)
