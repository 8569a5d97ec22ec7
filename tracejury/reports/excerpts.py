"""Traces as the report shows them: excerpts with evidence, and examples of each label."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.review.layout import step_title
from tracejury.core.question import Question
from tracejury.core.reading import pieces_of
from tracejury.core.records import FIELDS, Label, Span, Trace
from tracejury.core.store import Store
from tracejury.stats.estimate import Mask

_MOST_CHARACTERS = 4_000_000
_MOST_PER_FIELD = 6000
_AROUND_EVIDENCE = 400
_MOST_PER_EPISODE = 12_000
_LEAST_PER_STEP = 200


@dataclass(frozen=True)
class Fragment:
    text: str
    cited_by: str = ""
    gap: bool = False


@dataclass(frozen=True)
class LabelRow:
    question: str
    rater: str
    stage: str
    label: str
    rationale: str


@dataclass(frozen=True)
class Excerpt:
    anchor: str
    title: str
    fields: dict[str, list[Fragment]]
    labels: list[LabelRow]

    @property
    def gist(self) -> str:
        """Its first piece of evidence, else how it begins."""
        every = [piece for pieces in reversed(self.fields.values()) for piece in pieces]
        return next((piece for piece in every if piece.cited_by), [*every, Fragment("")][0]).text[
            :160
        ]


@dataclass
class Excerpts:
    store: Store
    shown: dict[str, Excerpt] = field(default_factory=dict)
    _characters: int = 0

    def add(self, key: int, labels: list[Label], scope: str) -> Excerpt | None:
        """The trace with these labels' evidence marked; None once the report is full."""
        anchor = f"trace-{scope}-{key}"
        if anchor not in self.shown and self._characters < _MOST_CHARACTERS:
            excerpt = self.shown[anchor] = self._excerpt(anchor, self.store.traces.get(key), labels)
            texts = [piece.text for pieces in excerpt.fields.values() for piece in pieces]
            self._characters += sum(len(t.encode()) + 60 for t in texts) + 400 * len(labels)
        return self.shown.get(anchor)

    def _excerpt(self, anchor: str, trace: Trace, labels: list[Label]) -> Excerpt:
        raters = self.store.raters.all()
        cited = [
            (span, f"{raters[label.rater]}: {label.question} {label.verdict.label}")
            for label in labels
            for span in label.verdict.spans
        ]
        is_short = trace.is_single_turn and not trace.tool_calls
        fields = (_turn if is_short and all(s.step is None for s, _ in cited) else _steps)(
            trace, cited
        )
        said = [
            LabelRow(
                label.question,
                str(raters[label.rater]),
                label.stage,
                label.verdict.label or f"({label.verdict.status})",
                label.verdict.rationale[:300],
            )
            for label in labels
        ]
        title = f"{trace.set} / {trace.id}"
        return Excerpt(anchor, title, {name: each for name, each in fields.items() if each}, said)


def _turn(trace: Trace, cited: list[tuple[Span, str]]) -> dict[str, list[Fragment]]:
    fields = {"prompt": pieces(trace.prompt, [])}
    for name in FIELDS:
        marks = [(span.start, span.end, who) for span, who in cited if span.field == name]
        fields[name] = pieces(trace.text(name), marks)
    return fields


