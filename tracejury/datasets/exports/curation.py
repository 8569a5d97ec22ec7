"""Turns gold labels and their evidence into positive and negative spans, split by group."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby
from typing import NamedTuple

import numpy as np

from tracejury.annotate.labels.gold import QUALITIES, Gold, GoldSet
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.measure.analysis import Analysis
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.progress import progress
from tracejury.core.reading import ReadText
from tracejury.core.records import Selection, Span, Split, Trace, uniform
from tracejury.core.steps import Part
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.class_samples import balancing_weights, without_surplus
from tracejury.datasets.exports.cuts import matched_length, sentences_before
from tracejury.datasets.exports.rendering import Rendering
from tracejury.datasets.exports.span_classes import (
    Classed,
    LabelledSpan,
    LabelledTrace,
    Rule,
    by_spans,
    by_trace,
    with_defaults,
)
from tracejury.datasets.exports.span_errors import Cell, ClassErrors, Origin, SpanErrors
from tracejury.stats.estimate import Ints, Mask

_WORD = re.compile(r"[^\W\d_]{4,}")
_ENDING = re.compile(r"(?<=\w{4})(ing|ions?|ed|es|e|s)$")
_MOST_CUES = 3
_WEAKEST_CUE = 0.25  # of the strongest
_MOST_SPANS = 5000  # of each class; more would not change the commonest words
_FEWEST_POSITIVES = 3
_GRAMMAR = re.compile(
    "also|been|could|does|from|have|here|into|just|like|mayb|might|must|perhap|should|some|such"
    "|than|that|them|then|their|ther|thes|they|this|user|want|were|what|when|whether|which|will"
    "|with|would"
)


def _stems(text: str) -> set[str]:
    return {_ENDING.sub("", word) for word in _WORD.findall(text.casefold())}


def has_cue(text: str, cues: Sequence[str]) -> bool:
    lowered = text.casefold()
    return any(cue in lowered for cue in cues) and not _stems(text).isdisjoint(cues)


class CueCounter:
    def __init__(self) -> None:
        self._spans = {True: 0, False: 0}
        self._stems: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}

    def wants(self, positive: bool) -> bool:
        return self._spans[positive] < _MOST_SPANS

    def add(self, texts: Iterable[str], positive: bool) -> None:
        for text in texts:
            self._spans[positive] += 1
            self._stems[positive].update(_stems(text))

    def cues(self) -> list[str]:
        """The stems with the highest p log(p / q), in p of the positives and q of the negatives."""

        def weight(stem: str) -> float:
            p, q = ((self._stems[c][stem] + 0.5) / (self._spans[c] + 1) for c in (True, False))
            return p * math.log(p / q)

        common = [
            stem
            for stem, count in self._stems[True].items()
            if count >= _FEWEST_POSITIVES and not _GRAMMAR.fullmatch(stem) and weight(stem) > 0
        ]
        best = sorted(common, key=lambda stem: (-weight(stem), stem))[:_MOST_CUES]
        return [stem for stem in best if weight(stem) >= _WEAKEST_CUE * weight(best[0])]


_MESSAGES: set[Part] = {"answer", "reply"}
_Offsets = Sequence[tuple[int, int]]


class Pick(NamedTuple):
    """An example without its trace, small enough to hold a million of."""

    place: int
    split: Split
    span: Span
    positive: bool
    gold: Gold
    hard: bool
    text_hash: int
    sample_weight: float


@dataclass
class Curated:
    ratings: Ratings
    reference: Reference
    rule: Rule
    """With its defaults filled in."""
    analysis: Analysis
    errors: ClassErrors | None = None
    """None for the judges' labels alone."""
    too_unsure: int = 0
    """Of the traces that are left out, those for the rule's `max_error`."""
    golds: dict[str, GoldSet] = field(default_factory=dict)
    classed: list[Classed] = field(default_factory=list)
    """The traces of both classes, whether or not they gave a span."""
    picks: list[Pick] = field(default_factory=list)
    cues: list[str] = field(default_factory=list)
    """The words that most mark a positive span. A negative that has one is hard."""
    parts: set[Part] = field(default_factory=set)
    """The kinds of step in which the train split's positive spans lie."""
    lengths: list[int] = field(default_factory=list)
    """For the unit `before`: the sentences before the evidence, in the train split's positives."""
    cued: set[int] = field(default_factory=set)
    """The places of cut negatives that have a cue, maybe after the cut. Such labels err more."""
    traces_left_out: Counter[str] = field(default_factory=Counter)
    spans_left_out: Counter[str] = field(default_factory=Counter)

    @property
    def members(self) -> dict[str, str]:
        """Empty unless the question is a pick-all."""
        return self.ratings.version.rubric.members(self.rule.question)

    @property
    def questions(self) -> list[str]:
        """Those whose gold makes the classes."""
        labels = [*self.rule.positive, *self.rule.negative]
        return [self.members[x] for x in labels] if self.members else list(self.rule.negative_on)

    @property
    def target(self) -> str:
        """The question that a probe of these spans answers."""
        alone = self.members and len(self.rule.positive) == 1
        return self.questions[0] if alone else self.rule.question

    @property
    def notes(self) -> list[str]:
        together = self.ratings.version.rubric.negative_on
        if self.rule.question not in together:
            return []
        return [
            f"No trace has a label for {name}, so negatives are not held to it."
            for name in together
            if not self.ratings.columns(name)
        ]

    @cached_property
    def in_steps(self) -> bool:
        """Whether any span names a step, here or in a trace's history. Ask once all are picked."""
        keys = self.ratings.keys[[pick.place for pick in self.picks]].tolist()
        own = any(pick.span.step is not None for pick in self.picks)
        return own or self.ratings.store.labels.cite_steps(keys)

    def examples(self, split: Split | None = None) -> Iterator[LabelledSpan]:
        picks = [pick for pick in self.picks if split in (None, pick.split)]
        traces = self.traces(place for place, _ in groupby(pick.place for pick in picks))
        for trace, (_, own) in zip(traces, groupby(picks, lambda pick: pick.place), strict=True):
            for pick in own:
                yield LabelledSpan(
                    trace=trace,
                    span=pick.span,
                    positive=pick.positive,
                    split=pick.split,
                    gold="/".join(pick.gold.labels),
                    quality=pick.gold.quality,
                    by_people=pick.gold.by_people,
                    hard_negative=pick.hard,
                    weight=self._weights.get(trace.key) if pick.gold.is_reviewed else None,
                    sample_weight=pick.sample_weight,
                )

    def whole_traces(self) -> list[LabelledTrace]:
        """With those that gave no span, since leaving out the unsure would flatter a monitor."""
        traces = self.traces(each.place for each in self.classed)
        return [
            LabelledTrace(
                trace=trace,
                positive=each.positive,
                split=each.split,
                evidence=spans if each.positive else (),
                weight=self._weights.get(trace.key) if each.gold.is_reviewed else None,
                sample_weight=each.sample_weight,
            )
            for each, trace, spans in zip(
                self.classed, traces, _evidence(self.classed, self.golds), strict=True
            )
        ]

    def text_of(self, trace: Trace, span: Span) -> str:
        """A row of a whole or cut episode has all its steps so far, and `span` is in the last."""
        if self.rule.unit == "span":
            return trace.quote(span)
        read = _read(trace, self)
        return read.text[: (read.offsets(span) or (0, 0))[1]]

    @cached_property
    def _weights(self) -> dict[int, float]:
        return self.analysis.label_errors(self.questions[0]).weights()

    def traces(self, places: Iterable[int]) -> Iterator[Trace]:
        return self.ratings.store.traces.read(self.ratings.keys[place] for place in places)


