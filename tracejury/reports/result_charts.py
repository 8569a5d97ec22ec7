"""The charts of each kind of result. The report and Python show the same ones."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from matplotlib.ticker import FixedLocator

from tracejury.annotate.measure.analysis import Agreement, Measured, RateTable
from tracejury.annotate.measure.by_value import value_tables
from tracejury.annotate.measure.rates import Rate
from tracejury.annotate.rubrics.comparison import Comparison
from tracejury.probing.probe import Manifest
from tracejury.reports import charts
from tracejury.reports.charts import ACCENT, BAND, MUTED, PALETTE, Chart
from tracejury.stats.estimate import Estimate
from tracejury.steering.experiment import NO_JUDGE
from tracejury.steering.findings import leading
from tracejury.steering.observation import Observation, billions
from tracejury.steering.results import Dose, Result, Scan

_STYLES = ("-", "--", ":", "-.")
_TICKS = (0.03, 0.1, 0.3, 1, 3, 10)


def of_scan(scan: Scan) -> dict[str, Chart]:
    curves: dict[str, list[Dose]] = defaultdict(list)
    for dose in scan.doses:
        curves[str(dose.where)].append(dose)
    chosen = {name: each for name, each in curves.items() if any(d.chosen for d in each)}
    found: dict[str, Chart] = {}
    for is_edit in (True, False):  # their alphas do not compare
        own = {name: doses for name, doses in curves.items() if bool(doses[0].rows) == is_edit}
        alpha = "relative alpha" if scan.relative and not is_edit else "alpha"
        if own:
            found["gaps of addition" if found else "gaps"] = _gaps(own, alpha)
        found |= {name: _parts(name, own[name], alpha) for name in chosen if name in own}
    return {
        name: chart.of(rubric=scan.rubric, probe=scan.probe, selection=scan.selection)
        for name, chart in found.items()
    }


def _gaps(curves: dict[str, list[Dose]], alpha: str) -> Chart:
    every = [dose for doses in curves.values() for dose in doses]

    def draw(axes: Any) -> None:
        place = _axes(axes, every, alpha, "gap: positive minus negative spans")
        random = defaultdict(list, {0.0: [0.0]})
        for dose in (each for each in every if each.control):
            random[dose.alpha].append(_gap(dose))
        lows, highs = ([pick(random[a]) for a in sorted(random)] for pick in (min, max))
        across = [place[a] for a in sorted(random)]
        axes.fill_between(across, lows, highs, color=BAND, label="random directions")
        axes.plot(across * 2, lows + highs, "_", color=MUTED, markersize=9)
        for number, (name, doses) in enumerate(curves.items()):
            style, hue = divmod(number, len(PALETTE))
            colour, own = PALETTE[hue], [dose for dose in doses if not dose.control]
            line = sorted([(place[0], 0.0), *((place[d.alpha], _gap(d)) for d in own)])
            axes.plot(*zip(*line, strict=True), _STYLES[style % 4], color=colour, label=name)
            for dose in own:
                mark, size = ("*", 13) if dose.chosen else ("x", 5) if dose.damaging else ("o", 4)
                axes.plot(place[dose.alpha], _gap(dose), mark, color=colour, markersize=size)
        axes.plot([], [], "*", color=MUTED, markersize=10, label="chosen")
        axes.plot([], [], "x", color=MUTED, label="damages the text")
        _fit_scale(axes)
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))

    return Chart("Gap by setting", (6.6, max(3.2, 0.2 * len(curves) + 1)), draw, _numbers(every))


def _parts(name: str, doses: list[Dose], alpha: str) -> Chart:
    def draw(axes: Any) -> None:
        place = _axes(axes, doses, f"{alpha}, at {name}", "change in nats a token")
        for part, colour in (("positive", ACCENT), ("negative", PALETTE[1]), ("other", MUTED)):
            own = [d for d in doses if not d.control and getattr(d, part) is not None]
            line = sorted([(place[0], 0.0), *((place[d.alpha], getattr(d, part)) for d in own)])
            if own:
                axes.plot(*zip(*line, strict=True), ".-", color=colour, label=part)
        _fit_scale(axes)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)

    steered = [dose for dose in doses if not dose.control]
    return Chart(f"Log-probabilities at {name}", (4.4, 3.0), draw, _numbers(steered))


def _numbers(doses: list[Dose]) -> list[dict[str, object]]:
    names = (
        "condition",
        "layer",
        "last_layer",
        "rows",
        "alpha",
        "control",
        "positive",
        "negative",
        "other",
    )
    return [
        {name: getattr(dose, name) for name in (*names, "damaging", "chosen")} | {"gap": _gap(dose)}
        for dose in doses
    ]


def _gap(dose: Dose) -> float:
    return dose.positive - dose.negative


def _axes(axes: Any, doses: list[Dose], across: str, up: str) -> dict[float, int]:
    """Returns each alpha's place."""
    alphas = sorted({0.0, *(dose.alpha for dose in doses)})
    axes.set_xticks(
        range(len(alphas)), [f"{a:g}" for a in alphas], rotation=90 * (len(alphas) > 11)
    )
    axes.axhline(0, color=MUTED, linewidth=0.8)
    axes.set(xlabel=across, ylabel=up)
    return {alpha: place for place, alpha in enumerate(alphas)}


