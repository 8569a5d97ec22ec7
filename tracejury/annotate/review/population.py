"""The traces that the next review sample is drawn from: their strata, and their chances."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.design import follows_review
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.subsets import breakdown
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.rubric import Question
from tracejury.stats.codes import combined, compact
from tracejury.stats.estimate import Floats, Ints, Mask
from tracejury.stats.label_model import before_any_answer
from tracejury.stats.rounds import OUTSIDE
from tracejury.stats.sampling import chances, cut, draw

_UNSURE_SHARE = 1 / 3
_BANDS, _BANDS_OF_ONE = 3, 5
_MANY_JUDGES = 4
"""So many give too many patterns of labels to sample each, and nearly always disagree."""


@dataclass(frozen=True)
class Strata:
    code: Ints
    names: list[str]
    by_judges: bool = False
    """Whether the judges' labels tell any two of them apart."""

    @classmethod
    def of(cls, keys: Sequence[Ints], name: Callable[[int], str]) -> "Strata":
        """One stratum for each combination of keys, named after any one trace in it."""
        members, code = combined(keys)
        return cls(code, [name(int(trace)) for trace in members])

    def named(self, trace: int) -> str:
        return self.names[int(self.code[trace])]


def crossed(parts: Sequence[Strata]) -> Strata:
    return Strata.of([p.code for p in parts], lambda at: "; ".join(p.named(at) for p in parts))


def ladder(
    said: Mapping[str, tuple[Question, Sequence[Column]]], by: Strata | None, traces: int
) -> list[tuple[Strata, int]]:
    """Ever coarser strata, each with the smallest sample that can afford it.

    `said` has the judges of each question, the one that matters most first.
    """
    judged = {name: pair for name, pair in said.items() if pair[1]}
    rungs = []
    for own, each in _rungs(judged, traces):
        strata = replace(crossed([by, own]) if by else own, by_judges=len(own.names) > 1)
        rungs.append((strata, each * len(strata.names)))
    return rungs


def _rungs(
    said: Mapping[str, tuple[Question, Sequence[Column]]], traces: int
) -> Iterator[tuple[Strata, int]]:
    """Each with the fewest answers per stratum at which it pays."""
    if said:
        titles = {name: f"{name} " if len(said) > 1 else "" for name in said}
        full = [_pattern(titles[name], *said[name], coarse=False) for name in said]
        sides = [_pattern(titles[name], *said[name], coarse=True) for name in said]
        yield crossed(full), 15
        question, columns = next(iter(said.values()))
        # A category's judges disagree in many ways, and many small strata understate the variance.
        fewest = 15 if question.kind == "category" and len(columns) > 1 else 3
        yield crossed(sides), 15 if len(said) > 1 else fewest
        split = [_splits(question, columns) for question, columns in said.values()]
        if len(said) > 1:
            others = np.any(split[1:], axis=0).astype(np.int64)
            names = ["no disagreement on the others", "judges disagree on another question"]
            if others.any():
                yield crossed([sides[0], Strata(others, names)]), max(5, fewest)
            yield sides[0], fewest
        if question.kind == "category" and len(columns) > 1:
            first = _pattern(f"{columns[0].name}=", question, columns[:1], coarse=False)
            yield crossed([first, Strata(split[0], ["agree", "disagree"])]), 8
        coarse, names = _coarse(question, columns)
        codes = np.stack([column.code for column in coarse])
        if question.positive:
            names = ["negative", "positive"]
        cases = [split[0] > 0, (codes < 0).all(0), (codes < 0).any(0)]
        kind = np.select(cases, list(range(len(names), len(names) + 3)), codes[0])
        kinds = (*(f"agree: {name}" for name in names), "disagree", "no label", "incomplete")
        yield Strata.of([kind], lambda at: kinds[kind[at]]), 1 if question.positive else 3
        if not question.positive:
            yield Strata.of([split[0]], lambda at: "disagree" if split[0][at] else "others"), 3
    yield Strata(np.zeros(traces, dtype=np.int64), ["all"]), 1


