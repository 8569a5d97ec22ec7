"""`agreement --spans`: how far two raters mark the same text as evidence of a positive label."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import or_

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.crosstab import crosstab
from tracejury.annotate.labels.design import Basis, Design
from tracejury.annotate.labels.reference import Reference
from tracejury.core.reading import ReadText, parts_read
from tracejury.core.records import Span
from tracejury.core.steps import Part
from tracejury.stats import agreement as metrics
from tracejury.stats.estimate import Estimate, Floats, Scope, undefined
from tracejury.stats.totals import totals

_Marks = dict[int, Sequence[list[Span]]]
"""By a trace's place, a list of spans for each rater who marked any. A trace is absent where it is
unknown what was marked."""


@dataclass(frozen=True, slots=True)
class _Text:
    """What a question reads of a trace, without its words."""

    offsets: dict[tuple[Part, int | None], int]
    length: int
    sentences: list[tuple[int, int]]

    @classmethod
    def of(cls, read: ReadText) -> "_Text":
        offsets = {(piece.part, piece.step): piece.offset for piece in read.pieces}
        return cls(offsets, sum(len(piece.text) for piece in read.pieces), read.sentences())

    def marked(self, raters: Sequence[list[Span]]) -> int:
        """The characters that at least half of the raters marked, as the bits of an integer."""
        return _in_half([reduce(or_, map(self._bits, spans)) for spans in raters]) if raters else 0

    def _bits(self, span: Span) -> int:
        return ((1 << span.end) - (1 << span.start)) << self.offsets[span.field, span.step]


@dataclass(frozen=True)
class Overlap:
    """Pooled over all the text, taking `b` as right."""

    precision: Estimate
    recall: Estimate
    f1: Estimate
    kappa: Estimate


@dataclass(frozen=True, kw_only=True)
class SpanPair:
    """A negative label marks nothing. A person's positive label without a span is not in `n`."""

    question: str
    a: str
    b: str
    n: int
    basis: Basis
    characters: Overlap
    sentences: Overlap
    """A sentence is marked if any of it is."""


class SpanAgreement:
    """Measures pairs on one question. Columns are by side."""

    def __init__(self, design: Design, trusted: Reference, name: str) -> None:
        self._design, self._trusted, self._name = design, trusted, name
        self._ratings, self._question = design.ratings, design.ratings.questions[name]
        self._marks: dict[str, _Marks] = {}
        self._texts: dict[int, _Text] = {}

    def measure(self, a: Column, b: Column, scope: Scope) -> SpanPair | None:
        """None unless both raters mark spans."""
        a, b = (self._marking(each) for each in (a, b))
        first, second = self._marked(a), self._marked(b)
        if not (any(first.values()) and any(second.values())):
            return None
        table = crosstab(self._design, self._name, a, b, labels=2, scope=scope)
        if table is None:
            return None
        frame, values = table.frame, np.zeros((len(self._ratings), 8))
        places = [at for at in first if at in second and frame.observed[at]]
        for at in places:
            text = self._text(at)
            marked = text.marked(first[at]), text.marked(second[at])
            touched = [_touched(bits, text.sentences) for bits in marked]
            values[at] = _table(*marked, text.length) + _table(
                touched[0], touched[1], len(text.sentences)
            )
        within = frame.population
        point, draws = totals(
            values[within],
            possible=_with_disagreements(values[frame.observed]),
            observed=frame.observed[within],
            cell=frame.cell[within],
            group=self._ratings.group[within],
            scope=scope,
        )

        def measure(unit: int, metric: Callable[[Floats], Floats]) -> Estimate:
            if reason := table.reason_alone:
                return undefined(scope, reason)
            value, each = (metric(x.reshape(-1, 2, 2, 2)[:, unit]) for x in (point, draws))
            return table.estimate(float(value[0]), [each], if_nan="nothing or all is marked")

        four = (metrics.precision, metrics.recall, metrics.f1, metrics.cohen_kappa)
        characters, by_sentence = (Overlap(*(measure(unit, m) for m in four)) for unit in (0, 1))
        return SpanPair(
            question=self._name,
            a=a.name,
            b=b.name,
            n=len(places),
            basis=frame.basis,
            characters=characters,
            sentences=by_sentence,
        )

    def _marking(self, column: Column) -> Column:
        """Every label of a category or a score marks its evidence, as a positive one does."""
        if self._question.positive:
            return column
        return replace(column, code=np.where(column.code >= 0, 1, column.code).astype(np.int16))

    def _marked(self, column: Column) -> _Marks:
        if column.name not in self._marks:
            read = self._own if column.rater else self._consensus
            self._marks[column.name] = read(column) if column.name != "jury" else {}
        return self._marks[column.name]

    def _own(self, column: Column) -> _Marks:
        marks: _Marks = dict.fromkeys(np.flatnonzero(column.code == 0).tolist(), ())
        parts = parts_read(self._question.reads)
        places = np.flatnonzero(column.code == 1)
        keys = column.key[places].tolist()
        stored = self._ratings.store.labels.spans(keys)
        for at, key in zip(places.tolist(), keys, strict=True):
            given = stored.get(key, ())
            if spans := [s for s in given if s.field in parts and s.located != "sampled"]:
                marks[at] = [spans]
            elif column.is_judge:  # a person may just have skipped the marking
                marks[at] = ()
        return marks

    def _consensus(self, column: Column) -> _Marks:
        """An adjudicator's spans, else the text marked by at least half of those who marked any."""
        ranks = [
            [self._own(self._marking(each.by_side(self._question))) for each in columns]
            for columns in (self._trusted.rulings(self._name), self._trusted.answers(self._name))
        ]
        marks: _Marks = dict.fromkeys(np.flatnonzero(column.code == 0).tolist(), ())
        for at in np.flatnonzero(column.code == 1).tolist():
            ruled, answered = ([x for each in rank for x in each.get(at, ())] for rank in ranks)
            if ruled or answered:
                marks[at] = ruled or answered
        return marks

    def _text(self, at: int) -> _Text:
        if at not in self._texts:
            trace = self._ratings.store.traces.get(self._ratings.keys[at])
            self._texts[at] = _Text.of(ReadText(trace, self._question.reads))
        return self._texts[at]


def _with_disagreements(tables: Floats) -> Floats:
    """Each trace, and each that both raters marked as if only the one or the other had.

    Otherwise a sample in which they always agreed would rule out that they ever differ.
    """
    shared = tables[tables[:, 3] > 0].reshape(-1, 2, 4)
    a_only, b_only = shared.copy(), shared.copy()
    for copy, side in ((b_only, 1), (a_only, 2)):
        copy[..., side] += copy[..., 3]
        copy[..., 3] = 0
    return np.concatenate([tables, a_only.reshape(-1, 8), b_only.reshape(-1, 8)])


def _in_half(marks: Sequence[int]) -> int:
    at_least = [-1] + [0] * len(marks)  # the bits that are set in at least 0, 1, ... of the marks
    for bits in marks:
        for count in range(len(marks), 0, -1):
            at_least[count] |= at_least[count - 1] & bits
    return at_least[(len(marks) + 1) // 2]


def _touched(bits: int, bounds: Sequence[tuple[int, int]]) -> int:
    if not bits:
        return 0
    return sum(1 << n for n, (a, b) in enumerate(bounds) if bits & ((1 << b) - (1 << a)))


def _table(a: int, b: int, size: int) -> list[int]:
    """The units marked by neither, by `b` alone, by `a` alone and by both."""
    return [size - (a | b).bit_count(), *(bits.bit_count() for bits in (b & ~a, a & ~b, a & b))]