def _fit_scale(axes: Any) -> None:
    """Damage is far larger than any effect, so a chart with large values is logarithmic."""
    if max(map(abs, axes.dataLim.intervaly)) > _TICKS[2]:
        axes.set_yscale("symlog", linthresh=_TICKS[0], linscale=0.5)
        axes.yaxis.set_major_locator(FixedLocator([0, *_TICKS, *(-tick for tick in _TICKS)]))
        axes.yaxis.set_major_formatter("{x:g}")


def _of(chart: Chart, result: Measured) -> Chart:
    return chart.of(rubric=result.rubric, reference=result.reference, selection=result.selection)


def kappas(agreement: Agreement, question: str) -> Chart:
    """Those against the reference, or without any, those between raters."""
    pairs = [p for p in agreement.pairs if p.question == question]
    shown = [p for p in pairs if p.b == "reference"] or [p for p in pairs if not p.repeats]
    rows = [(f"{p.a} – {p.b}", p.leading[1], p.b == "reference") for p in shown]
    title = shown[0].leading[0] if shown else "kappa"
    return _of(charts.intervals(title, rows, line=0), agreement)


def calibration(agreement: Agreement, question: str) -> Chart:
    curves = {
        pair.a: [(b.probability, b.positive, b.share) for b in pair.scores.calibration]
        for pair in agreement.pairs
        if (pair.question, pair.b) == (question, "reference")
        and pair.scores
        and pair.scores.calibration
    }
    return _of(charts.calibration(curves), agreement)


def rates(table: RateTable, question: str, positive: str = "positive labels") -> Chart:
    """Of many values, each one's leading figure is drawn first, in the order of their table."""
    own = [rate for rate in table.rates if rate.question == question]
    rows = _in_order(own)
    if tables := value_tables(own, []):
        first = [row.leading for each in tables for row in each.rows if row.leading]
        drawn = set(first)
        rows = first + [rate for rate in rows if rate not in drawn]
    if own and own[0].kind == "score":
        return _of(charts.intervals("mean score", _rate_rows(rows), most=None), table)
    title = "share of traces" if own and own[0].label else f"share of {positive}"
    return _of(charts.intervals(title, _rate_rows(rows), percent=True), table)


def distribution(table: RateTable, question: str) -> Chart:
    """A score's corrected shares, or without them the judges'."""
    own = [r for r in table.distributions if r.question == question]
    corrected = [r for r in own if r.source == "corrected" and r.rate.value is not None]
    rows = _rate_rows(_in_order(corrected or own))
    return _of(charts.intervals("share of each score", rows, percent=True), table)


def _in_order(rates: list[Rate]) -> list[Rate]:
    labels = list(dict.fromkeys(rate.label for rate in rates))
    return sorted(rates, key=lambda rate: (labels.index(rate.label), rate.by or ""))


def _rate_rows(rates: list[Rate]) -> list[tuple[str, Estimate, bool]]:
    return [
        (
            " · ".join(x for x in (r.label, r.by, r.source) if x is not None),
            r.rate,
            r.source == "corrected",
        )
        for r in rates
    ]