def _coarse(question: Question, columns: Sequence[Column]) -> tuple[Sequence[Column], list[str]]:
    """The answers by side, or a score's in bands that hold about as many each; and their names."""
    if question.positive:
        sides = ["/".join(question.negative), "/".join(question.positive)]
        return [column.binary(question) for column in columns], sides
    labels = list(question.labels)
    given = np.concatenate([column.code[column.code >= 0] for column in columns])
    if not question.scale or not len(given):
        return columns, labels
    shares = np.linspace(0, 1, (_BANDS_OF_ONE if len(columns) == 1 else _BANDS) + 1)[1:-1]
    tops = np.union1d(np.quantile(given, shares, method="lower"), len(labels) - 1)
    if len(tops) == 1:  # most are at the very top
        tops = np.array([len(labels) - 2, len(labels) - 1])
    banded = [
        replace(c, code=np.where(c.code >= 0, np.searchsorted(tops, c.code), c.code))
        for c in columns
    ]
    ends = zip([0, *tops[:-1] + 1], tops, strict=True)
    return banded, [labels[a] if a == b else f"{labels[a]} to {labels[b]}" for a, b in ends]


def _splits(question: Question, columns: Sequence[Column]) -> Ints:
    sides = np.stack([column.code for column in _coarse(question, columns)[0]])
    return np.asarray(((sides >= 0) & (sides != sides.max(0))).any(0), dtype=np.int64)


def _pattern(title: str, question: Question, columns: Sequence[Column], *, coarse: bool) -> Strata:
    labels = list(question.labels)
    if coarse:
        columns, labels = _coarse(question, columns)
    codes = [column.code.clip(-1).astype(np.int64) for column in columns]
    labels.append("no label")  # at index -1

    if len(columns) == 1:
        unsure = _least_sure(columns[0], codes[0])
        return Strata.of(
            [codes[0], unsure],
            lambda at: f"{title}{labels[codes[0][at]]}" + (", unsure" if unsure[at] else ""),
        )

    def name(at: int) -> str:
        given = [labels[code[at]] for code in codes]
        if len(set(given)) == 1:
            return f"{title}agree: {given[0]}" if codes[0][at] >= 0 else f"{title}no label"
        word = "disagree" if len({code[at] for code in codes} - {-1}) > 1 else "incomplete"
        pairs = ", ".join(f"{c.name}={label}" for c, label in zip(columns, given, strict=True))
        return f"{title}{word}: {pairs}"

    return Strata.of(codes, name)


def _least_sure(column: Column, code: Ints) -> Ints:
    """Within each label, the third of the traces whose probability is nearest to a half.

    By rank, because small models' probabilities are ordered far better than they are scaled.
    """
    unsure = np.zeros(len(code), dtype=np.int64)
    if column.probability is not None:
        margin = np.abs(column.probability - 0.5)
        for label in np.unique(code[code >= 0]):
            mine = (code == label) & np.isfinite(margin)
            if mine.any():
                unsure[mine] = margin[mine] < np.quantile(margin[mine], _UNSURE_SHARE)
    return unsure


class Forecast(NamedTuple):
    """For an adaptive round: each trace's probability of an outcome, by the answers so far."""

    outcome: str
    keys: Ints
    probability: Floats


