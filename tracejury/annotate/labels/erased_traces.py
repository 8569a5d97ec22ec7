"""The empty places that erased traces leave in random batches.

Leaving them out would assume that the erased traces were like the others. So they count as "can't
tell", for which an interval allows any label. A place has no metadata and no labels. To be sorted
by those, it takes them from a *donor*: a random trace of the same set, model and condition.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tracejury.annotate.labels.columns import UNSURE, Column
from tracejury.core.records import BatchMember, Selection, uniform
from tracejury.core.store import Store
from tracejury.stats.estimate import Ints, Mask

KEPT_FIELDS = frozenset({"set", "group", "split", "model", "revision", "condition", "finish"})
"""What a place still has."""


def donors_of(store: Store, places: Sequence[int]) -> dict[int, int]:
    """By place. One whose set has no trace left has none."""
    erased = list(store.traces.read(sorted(places)))
    if not erased:
        return {}
    sets = Selection(tuple({trace.set for trace in erased}))
    fields = [store.traces.values(sets, name) for name in ("set", "model", "condition")]
    alike: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
    for key in sorted(fields[0]):
        values = tuple(field[key] for field in fields)
        alike[values].append(key)
        alike[values[:1]].append(key)
    donors = {}
    for number, place in enumerate(erased):
        if candidates := alike[place.set, place.model, place.condition] or alike[place.set,]:
            donors[place.key] = candidates[int(uniform("donor", number) * len(candidates))]
    return donors


def fill_empty_places(
    column: Column, *, empty: Mask, draws: Sequence[Mask], sets: Ints, readable: Mask
) -> None:
    """For a rater who has blind answers on the rest of a place's batch, or on all of its set."""
    if column.stage != "blind":
        return
    answered, asked = column.answered & ~empty, empty & readable
    whole = (np.bincount(sets, readable & ~empty & ~answered) == 0) & (
        np.bincount(sets, answered) > 0
    )
    column.code[asked & whole[sets]] = UNSURE
    for drawn in draws:
        if (answered & drawn).any():
            column.code[asked & drawn] = UNSURE
            column.sampled[asked & drawn] = column.sampled[answered & drawn].any()


def places_as_members(
    store: Store, rubric: str, traces: Ints, strata: Sequence[str]
) -> Iterator[BatchMember]:
    """The places in a new round, which has put these `traces` in these `strata`.

    A place left out of it would stand for itself alone, and the traces that were drawn beside it
    for all the rest. It has no labels to go by, so the places of a set and stratum are spread over
    the new strata as the other traces of that set and stratum are.
    """
    places = {t.key: t.set for t in store.traces.read(store.batches.empty_places(rubric))}
    if not places:
        return
    sets = store.traces.values(Selection(tuple(set(places.values()))), "set")
    new = dict(zip(traces.tolist(), strata, strict=True))
    for batch in reversed([batch for batch in store.batches.all(rubric) if batch.measures]):
        empty, others = defaultdict(list), defaultdict(list)
        for trace, stratum, _ in store.batches.population(batch):
            if trace in places:
                empty[places.pop(trace), stratum].append(trace)
            elif trace in sets:
                others[sets[trace], stratum].append(new.get(trace, ""))
        for cell, keys in empty.items():
            names = sorted(others[cell]) or [""]
            for number, key in enumerate(sorted(keys)):
                if name := names[int((number + 0.5) * len(names) / len(keys))]:
                    yield BatchMember(key, name, 0.0, None)