def accuracy_changes(comparison: Comparison) -> Chart:
    """Of a score it is the change in distance, by which that is decided."""
    compared = comparison.comparisons
    if compared and all(each.distance for each in compared):
        rows = [(f"{c.judge} · {c.question}", c.measures()[0][1].change, True) for c in compared]
        chart = charts.intervals("change in points from the reference", rows, line=0, most=None)
    else:
        rows = [(f"{c.judge} · {c.question}", c.accuracy.change, True) for c in compared]
        chart = charts.intervals("change in accuracy", rows, percent=True, line=0)
    return chart.of(
        rubric=f"{comparison.a} to {comparison.b}",
        reference=comparison.reference,
        selection=comparison.selection,
    )


def of_probe(probe: Manifest) -> dict[str, Chart]:
    curves = {
        "AUROC": [layer.auroc for layer in probe.layers],
        "balanced accuracy": [layer.accuracy for layer in probe.layers],
    }
    rows = [
        ("probe", (probe.all_test or probe).auroc, True),
        *((c.name, c.auroc, False) for c in probe.controls),
    ]
    spans = sum(count for split in probe.spans.values() for count in split.values())
    labels = f"{spans - probe.from_people:,} of {spans:,} spans are model-labelled"
    labels = labels if probe.rubric else f"classes by {probe.question}"
    found = {
        "layers": charts.by_layer(curves, probe.layer),
        "controls": charts.intervals("AUROC on test", rows, line=0.5),
    }
    return {
        name: chart.of(rubric=probe.rubric, labels=labels, selection=probe.selection)
        for name, chart in found.items()
    }


def _of_saved(chart: Chart, result: Result | Observation, sources: Iterable[str]) -> Chart:
    """`sources` are judges, `corrected` or `parsed`."""
    said = {"corrected": f"corrected by {result.reference or 'review'}", NO_JUDGE: "parsed"}
    labels = [said.get(source, f"model-labelled by {source}") for source in dict.fromkeys(sources)]
    rubrics = ", ".join(result.rubrics)
    return chart.of(rubric=rubrics, labels=", ".join(labels), selection=result.selection)


def dose_responses(result: Result) -> list[Chart]:
    """For each measure, and each layer and row count that has controls."""
    effects, curves = result.sweep or result.effects, []
    controlled = dict.fromkeys(each.where for each in result.conditions if each.control)
    for measure in dict.fromkeys(effect.measure for effect in effects):
        rates = {name: effect.rate for name, effect in leading(effects, measure).items()}
        base = rates.get(result.conditions[0].name)
        if base is None or base.value is None:
            continue
        for setting in controlled:
            steered, random = {0.0: base}, defaultdict(list, {0.0: [base.value]})
            for each in result.conditions:
                if each.alpha and each.where == setting and each.name in rates:
                    if not each.control:
                        steered[each.alpha] = rates[each.name]
                    elif (value := rates[each.name].value) is not None:
                        random[each.alpha].append(value)
            title = measure if len(controlled) == 1 else f"{measure}, {setting}"
            chart = charts.dose_response(title, steered, random)
            sources = (effect.source for effect in leading(effects, measure).values())
            curves.append(_of_saved(chart, result, sources))
    return curves


def contrasts(result: Result) -> Chart:
    """For a sentence intervention, which has no doses: each arm against each of its baselines."""
    rows = [
        (f"{arm} minus {contrast.baseline}", contrast.change, contrast is effect.contrasts[0])
        for arm, effect in leading(result.effects, result.target).items()
        for contrast in effect.contrasts
    ]
    title = f"change in {result.target}"
    chart = charts.intervals(title, [] if result.probe else rows, percent=True, line=0)
    sources = (effect.source for effect in leading(result.effects, result.target).values())
    return _of_saved(chart, result, sources)


def by_size(observation: Observation) -> list[Chart]:
    titles = {observation.aware: observation.aware, observation.kind: "relevant share of aware"}
    found = [charts.by_size(text, _sized(observation, q)) for q, text in titles.items() if q]
    return [_of_saved(each, observation, (r.source for r in observation.rates)) for each in found]


def gaps(observation: Observation) -> Chart:
    rows = [(each.model, each.within_questions.gap, True) for each in observation.models]
    title = f"{observation.behaviour}: aware minus unaware, within a question"
    return charts.intervals(title, rows, percent=True, line=0).of(
        rubric=", ".join(observation.rubrics),
        labels="model-labelled, except where a person reviewed",
        selection=observation.selection,
    )


def _sized(observation: Observation, question: str) -> dict[str, list[tuple[float, Estimate]]]:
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
