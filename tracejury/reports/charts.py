"""Charts, as figures, inline SVG or files. They know nothing of where their numbers come from."""

import io
import re
import textwrap
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tracejury.core.files import replacing
from tracejury.core.records import digest
from tracejury.core.words import counted
from tracejury.formats.tables.files import write_rows
from tracejury.stats.estimate import Estimate

INK, ACCENT, MUTED, BAND = "#23272e", "#0b63b6", "#7b8491", "#dfe3e9"
PALETTE = (ACCENT, "#c2570c", "#2e7d4f", "#8a4fb5", "#b3306b")
_STYLE: Any = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "tracejury",
    "text.parse_math": False,  # a rater's name may hold dollar signs
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef0f3",
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}
_LONGEST_LABEL, _MOST_ROWS = 48, 40
_FOOTNOTE_CHARACTERS_AN_INCH, _FOOTNOTE_LINE = 17, 0.14


@dataclass(frozen=True)
class Chart:
    """Drawn when it is asked for. One with nothing to show is false, and empty in a page."""

    title: str
    size: tuple[float, float]
    draw: Callable[[Any], None]
    numbers: Sequence[Mapping[str, object]]
    """As rows of a table. They are all there, also any that it has no room to draw."""
    shown: bool = True
    not_drawn: str = ""
    about: Mapping[str, str] = field(default_factory=dict)
    """What it must say of itself outside the report, such as its rubric and its reference."""

    def __bool__(self) -> bool:
        return self.shown and bool(self.numbers)

    def of(self, **about: str | None) -> "Chart":
        return replace(self, about={name: text for name, text in about.items() if text})

    def figure(self, *, alone: bool = True) -> Figure:
        about = [f"{name.capitalize()}: {text}." for name, text in self.about.items() if alone]
        width, height = self.size
        footnote = textwrap.wrap(
            _printable(" ".join([self.not_drawn, *about])).strip(),
            int(width * _FOOTNOTE_CHARACTERS_AN_INCH),
        )
        with _styled():
            size = (width, height + _FOOTNOTE_LINE * len(footnote))
            figure = Figure(figsize=size, layout="constrained")
            self.draw(figure.add_subplot())
            if footnote:
                figure.supxlabel("\n".join(footnote), x=0.01, ha="left", size=7, color=MUTED)
        return figure

    def save(self, path: Path, form: str) -> None:
        undated = {"CreationDate" if form == "pdf" else "Date": None}
        with _styled():
            self.figure().savefig(path, format=form, metadata=undated)

    def __html__(self) -> Markup:
        return _svg(self.title, self.figure(alone=False)) if self else Markup()


def _svg(title: str, figure: Figure) -> Markup:
    buffer = io.StringIO()
    with _styled():
        figure.savefig(
            buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type", "Format"))
        )
    svg = buffer.getvalue()
    svg = svg[svg.index("<svg") :]
    # Ids must differ between the charts of one page, and the page's own font should apply.
    prefix = digest(svg)[:6]
    svg = re.sub(
        r"<[^<>]+>", lambda tag: re.sub(r'( id="|url\(#|href="#)', rf"\g<1>c{prefix}", tag[0]), svg
    )
    return Markup('<figure role="img" aria-label="{}">{}</figure>').format(title, Markup(svg))


@contextmanager
def _styled() -> Iterator[None]:
    # The browser draws the text, so a glyph that matplotlib's own font lacks does not matter.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text)


def _short(label: str) -> str:
    label = _printable(label)
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def ends(estimate: Estimate) -> dict[str, float | None]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high}


def intervals(
    title: str,
    rows: Sequence[tuple[str, Estimate, bool]],
    *,
    percent: bool = False,
    line: float | None = None,
    most: float | None = 1.02,
) -> Chart:
    """A dot and its interval for each (label, estimate, whether to stress it) that is defined.

    `most` ends an axis that is not in percent.
    """
    defined = [row for row in rows if row[1].value is not None]
    shown, not_drawn = defined[:_MOST_ROWS], []
    if more := len(defined) - len(shown):
        not_drawn.append(f"{counted(more, 'more row')}, which the table and the CSV have")
    if undefined := len(rows) - len(defined):
        not_drawn.append(f"{counted(undefined, 'row')} without an estimate")

    def draw(axes: Any) -> None:
        for height, (_, each, stressed) in enumerate(shown):
            colour = ACCENT if stressed else MUTED
            axes.plot([each.low, each.high], [height, height], color=colour, linewidth=2)
            axes.plot([each.value], [height], "o", color=colour, clip_on=False)
        if line is not None:
            axes.axvline(line, color=MUTED, linewidth=0.8, linestyle="--")
        axes.set_yticks(range(len(shown)), [_short(label) for label, _, _ in shown])
        axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel=_short(title))
        axes.tick_params(axis="y", length=0)
        if percent:
            axes.xaxis.set_major_formatter(PercentFormatter(1))
            if line is None:  # shares, not changes
                axes.set_xlim(0, min(1, max(0.05, axes.get_xlim()[1])))
        else:
            axes.set_xlim(right=most)

    numbers = [{"row": label, **ends(each)} for label, each, _ in defined]
    footnote = f"Not drawn: {'; '.join(not_drawn)}." if not_drawn else ""
    return Chart(title, (5.2, 0.65 + 0.25 * len(shown)), draw, numbers, not_drawn=footnote)


