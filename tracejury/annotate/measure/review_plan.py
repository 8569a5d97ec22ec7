"""`review plan`: how many more labels a corrected rate needs for a given margin."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.sources import Estimator, Source, corrected_source, rate_outcomes
from tracejury.annotate.review.population import Population
from tracejury.stats.estimate import Floats
from tracejury.stats.layers import Layers, own_cell, weights
from tracejury.stats.sample_size import expected_margin, margin_after, uniform_labels

MARGIN = 0.03


@dataclass(frozen=True, kw_only=True)
class Need:
    question: str
    n: int
    margin: float | None
    """Half of the corrected rate's interval now; of a mean score's, as a share of the scale."""
    pending: int
    """Drawn traces with no answer that counts: none yet, or a stale one. The plan needs them."""
    more: int | None
    """The `--size` of the next sample."""
    worst_case: bool
    """Many of the traces lie in strata with no answer, whose rate is taken to be a half."""
    reason: str | None = None
    label: str | None = None
    """Of a category, the label whose share needs the most."""
    scale: list[int] | None = None
    """Of a score, its lowest and highest point."""
    adaptive: bool = False
    """The plan is for further adaptive rounds, as good as the review has been so far."""

    def text(self, margin: float) -> str:
        """A margin as the corrected figure is shown: a mean's is in points."""
        if self.scale:
            return f"±{margin * (self.scale[1] - self.scale[0]):.2f} points"
        return f"±{margin:.1%}"


@dataclass(frozen=True, kw_only=True)
class Worth:
    """`answers` gave an interval for the corrected rate as narrow as `uniform` ones would."""

    question: str
    answers: int
    uniform: int


def needs(
    design: Design, trusted: Reference, selected: Ratings, names: Sequence[str], margin: float
) -> Iterator[Need]:
    """Of these questions, if the next sample is drawn from the `selected` traces."""
    population = cache(lambda: Population(selected))  # an error if no trace is left
    for name in names:
        question, source = selected.questions[name], corrected_source(design, trusted, name)
        need_of = partial(_need, design, selected, name, margin=margin, population=population)
        if question.kind != "category":
            yield need_of(source)
            continue
        shares = [
            replace(need_of(source.share_of(n)), label=label)
            for n, label in enumerate(question.labels)
        ]
        yield max(shares, key=lambda each: (each.more is None, each.more, each.margin or 0))


def review_worth(design: Design, trusted: Reference) -> list[Worth]:
    """For each question whose rate rests on a sample, among the traces that it represents.

    A category is worth what the share of its commonest label is.
    """
    ratings, found = design.ratings, []
    for name, question in ratings.questions.items():
        source = corrected_source(design, trusted, name)
        if not (source.observed & source.column.sampled).any():
            continue
        if question.kind == "category":
            source = source.share_of_commonest()
        source = replace(source, barred=source.barred & source.population)
        if margin := _margin(source, ratings):
            uniform = uniform_labels(_pooled(source), int(source.population.sum()), margin)
            answers = int((source.observed & ratings.readable(name)).sum())
            found.append(Worth(question=name, answers=answers, uniform=uniform))
    return found


def _margin(source: Source, ratings: Ratings) -> float | None:
    rate = Estimator(source, np.zeros_like(ratings.keys), ratings.group).rate(0, "traces")
    if rate.low is None or rate.high is None:
        return None
    return (rate.high - rate.low) / 2 / (source.points[-1] - source.points[0])


def _pooled(source: Source) -> Floats:
    """The counts that as many answers would have in a uniform sample, as one cell."""
    weight = weights(source.cell, source.observed, source.population)
    counts = np.bincount(rate_outcomes(source), weight, len(source.points) + 2)
    return np.asarray(counts[None] * source.observed.sum() / weight.sum())


def _need(
    design: Design,
    selected: Ratings,
    name: str,
    source: Source,
    margin: float,
    population: Callable[[], Population],
) -> Need:
    ratings, applies, points = design.ratings, design.applies(name), source.points
    represented = source.population & ~source.barred
    cell = np.where(represented, own_cell(source.cell) + 1, 0)
    observed = source.observed & represented
    outcome, now = rate_outcomes(source), _margin(source, ratings)
    adaptive = isinstance(source.cell, Layers)

    size, width = np.bincount(cell, applies).astype(float), len(points) + 2
    counts = np.bincount((width * cell + outcome)[observed], minlength=width * len(size))
    counts = counts.reshape(-1, width)
    pending = applies & ratings.drawn & ~observed
    left = int((selected.askable & ~selected.drawn).sum())

    def after(more: int) -> float:
        if adaptive:
            n, total = int(observed.sum()), int(applies.sum())
            planned = n + pending.sum() + more * (applies & ~ratings.drawn).sum() / max(left, 1)
            if now is None:
                return expected_margin(np.zeros((1, width)), np.array([total]), np.array([planned]))
            return margin_after(_pooled(source), total, now, n, planned)
        chance = (observed | pending).astype(float)
        if more:
            eligible = np.flatnonzero(design.selected)[population().eligible]
            chance[eligible] = np.maximum(chance[eligible], population().chances(more))
        return expected_margin(
            counts.astype(float), size, np.bincount(cell, chance * applies).astype(float)
        )

    more = 0
    if now is None or now > margin:
        # The interval itself says that something more is needed, whatever the formula expects.
        first = 0 if pending.any() else 1
        more = bisect_left(
            range(left + 1), True, lo=min(first, left + 1), key=lambda m: after(m) <= margin
        )
    reason = 'ties, "can\'t tell" or traces without text leave a wider interval than that'
    return Need(
        question=name,
        n=int(counts[:, :-2].sum()),
        margin=now,
        pending=int(pending.sum()),
        more=more if more <= left else None,
        worst_case=now is None if adaptive else bool(size @ (counts.sum(1) == 0) > size.sum() / 3),
        scale=ratings.questions[name].scale,
        adaptive=adaptive,
        reason=None if more <= left else reason,
    )
