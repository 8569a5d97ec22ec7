"""What the report says of an observation, and of an experiment."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from tracejury.core.records import Trace
from tracejury.core.store import Store
from tracejury.probing.probe import Manifest
from tracejury.reports import result_charts
from tracejury.reports.charts import Chart
from tracejury.reports.excerpts import Fragment, pieces
from tracejury.steering.experiment import Effect
from tracejury.steering.observation import Observation
from tracejury.steering.reply_pairs import reply_pairs
from tracejury.steering.results import Result


@dataclass(frozen=True)
class ObservationSection:
    observation: Observation
    size_charts: list[Chart]
    gap_chart: Chart
    probes: dict[str, Manifest]
    """By model, a probe of it for the awareness question."""


def observation_section(observation: Observation, probes: Sequence[Manifest]) -> ObservationSection:
    return ObservationSection(
        observation,
        result_charts.by_size(observation),
        result_charts.gaps(observation),
        {probe.checkpoint: probe for probe in probes if probe.question == observation.aware},
    )


_KEPT_SHOWN = 400


@dataclass(frozen=True)
class Grid:
    """One suite: a row for each measure and variant, and a column for each condition."""

    suite: str
    conditions: list[str]
    rows: dict[tuple[str, str, str], dict[str, Effect]]


@dataclass(frozen=True)
class BeforeAndAfter:
    baseline: str
    condition: str
    prompt: str
    texts: list[dict[str, list[Fragment]]]


@dataclass(frozen=True)
class ExperimentSection:
    result: Result
    grids: list[Grid]
    sweep: list[Grid]
    charts: list[Chart]
    contrasts: Chart
    examples: list[BeforeAndAfter]


def experiment_section(store: Store, result: Result) -> ExperimentSection:
    return ExperimentSection(
        result,
        _grids(result.effects),
        _grids(result.sweep),
        result_charts.dose_responses(result),
        result_charts.contrasts(result),
        _examples(store, result),
    )


def _grids(effects: list[Effect]) -> list[Grid]:
    grids: dict[str, Grid] = {}
    for effect in effects:
        grid = grids.setdefault(effect.suite, Grid(effect.suite, [], defaultdict(dict)))
        if effect.condition not in grid.conditions:
            grid.conditions.append(effect.condition)
        grid.rows[effect.measure, effect.source, effect.variant or "all"][effect.condition] = effect
    return list(grids.values())


def _shown(store: Store, trace: Trace) -> dict[str, list[Fragment]]:
    """A continuation comes after the end of what was kept, and what was inserted."""
    texts, facts = {}, trace.metadata
    if trace.parent and (key := store.traces.find(facts.get("parent_set", ""), trace.parent)):
        kept = store.traces.get(key).reasoning[: facts["kept"]]
        shown = f"…{kept[-_KEPT_SHOWN:]}" if len(kept) > _KEPT_SHOWN else kept
        texts["up to the cut"] = [Fragment(shown), Fragment(facts["inserted"], "inserted")]
    return texts | {"reasoning": pieces(trace.reasoning, []), "answer": pieces(trace.answer, [])}


def _examples(store: Store, result: Result) -> list[BeforeAndAfter]:
    return [
        BeforeAndAfter(
            before.condition or "",
            after.condition or "",
            before.prompt[:1000],
            [_shown(store, before), _shown(store, after)],
        )
        for before, after in reply_pairs(store, result)
    ]
