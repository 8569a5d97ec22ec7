"""The charts of a scan: every setting's gap, and the chosen ones beside random directions."""

from collections import defaultdict
from typing import Any

from matplotlib.ticker import FixedLocator

from tracejury.reports.charts import ACCENT, BAND, MUTED, PALETTE, Chart
from tracejury.steering.scans import Dose, Scan

_STYLES = ("-", "--", ":", "-.")
_TICKS = (0.03, 0.1, 0.3, 1, 3, 10)


def of_scan(scan: Scan) -> dict[str, Chart]:
    curves: dict[str, list[Dose]] = defaultdict(list)
    for dose in scan.doses:
        curves[f"layer {dose.layer}" + f", {dose.rows} rows" * bool(dose.rows)].append(dose)
    chosen = {name: each for name, each in curves.items() if any(d.chosen for d in each)}
    alpha = "relative alpha" if scan.relative else "alpha"
    found = {"gaps": _gaps(curves, alpha)} | {n: _parts(n, d, alpha) for n, d in chosen.items()}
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
    names = ("condition", "layer", "rows", "alpha", "control", "positive", "negative", "other")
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
