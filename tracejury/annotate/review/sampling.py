"""`review sample`: draws a random batch with known chances, and freezes a batch of any kind."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, compress
from typing import Literal

import numpy as np

from tracejury.annotate.labels.erased_traces import places_as_members
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.subsets import subset_of
from tracejury.annotate.review.population import Forecast, Population
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, BatchMember, Purpose, SamplingPlan, Selection, digest
from tracejury.core.workspace import Workspace


@dataclass(frozen=True)
class DrawnTrace:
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
    """`population` is what could be drawn of the `selected` traces: for a random sample, those
    that have text and that no earlier batch drew."""

    batch: str
    rubric: str
    selected: int
    population: int
    strata: list[Stratum]
    traces: list[DrawnTrace]


def check_size(size: int) -> None:
    if size < 1:
        raise InputError("a review sample needs a size of at least 1")


def freeze(
    ratings: Ratings,
    members: Iterable[BatchMember],
    sizes: Mapping[str, int],
    *,
    seed: int = 0,
    method: Literal["random", "hand-picked"] = "random",
    purpose: Purpose = "labels",
    adaptive: bool = False,
    plan: SamplingPlan | None = None,
    command: str | None = None,
) -> ReviewSample:
    """`sizes` says how many traces could be drawn in each stratum, in the order to list them."""
    store = ratings.store
    picked = method == "hand-picked" and purpose == "labels"
    command = command or ("review pick" if picked else "review sample")
    with store.operations.record(command) as operation:
        version = ratings.record_version()
        batch = store.batches.add(
            version,
            members,
            seed=seed,
            method=method,
            blind=purpose != "spans",
            purpose=purpose,
            adaptive=adaptive,
            plan=plan,
        )
        operation.about = f"{batch.name} of {batch.size:,} traces"
    queue = store.batches.queue(batch)
    taken = Counter(member.stratum for member in queue)
    traces = zip(store.traces.read(member.trace for member in queue), queue, strict=True)
    return ReviewSample(
        batch=batch.name,
        rubric=str(version),
        selected=len(ratings),
        population=sum(sizes.values()),
        strata=[Stratum(name, count, taken[name]) for name, count in sizes.items()],
        traces=[DrawnTrace(trace.id, trace.set, m.stratum, m.probability) for trace, m in traces],
    )


def sample_for_review(
    workspace: Workspace,
    rubric: str,
    size: int,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
    adaptive: bool = False,
    forecast: Forecast | None = None,
) -> ReviewSample:
    """Draws and freezes a batch. A later batch extends the earlier ones, and repeats no trace."""
    check_size(size)
    with workspace.store.transaction():  # two batches drawn at once must not share traces
        subset = subset_of(workspace, selection, rubric)
        subset.require_typical()
        ratings = Ratings(workspace, rubric, subset.selection)
        population = Population(ratings, question=question, by=by, forecast=forecast)
        # Hashed, or data simulated with the same seed would share the draw's random numbers.
        rng = np.random.default_rng(int(digest("review", int(seed), len(ratings.batches)), 16))
        queue, strata = population.draw(size, rng), population.strata(size)
        if size > len(queue):
            log.warning("only %d traces are left to draw", len(queue))
        if not (population.judged or forecast):
            log.warning("no judge has labels under %s, so the sample is uniform", ratings.version)
        position = {at: number for number, at in enumerate(queue.tolist())}
        keys, chances = ratings.keys[population.eligible], population.chances(size).tolist()
        names = [strata.names[code] for code in strata.code.tolist()]
        # Traces drawn before are members too, with no chance: estimates need their new stratum.
        members = map(
            BatchMember, keys.tolist(), names, chances, map(position.get, range(len(keys)))
        )
        places = list(places_as_members(workspace.store, ratings.version.rubric.name, keys, names))
        sizes = Counter(compress(names, chances))
        bands = {name: sizes[name] for name in strata.names if name in sizes}
        listed = bands if forecast else dict(sizes.most_common())
        plan = SamplingPlan(selection=str(selection), by_judges=strata.by_judges, by_field=by)
        return freeze(
            ratings,
            chain(members, places),
            listed,
            seed=seed,
            adaptive=adaptive or bool(forecast),
            plan=plan,
        )
