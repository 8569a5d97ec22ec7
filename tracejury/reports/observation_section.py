"""What the report says of one `observe`: rates by model, wordings, and what goes with awareness."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from tracejury.probing.probe import Manifest
from tracejury.reports import charts
from tracejury.stats.estimate import Estimate
from tracejury.steering.observations import Observation, billions


@dataclass(frozen=True)
class ObservationSection:
    observation: Observation
    size_charts: list[Markup]
    gap_chart: Markup
    probes: dict[str, Manifest]
    """By model, a probe of it for the awareness question."""


def observation_section(observation: Observation, probes: Sequence[Manifest]) -> ObservationSection:
    gaps = [(each.model, each.within_questions.gap, True) for each in observation.models]
    title = f"{observation.behaviour}: aware less unaware, within a question"
    titles = {observation.aware: observation.aware, observation.kind: "relevant share of aware"}
    return ObservationSection(
        observation,
        [charts.by_size(text, _by_size(observation, q)) for q, text in titles.items() if q],
        charts.intervals(title, gaps, percent=True, line=0),
        {probe.checkpoint: probe for probe in probes if probe.question == observation.aware},
    )


def _by_size(observation: Observation, question: str) -> dict[str, list[tuple[float, Estimate]]]:
    """From one source: the corrected rates if every model has one, else the first judge's."""
    rates = [r for r in observation.rates if (r.question, r.field) == (question, "model")]
    corrected = [r for r in rates if r.source == "corrected"]
    if not (corrected and all(r.rate.value is not None for r in corrected)):
        corrected = [r for r in rates if r.source == rates[0].source]
    chosen, curves = {r.by: r for r in corrected}, defaultdict(list)
    for each in observation.models:
        size, found = billions(each.size), chosen.get(each.model)
        if size and found and found.rate.value is not None:
            curves[f"{each.family or each.model} ({found.source})"].append((size, found.rate))
    return curves