def _steps(trace: Trace, cited: list[tuple[Span, str]]) -> dict[str, list[Fragment]]:
    """Every step. Those without evidence share a limit."""
    steps, fields = trace.steps, {}
    share = max(_LEAST_PER_STEP, _MOST_PER_EPISODE // len(steps))
    for step, whole in zip(steps, pieces_of(trace), strict=True):
        place = whole.part, whole.step
        marks = [(s.start, s.end, who) for s, who in cited if (s.field, s.step) == place]
        most = _MOST_PER_FIELD if marks else min(share, _MOST_PER_FIELD)
        fields[step_title(whole.number, step)] = pieces(step.text, marks, most)
    return fields


def pieces(
    text: str, marks: list[tuple[int, int, str]], most: int = _MOST_PER_FIELD
) -> list[Fragment]:
    """The text cut at the marks' edges. A long text loses the middles of its unmarked stretches."""
    result = []
    for start, end in pairwise(sorted({0, len(text), *(edge for m in marks for edge in m[:2])})):
        part, who = text[start:end], "; ".join(name for a, b, name in marks if a <= start < b)
        keep = _AROUND_EVIDENCE if marks and not who else most // 2
        if len(text) > most and len(part) > 2 * keep + 100:
            gap = Fragment(f"{len(part) - 2 * keep:,} characters left out", gap=True)
            result += [Fragment(part[:keep], who), gap, Fragment(part[-keep:], who)]
        else:
            result.append(Fragment(part, who))
    return result


_SHOWN, _SEARCHED = 3, 20
_AROUND, _MOST = 90, 260


@dataclass(frozen=True)
class LabelExample:
    heading: str
    prompt: str
    passage: list[Fragment]
    excerpt: Excerpt


def labels_on(ratings: Ratings, name: str, place: int) -> list[Label]:
    columns = [c for c in ratings.columns(name) if c.key[place] and not c.sample]
    return [ratings.records.read(ratings.store.labels.get(c.key[place])) for c in columns]


def excerpt_of(ratings: Ratings, excerpts: Excerpts, name: str, key: int) -> Excerpt | None:
    labels = labels_on(ratings, name, int(np.searchsorted(ratings.keys, key)))
    return excerpts.add(key, labels, f"{ratings.version.key}-{name}")


def examples(ratings: Ratings, excerpts: Excerpts, name: str) -> list[LabelExample]:
    """None is of a test group, or waits for a blind review, which the judges' labels would sway."""
    question = ratings.questions[name]
    raters = ratings.judges(name) or ratings.raters(name)
    if not raters:
        return []
    queued = [m.trace for batch in ratings.batches for m in ratings.store.batches.queue(batch)]
    waiting = np.isin(ratings.keys, queued)
    for column in ratings.raters(name):
        waiting &= ~(column.answered & (column.sampled | (not column.is_judge)))
    free = ratings.readable(name) & ~(ratings.is_test | ratings.empty | waiting)
    found = list[LabelExample]()
    for answer, some in _sorts(question, raters):
        places = np.flatnonzero(some & free)[:_SEARCHED].tolist()
        if not places or len(found) == _SHOWN:
            continue
        cited = (at for at in places if any(x.verdict.spans for x in labels_on(ratings, name, at)))
        place = next(cited, places[0])
        key, free[place] = int(ratings.keys[place]), False
        if excerpt := excerpt_of(ratings, excerpts, name, key):
            trace, labels = ratings.store.traces.get(key), labels_on(ratings, name, place)
            passage = _passage(ratings, question, trace, labels)
            heading = _heading([each for each in raters if each.code[place] >= 0], answer)
            found.append(LabelExample(heading, trace.prompt, passage, excerpt))
    return found


def _heading(raters: list[Column], answer: str | None) -> str:
    if len(raters) == 1:
        return f"{raters[0].name} says {answer}"
    who = "The judges" if raters[0].is_judge else "People"
    return f"{who} disagree" if answer is None else f"{who} say {answer}"


def _sorts(question: Question, raters: list[Column]) -> Iterator[tuple[str | None, Mask]]:
    """The sorts of trace that are worth seeing, most telling first: each with the answer that
    all its raters give, or None for a dispute."""
    codes = np.stack([column.by_side(question).code for column in raters])
    high = codes.max(0)
    low = np.where(codes >= 0, codes, high).min(0)
    alike = (high >= 0) & (high == low)
    labels, given = list(question.labels), np.bincount(high[alike], minlength=1)
    if question.positive:
        labels, order = [" or ".join(x) for x in (question.negative, question.positive)], [1, 0, 1]
    elif question.scale:
        order = [len(given) - 1, int((given > 0).argmax()), int(given.argmax())]
    else:
        order = np.argsort(-given, kind="stable")[:_SHOWN].tolist()
    for number, code in enumerate(order):
        yield labels[code], alike & (high == code)
        if not number:
            yield None, high - low > question.tolerance


def _passage(
    ratings: Ratings, question: Question, trace: Trace, said: list[Label]
) -> list[Fragment]:
    """The first evidence amid its text, or else how the text begins."""
    label = next((each for each in said if each.verdict.spans), None)
    if label is None:
        return [Fragment(_start(question.text_of(trace).text, _MOST))]
    span, rater = label.verdict.spans[0], ratings.records.raters[label.rater]
    before = trace.quote(replace(span, start=max(0, span.start - _AROUND), end=span.start))
    if span.start > _AROUND:
        before = f"…{before.partition(' ')[2] or before}"
    after = trace.quote(replace(span, start=span.end, end=span.end + _AROUND + 1))
    cited = Fragment(_start(trace.quote(span), _MOST), f"{rater}: {label.verdict.label}")
    whole = span.end - span.start <= _MOST
    return [Fragment(before), cited, Fragment(_start(after, _AROUND) if whole else "")]


def _start(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most].rpartition(' ')[0] or text[:most]}…"
