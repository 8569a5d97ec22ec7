"""A labelled span, and which labels and traces make the two classes of a span dataset."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

from tracejury.annotate.labels.gold import QUALITIES, Gold, GoldSet
from tracejury.annotate.labels.ratings import Ratings
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command, flag
from tracejury.core.question import YES
from tracejury.core.records import Span, Split, Trace, digest
from tracejury.core.store.traces import SPLITS


@dataclass(frozen=True, kw_only=True)
class TraceSpan:
    trace: Trace
    span: Span

    @property
    def text(self) -> str:
        return self.trace.quote(self.span)


@dataclass(frozen=True, kw_only=True)
class LabelledSpan(TraceSpan):
    positive: bool
    split: Split
    gold: str
    """The trace's gold label; tied labels of one side are joined with a slash."""
    quality: str
    by_people: bool
    hard_negative: bool = False
    weight: float | None = None
    """How many traces its own stands for, if a random review drew it."""
    sample_weight: float = 1.0
    """How many spans it stands for, where its class was thinned."""


@dataclass(frozen=True, kw_only=True)
class LabelledTrace:
    """A whole trace in a class. Its weights are those of a `LabelledSpan`."""

    trace: Trace
    positive: bool
    split: Split
    evidence: Sequence[Span] = ()
    """Of a positive."""
    weight: float | None = None
    sample_weight: float = 1.0


def traces_of(examples: Iterable[LabelledSpan]) -> list[LabelledTrace]:
    """For spans that have their classes from their traces."""
    by_trace: defaultdict[tuple[str, str], list[LabelledSpan]] = defaultdict(list)
    for example in examples:
        by_trace[example.trace.set, example.trace.id].append(example)
    return [
        LabelledTrace(
            trace=own[0].trace,
            positive=own[0].positive,
            split=own[0].split,
            evidence=[each.span for each in own if each.positive],
            weight=own[0].weight,
            sample_weight=min(each.sample_weight for each in own),
        )
        for own in by_trace.values()
    ]


def hash_of(examples: list[LabelledSpan]) -> str:
    """The same for a set of examples in the store and in its export."""
    rows = [
        (e.trace.set, e.trace.id, e.span.start, e.text, e.positive, e.split)
        + (() if e.span.step is None else (e.span.step,))
        for e in examples
    ]
    return digest(sorted(rows))


MinQuality = Literal["adjudicated", "reviewed", "unanimous", "any"]
Unit = Literal["span", "trace", "before"]
"""What a row is: a piece of evidence, all that the question reads, or that up to the evidence."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Which traces and spans make the two classes."""

    question: str
    positive: Sequence[str] = ()
    """The labels that count as positive; by default the question's own.

    Of a pick-all, each label has spans of its own, so one trace may give spans to both classes.
    """
    negative: Sequence[str] = ()
    """The labels that count as negative; by default all that could not be positive, or for a
    question without positive labels all the others."""
    negative_on: Sequence[str] = ()
    """The questions on all of which a negative must be negative."""
    min_quality: MinQuality = "any"
    max_error: float = 0.1
    """The highest estimated share of wrong labels in a class."""
    unit: Unit = "span"
    balance: bool = False
    keep_all: bool = False
    """Thin no class, however large."""
    keep_duplicates: bool = False
    judges_only: bool = False


class Classed(NamedTuple):
    """A trace that belongs to a class."""

    place: int
    split: Split
    gold: Gold
    positive: bool
    question: str
    """The one whose evidence it takes."""
    sample_weight: float = 1.0


