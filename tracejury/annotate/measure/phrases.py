"""Estimates and labels as they stand in a sentence."""

from collections.abc import Sequence

from tracejury.annotate.measure.rates import Rate
from tracejury.core.question import Member, Question
from tracejury.core.words import counted
from tracejury.stats.estimate import Estimate


def largest_first(rates: Sequence[Rate]) -> list[Rate]:
    """Those that are defined."""
    defined = (rate for rate in rates if rate.rate.value is not None)
    return sorted(defined, key=lambda rate: -(rate.rate.value or 0))


def positive_labels(question: Question) -> str:
    labels = [question.label] if isinstance(question, Member) else question.positive
    return " or ".join(f'"{label}"' for label in labels)


def counted_label(question: Question, rate: Rate) -> str:
    """The label whose share a rate is."""
    return positive_labels(question) if question.positive else f'"{rate.label}"'


def number(rate: Rate, value: float | None = None) -> str:
    """The rate's value, or another on its scale."""
    value = rate.rate.value if value is None else value
    return f"{value:z.2f}" if rate.kind == "score" else f"{value:z.1%}"


def interval(rate: Rate, *, margin: bool = False) -> str:
    """` (30.0% to 42.0%, a margin of 6.0 points)`, or nothing for an exact figure."""
    low, high = rate.rate.low, rate.rate.high
    if rate.rate.exact or low is None or high is None:
        return ""
    ends = f"{number(rate, low)} to {number(rate, high)}"
    half = (high - low) / 2
    size = f"{half:.2f}" if rate.kind == "score" else f"{100 * half:.1f}"
    return f" ({ends}, a margin of {size} points)" if margin else f" ({ends})"


def with_range(found: Estimate, form: str) -> str:
    """`0.70 (0.61 to 0.78)`. All three are rounded alike, so the value stays in its range."""
    value, low, high = (format(each, form) for each in (found.value, found.low, found.high))
    return value if low == high else f"{value} ({low.removesuffix('%')} to {high})"


def share(found: Estimate) -> str:
    return with_range(found, share_form(found))


def share_form(found: Estimate) -> str:
    """In whole percent, unless that would read as none or as all."""
    ends = (found.value or 0, found.high or 0)
    nearly = any(1e-9 < min(each, 1 - each) < 0.01 for each in ends)
    return "z.1%" if nearly else "z.0%"


def uncorrected(question: Question, rate: Rate) -> str:
    traces = counted(rate.n, "trace")
    if question.scale:
        return f"Uncorrected, its mean score is {number(rate)}, on {traces}."
    return f"Uncorrected, it labels {number(rate)} of {traces} {counted_label(question, rate)}."


def uncorrected_in_short(rate: Rate) -> str:
    """Beside a corrected figure, which says what is counted."""
    said = number(rate)
    if rate.kind == "category":
        said += f' "{rate.label}"'
    if rate.unlabelled:
        said += f", on {counted(rate.n, 'trace')}"
    return f"Uncorrected, it gives {said}."
