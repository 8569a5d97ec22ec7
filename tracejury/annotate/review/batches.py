"""Freezes a review batch of any kind, and says what is in it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from tracejury.annotate.labels.ratings import Ratings
from tracejury.core.errors import InputError
from tracejury.core.records import Member, Purpose, SamplingPlan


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
    members: Iterable[Member],
    sizes: Mapping[str, int],
    *,
    seed: int = 0,
    method: Literal["random", "hand-picked"] = "random",
    purpose: Purpose = "labels",
    adaptive: bool = False,
    plan: SamplingPlan | None = None,
) -> ReviewSample:
    """`sizes` says how many traces could be drawn in each stratum, in the order to list them."""
    store = ratings.store
    picked = method == "hand-picked" and purpose == "labels"
    with store.operations.record("review pick" if picked else "review sample") as operation:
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
