"""Each question's answer in plain words: its rate, how good each judge is, and which is better.

`agreement`, `rates`, the page and the report all open with these.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure import phrases
from tracejury.annotate.measure.grades import JudgeGrade
from tracejury.annotate.measure.people import OddPerson
from tracejury.annotate.measure.rates import Rate
from tracejury.core.question import Question
from tracejury.core.words import counted, people

MOST_SHARES = 5


@dataclass(frozen=True, kw_only=True)
class Headline:
    """`figure` and `text` make one sentence."""

    question: str
    ask: str
    figure: str
    text: str
    corrected: bool
    judges: list[JudgeGrade]
    """From the highest kappa down."""
    people: list[OddPerson]
    """Those whose answers differ from the others' beyond chance. `text` names them too."""
    ranking: str
    """Which judge is the best, or that the labels do not show it. Empty without two to compare."""

    def lines(self) -> list[str]:
        lines = [f"{self.question}: {self.figure} {self.text}"]
        lines += [f"  {each.judge}: {each.grade}. {each.text}" for each in self.judges]
        return [*lines, f"  {self.ranking}"] if self.ranking else lines


def answer_to(
    reference: Reference,
    name: str,
    rates: Sequence[Rate],
    by_set: Sequence[Rate],
    judges: list[JudgeGrade],
    ranking: str,
    odd: list[OddPerson],
) -> Headline:
    """`by_set` is for where only some sets have a corrected figure."""
    question = reference.ratings.questions[name]
    corrected = [rate for rate in rates if rate.source == "corrected"]
    if defined := phrases.largest_first(corrected):
        figure = phrases.number(defined[0])
        text = _headline(question, defined) + _basis(reference, name, defined[0], bool(judges))
        text = " ".join([text, *(each.text(defined[0].label) for each in odd)])
    else:
        what = {"score": "mean", "category": "shares"}.get(question.kind, "rate")
        figure = f"No corrected {what}"
        text = f"yet, because {corrected[0].rate.reason}.{_in_sets(question, by_set)}"
    return Headline(
        question=name,
        ask=question.ask,
        figure=figure,
        text=text,
        corrected=bool(defined),
        judges=judges,
        people=odd,
        ranking=ranking,
    )


def _headline(question: Question, rates: Sequence[Rate]) -> str:
    first = rates[0]
    traces = counted(first.traces, "trace")
    if first.not_applicable > first.selected - first.traces or question.when:
        traces = "the traces that the question applies to"
    if question.scale:
        scale = f"{question.points[0]} to {question.points[-1]}"
        text = f"is the mean score of {traces}, on a scale of {scale}"
    else:
        text = f"of {traces} are {phrases.counted_label(question, first)}"
    text += phrases.interval(first, margin=True)
    for rate in rates[1:MOST_SHARES]:
        text += f', {phrases.number(rate)} "{rate.label}"{phrases.interval(rate)}'
    if len(rates) > MOST_SHARES:
        text += ", and the rest have rarer labels"
    return text


def _basis(reference: Reference, name: str, rate: Rate, is_judged: bool) -> str:
    how = "counted from"
    if rate.unlabelled:
        how = "corrected with" if is_judged else "going by"
    text = f", {how} {counted(rate.n, 'label')} by {_labellers(reference, name)}."
    if rate.unsure:
        text += f" The interval allows for {counted(rate.unsure, 'trace')} with no decided label."
    elif rate.rate.exact:
        text += " For these traces that is exact, so it has no margin."
    return text


def _labellers(reference: Reference, name: str) -> str:
    if reference.rater:
        return str(reference)
    count = sum(bool(column.answered.any()) for column in reference.answers(name))
    return people(count) if count and not reference.rulings(name) else "people"


def _in_sets(question: Question, rates: Sequence[Rate]) -> str:
    """For the sets that have a corrected figure. A category's is that of its commonest label."""
    firsts: dict[str | None, Rate] = {}
    for rate in phrases.largest_first([rate for rate in rates if rate.source == "corrected"]):
        firsts.setdefault(rate.by, rate)
    text = ""
    for rate in list(firsts.values())[:MOST_SHARES]:
        said = f"{phrases.number(rate)} are {phrases.counted_label(question, rate)}"
        if question.scale:
            said = f"the mean is {phrases.number(rate)}"
        text += f" In the set {rate.by}, {said}{phrases.interval(rate, margin=True)}."
    return text
