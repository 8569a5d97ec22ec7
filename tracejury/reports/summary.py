"""The report's first screen: each answer's rates and grades, and the axis to draw them on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.answers import MOST_SHARES, Headline
from tracejury.annotate.measure.phrases import largest_first
from tracejury.annotate.measure.rates import Rate
from tracejury.core.question import Kind, Question

_MOST_IN_FULL = 3
_MOST_ROWS_IN_FULL = 15
_SHARE_TOPS = (0.01, 0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1.0)
_STEPS = 4


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    is_share: bool

    @classmethod
    def of_shares(cls, rates: Iterable[Rate]) -> "Axis":
        """From zero to a round share that holds every interval."""
        highest = max((rate.rate.high or 0 for rate in rates), default=1)
        return cls(0, next((top for top in _SHARE_TOPS if highest <= top), 1), is_share=True)

    def place(self, value: float) -> str:
        """As a length in SVG."""
        return f"{(value - self.low) / (self.high - self.low):.2%}"

    def ticks(self) -> list[tuple[str, str]]:
        """Each one's place and text. A scale's are whole points."""
        values = [self.low + (self.high - self.low) * n / _STEPS for n in range(_STEPS + 1)]
        if self.is_share:
            return [(self.place(value), f"{100 * value:g}%") for value in values]
        return [(self.place(point), str(point)) for point in dict.fromkeys(map(round, values))]


@dataclass(frozen=True)
class Strip:
    """One rate or mean, as corrected and as each judge gives it. Undefined ones are left out."""

    label: str | None
    corrected: Rate | None
    raw: dict[str, Rate]


@dataclass(frozen=True)
class AnswerChart:
    answer: Headline
    kind: Kind
    strips: list[Strip]
    """One; or for a category, one for each of its commonest labels."""
    axis: Axis


@dataclass(frozen=True)
class Summary:
    charts: list[AnswerChart]

    @property
    def judges(self) -> list[str]:
        return sorted({grade.judge for chart in self.charts for grade in chart.answer.judges})

    @property
    def is_crowded(self) -> bool:
        """One screen has no room for a row for each judge of each question."""
        rows = sum(len(chart.strips) + len(chart.answer.judges) for chart in self.charts)
        count = len(self.charts)
        return count > _MOST_IN_FULL or (count > 1 and rows > _MOST_ROWS_IN_FULL)

    def by_axis(self) -> dict[tuple[Axis, bool], list[AnswerChart]]:
        """Those that can be one chart and one table: they have the same axis, and either all or
        none are of a category. Shares have a common axis here."""
        shares = Axis.of_shares(
            rate for chart in self.charts if chart.axis.is_share for rate in _rates(chart.strips)
        )
        groups: dict[tuple[Axis, bool], list[AnswerChart]] = {}
        for chart in self.charts:
            axis = shares if chart.axis.is_share else chart.axis
            groups.setdefault((axis, chart.kind == "category"), []).append(chart)
        return groups


def summary_of(analysis: Analysis) -> Summary:
    questions = analysis.ratings.questions
    return Summary(
        [
            _chart(answer, questions[answer.question], analysis.rows(answer.question).rates)
            for answer in analysis.answers()
        ]
    )


def _chart(answer: Headline, question: Question, rates: Sequence[Rate]) -> AnswerChart:
    judges = {grade.judge for grade in answer.judges}
    corrected = largest_first([rate for rate in rates if rate.source == "corrected"])
    raw = largest_first([rate for rate in rates if rate.source in judges])
    labels = list(dict.fromkeys(rate.label for rate in corrected or raw))[:MOST_SHARES]
    strips = [
        Strip(
            label if question.kind == "category" else None,
            next((rate for rate in corrected if rate.label == label), None),
            {rate.source: rate for rate in raw if rate.label == label},
        )
        for label in labels or [None]
    ]
    if question.kind == "score":
        axis = Axis(question.points[0], question.points[-1], is_share=False)
    else:
        axis = Axis.of_shares(_rates(strips))
    return AnswerChart(answer, question.kind, strips, axis)


def _rates(strips: Iterable[Strip]) -> list[Rate]:
    return [rate for strip in strips for rate in (strip.corrected, *strip.raw.values()) if rate]