def curated_spans(
    workspace: Workspace,
    rubric: str,
    rule: Rule,
    reference: str | None,
    selection: Selection,
    rendering: Rendering | None = None,
) -> Curated:
    ratings = read_ratings(workspace, rubric, selection, hand_picked=True)
    analysis = Analysis(workspace, rubric, selection, reference=reference)
    return curate(ratings, Reference.named(ratings, reference), rule, analysis, rendering)


def curate(
    ratings: Ratings,
    reference: Reference,
    rule: Rule,
    analysis: Analysis,
    rendering: Rendering | None = None,
) -> Curated:
    """`ratings` has the labels of hand-picked batches, and `analysis` is of the same traces."""
    curated = Curated(ratings, reference, with_defaults(rule, ratings), analysis)
    ratings.require_labels()
    rule = curated.rule
    best = None if rule.judges_only else analysis.best_labels.of
    golds = curated.golds = {
        name: GoldSet(ratings, name, reference, jury_only=rule.judges_only, best=best)
        for name in curated.questions
    }
    sort = by_spans if curated.members else by_trace
    classed = list(sort(ratings, rule, golds, curated.traces_left_out))
    if not (rule.keep_all or curated.members):
        every, classed = len(classed), without_surplus(classed)
        surplus = f"more than a probe needs; {flag('--keep-all')} keeps it"
        curated.traces_left_out += Counter({surplus: every - len(classed)})
    places, leaking = [each.place for each in classed], set()
    with progress("gathering spans", 2 * len(classed)) as advance:
        curated.cues = _cues(curated, classed, golds)
        # The earliest split of each text, which takes a reading in advance.
        homes: dict[int, int] = {}
        for each, trace in zip(classed, curated.traces(places), strict=True):
            split = SPLITS.index(each.split)
            for text in _identities(trace, curated):
                homes[text] = min(split, homes.get(text, split))
            advance(1)
        for each, trace, spans in zip(
            classed, curated.traces(places), _evidence(classed, golds), strict=True
        ):
            if any(SPLITS[homes[text]] != each.split for text in _identities(trace, curated)):
                leaking.add(each.place)
            else:
                curated.classed.append(each)
                _pick(curated, each, trace, spans, golds[each.question])
            advance(1)
    curated.traces_left_out += Counter(
        {"its prompt or text is also in an earlier split": len(leaking)}
    )
    if curated.members:
        _drop_overlapping(curated)
    if rendering:
        _drop_unreadable(curated, rendering)
    errors = _span_errors(curated)
    if not rule.keep_duplicates:
        _drop_duplicates(curated)
    if not rule.judges_only:
        _drop_unsure(curated, errors)
    origins = _origins(curated)
    if rule.balance:
        origins = list(compress(origins, _balance(curated)))
    if not rule.judges_only:
        curated.errors = errors.of(origins)
    return curated