def with_defaults(rule: Rule, ratings: Ratings) -> Rule:
    if not 0 <= rule.max_error <= 1:
        raise InputError(f"{flag('--max-error')} is a share, such as 0.1; not {rule.max_error}")
    rubric = ratings.version.rubric
    question = rubric.written.get(rule.question) or rubric.question(rule.question)
    if not (question.positive or rule.positive):
        raise InputError(
            f"{rule.question} is a {question.kind}, and has no positive labels; say which count "
            f"as positive with {command('export spans', '--positive', 'LABEL')} "
            f"({listing(list(question.labels))})"
        )
    positive = list(dict.fromkeys(rule.positive or question.positive))
    others = [x for x in question.labels if x not in (question.positive or positive)]
    classes = {
        "positive": (positive, question.positive or list(question.labels)),
        "negative": (rule.negative, others),
    }
    for side, (labels, allowed) in classes.items():
        for label in labels:
            if label not in allowed:
                known = listing(allowed)
                raise InputError(f'"{label}" is not a {side} label of {rule.question} ({known})')
    if not others:
        raise InputError(
            f"every label of {rule.question} is positive, so none is left to be negative"
        )
    negative = list(dict.fromkeys(rule.negative or ([] if question.positive else others)))
    rule = replace(rule, positive=positive, negative=negative)
    if question.kind == "pick-all":
        if rule.negative_on:
            raise InputError(
                f"a pick-all's negatives are spans of other labels; use {flag('--negative')}"
            )
        if rule.unit != "span":
            raise InputError(
                f"one trace may have several labels of {rule.question}; for {flag('--unit')}, name "
                f"one of them as the question, such as {rule.question}.{positive[0]}"
            )
        return rule
    # The rubric's rule cannot speak of a question that nobody has answered.
    together = rubric.negative_on if rule.question in rubric.negative_on else []
    also = rule.negative_on or [name for name in together if ratings.columns(name)]
    names = list(dict.fromkeys([rule.question, *rubric.expanded(filter(None, also))]))
    for name in names[1:]:
        rubric.question(name).need_positive(name, str(flag("--negative-on")))
    return replace(rule, negative_on=names)


def _flaw(rule: Rule, name: str, gold: Gold | None, positive: Sequence[str]) -> str | None:
    """Why this gold label cannot put a trace into a class, if so."""
    if gold is None:
        return f"no label on {name}"
    if len({label in positive for label in gold.labels}) != 1:
        return f"its raters are tied, or cannot tell, on {name}"
    if rule.min_quality == "any" or (rule.min_quality == "unanimous" and gold.unanimous):
        return None
    worst = "adjudicated" if rule.min_quality == "adjudicated" else "reviewed"
    if QUALITIES.index(gold.quality) > QUALITIES.index(worst):
        return f"below {flag('--min-quality')} on {name}"
    return None


def by_spans(
    ratings: Ratings, rule: Rule, golds: dict[str, GoldSet], left_out: Counter[str]
) -> Iterator[Classed]:
    """Of a pick-all: a trace once for each label that it has, with that label as its gold."""
    wanted = dict(zip(golds, [*rule.positive, *rule.negative], strict=True))
    for place, split in enumerate(ratings.split.tolist()):
        found = {name: each.at(place) for name, each in golds.items()}
        flaws = {name: _flaw(rule, name, gold, [YES]) for name, gold in found.items()}
        own = [
            Classed(
                place, SPLITS[split], replace(gold, labels=(label,)), label in rule.positive, name
            )
            for name, label in wanted.items()
            if not flaws[name] and (gold := found[name]) and gold.label == YES
        ]
        if not own:
            left_out[next(filter(None, flaws.values()), "it has neither class")] += 1
        yield from own


def by_trace(
    ratings: Ratings, rule: Rule, golds: dict[str, GoldSet], left_out: Counter[str]
) -> Iterator[Classed]:
    """`golds` has the rule's own question first."""
    questions = ratings.questions
    own = questions[rule.question].positive or rule.positive

    @cache
    def is_positive(gold: Gold | None, *others: Gold | None) -> bool | str:
        """Or the reason why a trace with these labels is in neither class."""
        if (reason := _flaw(rule, rule.question, gold, own)) or gold is None:
            return reason or ""
        if set(gold.labels) <= set(own):
            return set(gold.labels) <= set(rule.positive) or "its label is in neither class"
        if rule.negative and not set(gold.labels) <= set(rule.negative):
            return "its label is in neither class"
        for name, other in zip(rule.negative_on[1:], others, strict=True):
            if reason := _flaw(rule, name, other, questions[name].positive):
                return f"{reason}, which negative_on needs"
            if other and other.labels[0] in questions[name].positive:
                return f"negative on {rule.question} but positive on {name}"
        return False

    for place, split in enumerate(ratings.split.tolist()):
        labels = [each.at(place) for each in golds.values()]
        if isinstance(positive := is_positive(*labels), str):
            left_out[positive] += 1
        elif labels[0]:
            yield Classed(place, SPLITS[split], labels[0], positive, rule.question)
