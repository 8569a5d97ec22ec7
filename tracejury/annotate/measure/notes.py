"""The notes beside `rates` and `agreement`: what their figures rest on."""

from collections.abc import Iterator, Sequence
from itertools import product

from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.jury import Method
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.measure.answers import Headline
from tracejury.annotate.measure.by_value import has_many_values
from tracejury.annotate.measure.pairs import Pair
from tracejury.annotate.measure.rates import Rate
from tracejury.core.errors import listing
from tracejury.core.hints import Note, command

AMONG_REVIEWED = Note(
    "Only reviewed traces have the labels that select this subset. The corrected rate weights them "
    "to represent all such traces, and counts the other reviewed ones as not applicable. There is "
    "no raw rate."
)
_BOUNDED = Note(
    'Failures, ties and "can\'t tell" are not in n; intervals allow for any label there.'
)
_MOSTLY, _FAR_CHEAPER = 0.85, 0.25
_JURIES = {
    "majority": "the label that most of the judges gave, or their median score",
    "dawid-skene": "the judges' likeliest label, with each weighed by its estimated errors",
    "best": "the likeliest label by the judges and the text, weighed by the other traces' reviews",
}


def on_rates(ratings: Ratings, rates: Sequence[Rate], jury: Method | None) -> Iterator[Note]:
    defined = [rate for rate in rates if rate.rate.value is not None]
    if has_many_values(rates):
        defined = [rate for rate in defined if not rate.is_thin]
    if unanswered := [name for name in ratings.questions if not ratings.columns(name)]:
        yield Note(f"None of these traces has a label for {listing(unanswered)}.")
    if any(rate.unlabelled for rate in defined if rate.source != "corrected"):
        yield Note("A raw rate covers only the traces that its judge was run on.")
    if any(rate.not_applicable for rate in defined):
        yield Note("A rate is a share of the traces that its question applies to.")
    if any(rate.failed or rate.unsure for rate in rates):
        yield _BOUNDED
    yield from _uncovered([rate.uncovered / rate.selected for rate in defined])
    if jury and any(rate.source == "jury" for rate in rates):
        yield _jury(jury)


def on_agreement(design: Design, pairs: Sequence[Pair], jury: Method | None) -> Iterator[Note]:
    ratings = design.ratings
    measured = [pair for pair in pairs if pair.b == "reference"]
    defined = [pair for pair in pairs if pair.agreement.value is not None]
    if any(pair.basis == "unweighted" for pair in defined):
        yield Note(
            "Unweighted figures rest on part of a set that no review batch drew. They hold for the "
            "whole set only if that part is a random one."
        )
    asked = {name: design.applies(name) for name in {pair.question for pair in pairs}}
    sizes = {name: applies.sum() for name, applies in asked.items()}
    if any(pair.population < sizes[pair.question] for pair in pairs):
        yield Note("Some figures cover only part of the selected traces: see their population.")
    every = {name: ratings.sets_of(applies) for name, applies in asked.items()}
    for sets in dict.fromkeys(listing(p.sets) for p in measured if p.sets != every[p.question]):
        yield Note(f"Some figures against the reference cover only these sets: {sets}.")
    if any(pair.unsure or pair.failed for pair in pairs):
        yield _BOUNDED
    yield from _uncovered([pair.uncovered / pair.population for pair in defined])
    if examples := int((ratings.examples & design.selected).sum()):
        yield Note(
            f"{examples} traces are the rubric's examples. A judge is scored on the labels that it "
            "gave them before they were, and not on those that always were."
        )
    if jury and any(pair.a == "jury" for pair in pairs):
        yield _jury(jury)


def on_costs(rubric: str, answers: Sequence[Headline], pairs: Sequence[Pair]) -> Iterator[Note]:
    """`certify` asks the dear judge about a small part only if the cheap one mostly agrees."""
    alike = {
        (pair.question, frozenset((pair.a, pair.b)))
        for pair in pairs
        for same in [pair.binary_agreement if pair.kind == "rate" else pair.agreement]
        if (same.value or 0) >= _MOSTLY
    }
    for answer in answers:
        graded = [each for each in answer.judges if each.is_graded]
        for best, other in product(graded[:1], graded[1:]):
            if not best.cost or other.cost is None:
                continue
            is_alike = (answer.question, frozenset((best.judge, other.judge))) in alike
            if is_alike and other.cost <= _FAR_CHEAPER * best.cost:
                words = ("--rubric", rubric, "--question", answer.question)
                yield Note(
                    f"On thousands of new traces, {other.judge} and a certificate would give the "
                    f"labels of {best.judge} for a small part of its cost.",
                    f"Judge them with {other.judge}, and run "
                    f"{command('certify', *words, '--reference', best.judge)}.",
                )
                return


def _uncovered(shares: Sequence[float]) -> Iterator[Note]:
    """`shares` has, for each figure, the share of its traces in strata where none is reviewed."""
    if any(shares):
        yield Note(
            f"Up to {max(shares):.1%} of a figure's traces lie in strata where none of them is "
            "reviewed. Its value takes those strata's labels from other reviewed traces, if there "
            "are any, and its interval allows for any label there."
        )


def _jury(method: Method) -> Note:
    return Note(f"The jury is no further rater. It is {_JURIES[method]}.")