def _origins(curated: Curated) -> list[Origin]:
    members, keys = curated.members, curated.ratings.keys.tolist()
    hard = set() if members else curated.cued | {x.place for x in curated.picks if x.hard}
    return [
        Origin(
            trace=keys[pick.place],
            question=members[pick.gold.labels[0]] if members else curated.rule.question,
            positive=pick.positive,
            hard=pick.place in hard,
            reviewed=pick.gold.is_reviewed,
        )
        for pick in curated.picks
    ]


def _span_errors(curated: Curated) -> SpanErrors:
    """Made before duplicates are dropped. Those are mostly stock phrases that no judge gets wrong,
    so the reviewed traces that have one would flatter the spans that stay."""
    rule, ratings = curated.rule, curated.ratings
    copies = Counter(() if rule.keep_duplicates else (pick.text_hash for pick in curated.picks))
    repeating = {int(ratings.keys[p.place]) for p in curated.picks if copies[p.text_hash] > 1}

    def right(name: str, positive: bool) -> list[int]:
        question = ratings.questions[name]
        if curated.members or question.positive:
            return [1 if curated.members or positive else 0]
        return list(map(list(question.labels).index, rule.positive if positive else rule.negative))

    def would_be_in(cell: Cell, places: Ints) -> Mask:
        name, positive, hard = cell
        errors = curated.analysis.label_errors(name)
        keys = errors.keys[places].tolist()
        if positive and rule.unit == "trace":
            fits = [True] * len(keys)
        elif positive or curated.members:
            fits = [bool(spans) for spans in errors.unreviewed_gold.spans(places.tolist())]
        else:
            texts = (_read(trace, curated).text for trace in ratings.store.traces.read(keys))
            fits = [has_cue(text, curated.cues) == hard for text in texts]
        return np.asarray(np.array(fits, bool) & ~np.isin(keys, list(repeating)))

    return SpanErrors(curated.analysis.label_errors, right, would_be_in)