def by_layer(curves: Mapping[str, Sequence[float]], chosen: int) -> Chart:
    def draw(axes: Any) -> None:
        for (name, values), colour in zip(curves.items(), (ACCENT, MUTED), strict=False):
            axes.plot(values, ".-", color=colour, label=name, clip_on=False)
        axes.axvline(chosen, color=PALETTE[1], linewidth=1, linestyle="--", label="chosen")
        axes.set(xlabel="layer (0 is the embeddings)", ylabel="on the dev split")
        axes.set_ylim(min(0.45, axes.get_ylim()[0]), 1.0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)

    numbers = [
        {"layer": layer, **dict(zip(curves, values, strict=True)), "chosen": layer == chosen}
        for layer, values in enumerate(zip(*curves.values(), strict=True))
    ]
    return Chart("Probe quality by layer", (4.6, 2.7), draw, numbers)


def calibration(curves: Mapping[str, Sequence[tuple[float, float, float]]]) -> Chart:
    """For each judge, (probability, share positive, share of traces) in each bin."""

    def draw(axes: Any) -> None:
        axes.plot([0, 1], [0, 1], color=BAND)
        handles = []
        for number, bins in enumerate(curves.values()):
            said, found, shares = zip(*bins, strict=True)
            colour, sizes = PALETTE[number % len(PALETTE)], [8 + 160 * s for s in shares]
            handles += axes.plot(said, found, color=colour, linewidth=0.8)
            axes.scatter(said, found, sizes, color=colour, alpha=0.7, clip_on=False)
        axes.set(xlabel="the judge's probability", ylabel="positive in the reference")
        axes.legend(handles, map(_short, curves), loc="lower left", bbox_to_anchor=(0, 1), ncols=3)

    numbers = [
        {"judge": judge, "probability": said, "positive": found, "share_of_traces": share}
        for judge, bins in curves.items()
        for said, found, share in bins
    ]
    return Chart("Calibration", (3.6, 2.7), draw, numbers)


def dose_response(
    measure: str, steered: Mapping[float, Estimate], random: Mapping[float, Sequence[float]]
) -> Chart:
    """A rate against alpha, over the band from the lowest to the highest random direction."""
    alphas = sorted(alpha for alpha, each in steered.items() if each.value is not None)

    def draw(axes: Any) -> None:
        spread = {alpha: rates for alpha, rates in sorted(random.items()) if rates}
        lows, highs = ([pick(rates) for rates in spread.values()] for pick in (min, max))
        axes.fill_between(list(spread), lows, highs, color=BAND, label="random directions")
        for alpha, rates in spread.items():
            axes.plot([alpha] * len(rates), rates, "_", color=MUTED, markersize=9)
        for alpha in alphas:
            axes.plot([alpha] * 2, [steered[alpha].low, steered[alpha].high], color=ACCENT)
        axes.plot(alphas, [steered[a].value for a in alphas], "o-", color=ACCENT, label="probe")
        axes.set(xlabel="alpha", ylabel=_short(measure))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    numbers = [{"direction": "probe", "alpha": a, **ends(steered[a])} for a in alphas]
    numbers += [
        {"direction": "random", "alpha": alpha, "value": rate, "low": None, "high": None}
        for alpha, rates in sorted(random.items())
        for rate in rates
    ]
    return Chart(f"{measure} by alpha", (3.7, 2.6), draw, numbers, len(alphas) > 1)


def by_size(measure: str, curves: Mapping[str, Sequence[tuple[float, Estimate]]]) -> Chart:
    """For each family, a rate against billions of parameters."""

    def draw(axes: Any) -> None:
        handles = []
        for number, points in enumerate(curves.values()):
            colour, sizes = PALETTE[number % len(PALETTE)], [size for size, _ in points]
            handles += axes.plot(sizes, [each.value for _, each in points], "o-", color=colour)
            for size, each in points:
                axes.plot([size] * 2, [each.low, each.high], color=colour)
        axes.set(xscale="log", xlabel="billions of parameters", ylabel=_short(measure))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(handles, map(_short, curves), loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    numbers = [
        {"family": family, "billions": size, **ends(each)}
        for family, points in curves.items()
        for size, each in points
    ]
    return Chart(f"{measure} by size", (4.8, 3.1), draw, numbers, len(numbers) > 1)


_LONGEST_NAME = 60


def write_figures(folder: Path, charts: Iterable[tuple[str, Chart]]) -> None:
    """Each is named by its place in the report and its title. Other files there are left alone."""
    taken = Counter[str]()
    for place, chart in charts:
        if not chart:
            continue
        name = re.sub(r"\W+", "-", f"{place} {chart.title}".casefold())[:_LONGEST_NAME].strip("-")
        taken[name] += 1
        if taken[name] > 1:
            name += f".{taken[name]}"
        for form in ("pdf", "svg"):
            with replacing(folder / f"{name}.{form}") as partial:
                chart.save(partial, form)
        rows = [{**row, **chart.about} for row in chart.numbers]
        write_rows(folder / f"{name}.csv", dict.fromkeys(rows[0], str), rows)
