"""Checks the people of a review against each other, since they err too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure import phrases
from tracejury.annotate.measure.rates import Domains, Rate, rate_rows
from tracejury.annotate.measure.sources import corrected_source
from tracejury.core.hints import Note, command
from tracejury.core.words import counted
from tracejury.stats.codes import combined
from tracejury.stats.estimate import Scope
from tracejury.stats.leniency import outliers


@dataclass(frozen=True, kw_only=True)
class OddPerson:
    """Someone whose answers differ from the others' beyond chance."""

    name: str
    answers: int
    without: list[Rate]
    """The corrected figures without their answers."""

    def text(self, label: str | None) -> str:
        """`label` is that of the figure which this stands beside."""
        text = f"The {counted(self.answers, 'answer')} of {self.name} differ from the rest"
        for rate in self.without:
            if rate.label == label and rate.rate.value is not None:
                return f"{text}: without them it is {phrases.number(rate)}{phrases.interval(rate)}."
        return f"{text}, which are too few for a figure."


def odd_people(design: Design, reference: Reference, name: str, scope: Scope) -> list[OddPerson]:
    """On the answers to random batches. Queues are shuffled, so who gets a trace is chance."""
    ratings = design.ratings
    question = ratings.questions[name]
    people = [] if reference.rater else reference.answers(name)
    if len(people) < 2 or not ratings.rounds:
        return []
    codes = np.stack([column.by_side(question).code for column in people])
    given = (codes >= 0) & np.stack([column.sampled for column in people]) & ~ratings.empty
    person, place = np.nonzero(given)
    if not len(place):
        return []
    code = codes[person, place]
    is_shared = given.sum(0)[place] > 1
    # A trace's round, its stratum there, and its set, since a lead may share out work by set.
    strata = [np.where(each.drawn, each.strata + 1, 0)[place] for each in ratings.rounds]
    block = combined([is_shared * (place + 1), *strata, ratings.set[place]])[1]
    values = code[:, None].astype(np.float64)
    if question.kind == "category":
        values = (code[:, None] == np.unique(code)).astype(np.float64)
    found = []
    for each in outliers(person, block, values):
        source = corrected_source(design, replace(reference, without=people[each].rater), name)
        rows = rate_rows(name, [[Domains(design, source, [None])]], scope)
        answers = int(given[each].sum())
        found.append(OddPerson(name=people[each].name, answers=answers, without=rows.rates))
    return found


def notes_on_people(reference: Reference, odd: list[OddPerson]) -> Iterator[Note]:
    names = list(dict.fromkeys(each.name for each in odd))
    if names:
        retire = command("rater retire", names[0])
        yield Note(
            f"Compare the answers of {' and '.join(names)} with the rubric before you publish.",
            f"{retire} withdraws a person's answers, and queues their traces for the others.",
        )
    answers = [] if reference.rater else map(reference.answers, reference.ratings.questions)
    given = [sum(column.sampled & (column.code >= 0) for column in own) for own in answers if own]
    if given and max(np.max(each) for each in given) == 1:
        yield Note("No trace was answered twice, so the people's own errors are not measured.")