def _drop_unsure(curated: Curated, errors: SpanErrors) -> None:
    origins = _origins(curated)
    unsure = errors.too_unsure(origins, curated.rule.max_error)
    kept = [pick for pick, each in zip(curated.picks, origins, strict=True) if each not in unsure]
    emptied = {each.positive for each in unsure} - {pick.positive for pick in kept}
    if emptied:
        raise InputError(
            f"no {'positive' if True in emptied else 'negative'} span is sure enough for an error "
            f"of at most {curated.rule.max_error:g}: the review does not bear the judges out. Have "
            f"more traces reviewed, with their evidence, or allow more with {flag('--max-error')}"
        )
    if unsure:
        reason = f"too unsure for {flag('--max-error', f'{curated.rule.max_error:g}')}"
        curated.too_unsure = curated.traces_left_out[reason] = len({x.trace for x in unsure})
    curated.picks = kept


def _evidence(classed: list[Classed], golds: dict[str, GoldSet]) -> Iterator[list[Span]]:
    streams = {
        name: gold.spans([each.place for each in classed if each.question == name])
        for name, gold in golds.items()
    }
    return (next(streams[each.question]) for each in classed)


def _cues(curated: Curated, classed: list[Classed], golds: dict[str, GoldSet]) -> list[str]:
    """From the first spans of each class in the train split. It notes `parts` and `lengths` too."""
    counter = CueCounter()
    for positive in (True, False):
        own = [each for each in classed if each.split == "train" and each.positive == positive]
        traces = curated.traces(each.place for each in own)
        for trace, spans in zip(traces, _evidence(own, golds), strict=True):
            if not counter.wants(positive):
                break
            if positive:
                curated.parts.update(span.field for span in spans)
            if positive and curated.rule.unit == "before":
                curated.lengths.append(sentences_before(_read(trace, curated), spans))
            used = spans or ([] if positive or curated.members else _sampled(trace, curated))
            counter.add(map(trace.quote, used), positive)
    return counter.cues()


def _identities(trace: Trace, curated: Curated) -> list[int]:
    """What two traces in different splits must not share, whatever their groups say."""
    prompt = (
        [hash((trace.system, str(trace.messages), trace.prompt))] if trace.prompt.strip() else []
    )
    return prompt if curated.rule.keep_duplicates else [*prompt, hash(_read(trace, curated).text)]


def _read(trace: Trace, curated: Curated) -> ReadText:
    """The text that the label is about."""
    return curated.ratings.questions[curated.questions[0]].text_of(trace)


def _sentences(read: ReadText, curated: Curated, barred: _Offsets = ()) -> list[Span]:
    """Those in the kinds of step that positives are in, or a probe could learn just the kind."""
    every = [span for bounds in read.sentences() for span in read.spans(*bounds, "sampled")]
    every = [span for span in every if not _overlaps(read, span, barred)]
    parts = curated.parts | (_MESSAGES if curated.parts & _MESSAGES else set())
    return [span for span in every if span.field in parts] or every


def _overlaps(read: ReadText, span: Span, others: _Offsets) -> bool:
    start, end = (read.offsets(span) if others else None) or (0, 0)
    return any(start < b and a < end for a, b in others)


def _sampled(trace: Trace, curated: Curated, barred: _Offsets = ()) -> list[Span]:
    """One sentence, the same at every export."""
    spans = _sentences(_read(trace, curated), curated, barred)
    return [spans[int(uniform("span", trace.set, trace.id) * len(spans))]] if spans else []


def _with_a_cue(
    read: ReadText, taken: list[Span], curated: Curated, barred: _Offsets
) -> list[Span]:
    """The first other sentence that has a cue, unless a span that is taken has one."""
    if not has_cue(read.text, curated.cues):
        return []
    places = [place for span in taken if (place := read.offsets(span))]
    if any(has_cue(read.text[a:b], curated.cues) for a, b in places):
        return []
    for span in _sentences(read, curated, [*places, *barred]):
        start, end = read.offsets(span) or (0, 0)
        if has_cue(read.text[start:end], curated.cues):
            return [span]
    return []


