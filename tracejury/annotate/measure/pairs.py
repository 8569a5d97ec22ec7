"""Every measure of how far two raters agree on one question."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, FAILED, Column
from tracejury.annotate.labels.crosstab import crosstab_in
from tracejury.annotate.labels.design import Basis, Design, Frame
from tracejury.annotate.measure.calibration import Scores, score_quality
from tracejury.core.question import Kind
from tracejury.stats import agreement as metrics
from tracejury.stats.estimate import Estimate, Floats, Scope, undefined
from tracejury.stats.layers import Layers

ONE_LABEL = "both raters gave one and the same label throughout"
_NO_POSITIVE = "{rater} gave no positive label to the traces in n"
NO_SIDES = "the question has no positive labels"
NO_ORDER = "the labels of a category have no order"
_FEW_TRACES = 20

Two = tuple[Column, Column]


@dataclass(frozen=True, kw_only=True)
class Pair:
    """`precision`, `recall` and `prevalence` are of the positive labels, taking `b` as right.

    `n`, `unsure`, `failed`, `not_applicable` and `unlabelled` add up to `selected`.
    """

    question: str
    kind: Kind = "rate"
    """A pick-all has a pair for each label, as a question of the kind `rate`."""
    a: str
    b: str
    n: int
    unsure: int
    failed: int
    not_applicable: int
    """There is no text for the question, or a rater's answer to another ruled it out."""
    unlabelled: int
    """One of the two has no label there that counts."""
    selected: int
    basis: Basis
    population: int
    uncovered: int
    """Those of the population in strata where none of it has both labels."""
    sets: list[str]
    """Those that the population is in."""
    agreement: Estimate
    kappa: Estimate
    ordinal_kappa: Estimate
    ac1: Estimate
    binary_agreement: Estimate
    binary_kappa: Estimate
    binary_ac1: Estimate
    precision: Estimate
    recall: Estimate
    prevalence: Estimate
    scores: Scores | None
    """How good `a`'s probabilities are, if it gives any."""
    labels: list[str]
    confusion: list[list[float]]
    """Estimated counts in the population: a row for each label of `a`."""
    in_sample: bool = False
    """The rubric or the judge was edited after some of these reviews, which can flatter it."""
    repeats: bool = False
    """One of the two is the whole reference, so another pair has the same figures."""

    @property
    def main_kappa(self) -> Estimate:
        """The one that `--min-kappa` goes by. A score that is one point off is nearly right."""
        return self.ordinal_kappa if self.kind == "score" else self.kappa

    @property
    def leading(self) -> tuple[str, Estimate]:
        """The measure that leads, after its name."""
        kappa = self.binary_kappa if self.kind == "rate" else self.main_kappa
        return leading_measure(self.kind, len(self.labels)), kappa


def leading_measure(kind: Kind, labels: int) -> str:
    """A rate depends only on which side a label is on."""
    if kind == "rate" and labels > 2:
        return "binary kappa"
    return "ordinal kappa" if kind == "score" else "kappa"


class Pairs:
    """Measures pairs on one question."""

    def __init__(self, design: Design, name: str, scope: Scope) -> None:
        self._design, self._name, self._scope = design, name, scope
        self._question = design.ratings.questions[name]
        self._labels = list(self._question.labels)
        self._selected = int(design.selected.sum())
        self._with_text = int((design.ratings.applies(name) & design.selected).sum())
        self._known: dict[Hashable, Pair] = {}

    def measure(self, full: Two, binary: Two) -> Pair | None:
        """The two raters on the full scale and by side. None if they share no trace."""
        frame, (a, b) = self._design.frame(self._name, full), full
        if not frame.observed.any():
            return None
        signature = self._signature(frame, full, binary)
        pair = self._known.get(signature) or self._measure(frame, full, binary)
        if signature:
            self._known[signature] = pair
        return replace(
            pair,
            a=a.name,
            b=b.name,
            sets=self._design.ratings.sets_of(frame.population),
            precision=_naming(pair.precision, a),
            recall=_naming(pair.recall, b),
        )

    def _signature(self, frame: Frame, full: Two, binary: Two) -> Hashable:
        """All that the figures depend on, for the thousands of pairs of a crowd, which share only
        a few traces each and so are mostly alike. None for any other pair."""
        a, at = full[0], np.flatnonzero(frame.observed)
        simple = self._scope == "traces" and not (a.is_judge or full[1].is_judge or frame.donors)
        if not simple or len(at) > _FEW_TRACES or a.answered[frame.population].all():
            return None
        if a.probability is not None or any((column.code == FAILED).any() for column in full):
            return None
        if isinstance(frame.cell, Layers):
            return None
        seen = zip(
            frame.cell[at].tolist(), *(c.code[at].tolist() for c in (*full, *binary)), strict=True
        )
        return frame.basis, np.bincount(frame.cell, frame.population).tobytes(), *sorted(seen)

    def _measure(self, frame: Frame, full: Two, binary: Two) -> Pair:
        where = (self._design, self._name, frame)
        table = crosstab_in(*where, *full, labels=len(self._labels), scope=self._scope)
        kind, sides = self._question.kind, None
        if kind == "rate":
            sides = crosstab_in(*where, *binary, labels=2, scope=self._scope)

        @cache
        def by_side(metric: Callable[[Floats], Floats], if_nan: str) -> Estimate:
            return (
                sides.measure(metric, if_nan=if_nan) if sides else undefined(self._scope, NO_SIDES)
            )

        def on_scale(metric: Callable[[Floats], Floats], if_nan: str) -> Estimate:
            if sides and len(self._labels) == 2:  # one figure, one interval
                return by_side(metric, if_nan)
            return table.measure(metric, if_nan=if_nan)

        ordinal = undefined(self._scope, NO_ORDER)
        if kind != "category":
            ordinal = on_scale(partial(metrics.cohen_kappa, ordinal=True), ONE_LABEL)
        codes = np.stack([column.code[frame.observed] for column in full])
        exempt = int(((codes == EXEMPT).any(0) & (codes != FAILED).all(0)).sum())
        return Pair(
            question=self._name,
            kind=kind,
            a="",
            b="",
            n=table.n,
            unsure=table.unsure,
            failed=table.failed,
            not_applicable=self._selected - self._with_text + exempt,
            unlabelled=self._with_text - exempt - table.n - table.unsure - table.failed,
            selected=self._selected,
            basis=frame.basis,
            population=int(frame.population.sum()),
            uncovered=round(table.tables.uncovered[0]),
            sets=[],
            agreement=on_scale(metrics.percent_agreement, ""),
            kappa=on_scale(metrics.cohen_kappa, ONE_LABEL),
            ordinal_kappa=ordinal,
            ac1=on_scale(metrics.gwet_ac1, ""),
            binary_agreement=by_side(metrics.percent_agreement, ""),
            binary_kappa=by_side(metrics.cohen_kappa, ONE_LABEL),
            binary_ac1=by_side(metrics.gwet_ac1, ""),
            precision=by_side(metrics.precision, _NO_POSITIVE),
            recall=by_side(metrics.recall, _NO_POSITIVE),
            prevalence=by_side(metrics.prevalence, ""),
            scores=score_quality(sides, *binary, self._design.ratings.group) if sides else None,
            labels=self._labels,
            confusion=np.round(table.point, 3).tolist(),
        )


def _naming(found: Estimate, column: Column) -> Estimate:
    if found.reason != _NO_POSITIVE:
        return found
    return replace(found, reason=_NO_POSITIVE.format(rater=column.name))