class Population:
    """`eligible` is a mask of the selected traces. All else indexes the eligible ones."""

    def __init__(
        self,
        ratings: Ratings,
        *,
        question: str | None = None,
        by: str | None = None,
        forecast: Forecast | None = None,
    ) -> None:
        self.eligible: Mask = ratings.askable
        if not self.eligible.any():
            raise InputError(f"no selected trace has text in a field that {ratings.version} reads")
        self._available = np.flatnonzero(~ratings.drawn[self.eligible])
        if not len(self._available):
            raise InputError("earlier batches have drawn every one of these traces")
        said = {
            # Labels that exist only where earlier batches drew say nothing of the other traces.
            name: (
                ratings.questions[name],
                [
                    self._own(c)
                    for c in ratings.judges(name)
                    if not follows_review(ratings, name, c)
                ],
            )
            for name in ratings.named([question] if question else ())
        }
        parts = None
        if by is not None:
            values, codes = breakdown(ratings, by)
            code = codes[self.eligible]
            parts = Strata.of([code], lambda at: f"{by}={values[code[at]]!r}")
        self._ladder = ladder(said, parts, int(self.eligible.sum()))
        self.judged = any(columns for _, columns in said.values())
        self._forecast, self._parts, self._keys = forecast, parts, ratings.keys[self.eligible]
        self._rounds = ratings.rounds if forecast else []
        self._by_vote: tuple[str, Floats] | None = None
        name, (first, judges) = next(((n, x) for n, x in said.items() if x[1]), ("", (None, [])))
        if first and first.positive and len(judges) >= _MANY_JUDGES:
            sides = np.stack([each.binary(first).code for each in judges], axis=1, dtype=np.int64)
            self._by_vote = f"{name} {'/'.join(first.positive)}", before_any_answer(sides, 2)[:, 1]

    def _own(self, column: Column) -> Column:
        probability = None if column.probability is None else column.probability[self.eligible]
        return replace(column, code=column.code[self.eligible], probability=probability)

    def strata(self, size: int) -> Strata:
        return self._design(size)[0]

    def chances(self, size: int) -> Floats:
        """Zero for the traces that earlier batches drew."""
        (strata, claims), chance = self._design(size), np.zeros(len(self._keys))
        chance[self._available] = chances(self._open(strata), size, claims)
        return chance

    def draw(self, size: int, rng: np.random.Generator) -> Ints:
        strata, claims = self._design(size)
        return self._available[draw(self._open(strata), size, rng, claims)]

    def _open(self, strata: Strata) -> Ints:
        return compact(strata.code[self._available])[1]

    def _design(self, size: int) -> tuple[Strata, Floats | None]:
        """By a forecast; or by the judges, as finely as a sample of this size can afford."""
        for rung, (strata, fewest) in enumerate(self._ladder):
            if fewest > size:
                continue
            if self._forecast:
                return self._bands(self._forecast, size)
            if self._by_vote and rung > 1:
                return self._bands_of_votes(*self._by_vote, size)
            return strata, None
        count = len(self._ladder[-1][0].names)
        raise InputError(
            f"a sample of {size} cannot cover {count} values of {flag('--by')}; raise "
            f"{flag('--size')}"
        )

    def _bands_of_votes(self, outcome: str, vote: Floats, size: int) -> tuple[Strata, Floats]:
        """They go by no answer, so the round is a plain one."""
        part = self._parts.code if self._parts else np.zeros(len(vote), np.int64)
        band, claims = cut(vote, part, size)
        names = self._band_names(outcome, vote, band, np.arange(len(vote)))
        return Strata(band, names, by_judges=True), claims[np.unique(band[self._available])]

    def _band_names(self, outcome: str, probability: Floats, band: Ints, traces: Ints) -> list[str]:
        names = []
        for number in range(band.max() + 1):
            own = probability[band == number]
            name = f"band {number + 1}: {outcome} {own.min():.0%} to {own.max():.0%} likely"
            if self._parts:
                name = f"{self._parts.named(traces[band == number][0])}; {name}"
            names.append(name)
        return names

    def _bands(self, forecast: Forecast, size: int) -> tuple[Strata, Floats]:
        left, parts = self._available, self._parts
        # A trace that came in since the forecast takes a neighbour's probability. Any would do.
        probability = np.interp(self._keys[left], forecast.keys, forecast.probability)
        part = self._open(parts) if parts else 0 * left
        # Traces that no earlier round speaks for need draws of their own.
        new = np.all([each.strata[self.eligible][left] == OUTSIDE for each in self._rounds], axis=0)
        finer = compact(2 * part + new)[1]
        band, claims = cut(probability, finer if finer.max() < size else part, size)
        names = self._band_names(forecast.outcome, probability, band, left)
        code = np.full(len(self._keys), len(names))
        code[left] = band
        return Strata(code, [*names, "drawn before"]), claims