def _pick(
    curated: Curated, classed: Classed, trace: Trace, spans: list[Span], golds: GoldSet
) -> None:
    place, split, gold, positive, question, weight = classed
    lack = f"no usable evidence for {question}" if curated.members else "no usable evidence"
    if curated.rule.unit != "span":
        lack = "no sentence before the cut" if spans or not positive else lack
        spans = _beginning(curated, trace, spans if positive else None)
        if not positive and has_cue(_read(trace, curated).text, curated.cues):
            curated.cued.add(place)
    elif not (positive or curated.members):
        checked = golds.put_to_a_check(place)  # what a checker rejected must not come back
        spans = spans or _sampled(trace, curated, checked)
        # The whole trace is negative, so any of its sentences is; one with a cue is worth having.
        spans = [*spans, *_with_a_cue(_read(trace, curated), spans, curated, checked)]
    if not spans:
        curated.traces_left_out[lack] += 1
    for span in spans:
        words = curated.text_of(trace, span)
        hard = not positive and has_cue(words, curated.cues)
        text_hash = hash(" ".join(words.casefold().split()))
        curated.picks.append(Pick(place, split, span, positive, gold, hard, text_hash, weight))


def _beginning(curated: Curated, trace: Trace, evidence: list[Span] | None) -> list[Span]:
    """The last step of a whole or cut trace, if any is left. A negative has no `evidence`."""
    read = _read(trace, curated)
    bounds = read.sentences()
    if curated.rule.unit == "before" and evidence is None:
        bounds = bounds[: matched_length(trace, read, curated.lengths)]
    elif curated.rule.unit == "before":
        bounds = bounds[: sentences_before(read, evidence or ())]
    return read.spans(0, bounds[-1][1], "sampled")[-1:] if bounds else []


def _drop_overlapping(curated: Curated) -> None:
    """Text that has a positive label is no negative, whatever other label it has too."""

    def overlap(a: Span, b: Span) -> bool:
        return (a.field, a.step) == (b.field, b.step) and a.start < b.end and b.start < a.end

    kept = []
    for _, group in groupby(curated.picks, lambda pick: pick.place):
        picks = list(group)
        marked = [pick.span for pick in picks if pick.positive]
        kept += [p for p in picks if p.positive or not any(overlap(p.span, s) for s in marked)]
    if dropped := len(curated.picks) - len(kept):
        curated.spans_left_out["a negative that overlaps a positive"] += dropped
    curated.picks = kept


def _drop_unreadable(curated: Curated, rendering: Rendering) -> None:
    kept = []
    for pick, example in zip(curated.picks, curated.examples(), strict=True):
        if isinstance(reason := rendering.tokens_of(example), str):
            curated.spans_left_out[reason] += 1
        else:
            kept.append(pick)
    curated.picks = kept


def _drop_duplicates(curated: Curated) -> None:
    """Keeps the best-known copy of a text. One that occurs in both classes is no evidence, unless
    just one of them has it from a review."""
    best: dict[int, Pick] = {}
    for pick in curated.picks:
        held = best.setdefault(pick.text_hash, pick)
        if QUALITIES.index(pick.gold.quality) < QUALITIES.index(held.gold.quality):
            best[pick.text_hash] = pick
    contested = {
        pick.text_hash
        for pick in curated.picks
        if (held := best[pick.text_hash]).positive != pick.positive
        and held.gold.is_reviewed == pick.gold.is_reviewed
    }
    kept = []
    for pick in curated.picks:
        if pick.text_hash in contested:
            curated.spans_left_out["the same text occurs in both classes"] += 1
        elif best[pick.text_hash].positive != pick.positive:
            curated.spans_left_out["a review put the same text in the other class"] += 1
        elif best[pick.text_hash] is not pick:
            curated.spans_left_out["a duplicate of another span"] += 1
        else:
            kept.append(pick)
    curated.picks = kept


def _balance(curated: Curated) -> list[float]:
    """Returns each earlier pick's weight, which is 0 if it was left out."""
    picks = curated.picks
    positive = np.array([pick.positive for pick in picks], bool)
    hard = np.array([pick.hard for pick in picks], bool)
    weights: list[float] = balancing_weights([x.split for x in picks], positive, hard).tolist()
    curated.picks = [
        pick._replace(sample_weight=pick.sample_weight * weight)
        for pick, weight in zip(picks, weights, strict=True)
        if weight
    ]
    if surplus := len(picks) - len(curated.picks):
        curated.spans_left_out["to balance the classes"] += surplus
    return weights
