"""The report's charts of one result, as matplotlib figures."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from tracejury.annotate.measure.analysis import Agreement, RateTable
from tracejury.annotate.rubrics.comparison import Comparison
from tracejury.core.errors import InputError
from tracejury.core.workspace import Workspace
from tracejury.probing.probe import Manifest, load_probe, probe_names
from tracejury.reports import result_charts
from tracejury.reports.charts import Chart
from tracejury.reports.result_charts import of_scan
from tracejury.steering.observation import OBSERVATIONS, Observation
from tracejury.steering.results import RESULTS, SCANS, Result, Scan


def charts(result: object) -> dict[str, Figure]:
    """By name, the figures of a result. One that would have nothing to show is left out.

    It takes what `measure_agreement`, `measure_rates`, `rubric_compare`, `probe_train`, `observe`,
    `steer_scan`, `steer_eval` and the interventions return; or a workspace, for all that it saved.
    """
    return {name: chart.figure() for name, chart in _charts(result) if chart}


def _charts(result: object) -> Iterator[tuple[str, Chart]]:
    match result:
        case Agreement():
            for name in dict.fromkeys(pair.question for pair in result.pairs):
                yield f"{name} kappa", result_charts.kappas(result, name)
                yield f"{name} calibration", result_charts.calibration(result, name)
        case RateTable():
            for name in dict.fromkeys(rate.question for rate in result.rates):
                yield name, result_charts.rates(result, name)
                yield f"{name} distribution", result_charts.distribution(result, name)
        case Comparison():
            yield "accuracy", result_charts.accuracy_changes(result)
        case Manifest():
            yield from result_charts.of_probe(result).items()
        case Result():
            yield from _by_title(
                *result_charts.dose_responses(result), result_charts.contrasts(result)
            )
        case Scan():
            yield from of_scan(result).items()
        case Observation():
            yield from _by_title(*result_charts.by_size(result))
            yield "gap", result_charts.gaps(result)
        case Workspace():
            yield from _saved(result)
        case _:
            raise InputError(
                f"there are no charts of a {type(result).__name__}; give a workspace, or a result "
                "such as that of measure_agreement, measure_rates or probe_train"
            )


def _by_title(*found: Chart) -> Iterator[tuple[str, Chart]]:
    """Settings that differ only in their rows have one title."""
    titles = [chart.title for chart in found]
    for place, chart in enumerate(found):
        earlier = titles[:place].count(chart.title)
        yield f"{chart.title} {earlier + 1}" if earlier else chart.title, chart


def _saved(workspace: Workspace) -> Iterator[tuple[str, Chart]]:
    saved: list[tuple[str, Manifest | Result | Observation | Scan]] = [
        *(("probe", load_probe(workspace, name).manifest) for name in probe_names(workspace)),
        *(("scan", each) for each in SCANS.load_all(workspace)),
        *(("experiment", each) for each in RESULTS.load_all(workspace)),
        *(("observation", each) for each in OBSERVATIONS.load_all(workspace)),
    ]
    for kind, result in saved:
        yield from ((f"{kind} {result.name}: {name}", chart) for name, chart in _charts(result))
