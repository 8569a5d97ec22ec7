"""How good a learned judge is on what it did not learn from, beside the other judges."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNSURE, Column
from tracejury.annotate.labels.crosstab import Crosstab, crosstab, crosstab_in
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.learning.material import Material, shortage
from tracejury.learning.saved import Score
from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.estimate import Estimate, Floats, Mask, undefined
from tracejury.stats.text_classifier import out_of_fold

MOST_LEFT_OUT = 6
_WORTHWHILE_FALL, _NEARLY_PERFECT = 0.1, 0.99
_ONE_SIDED = "the reference's labels there are all on one side"
_UNMEASURED = "no blind label outside hand-picked batches represents these traces"


class Scoring:
    """Weights and intervals are those of `agreement`."""

    def __init__(
        self, design: Design, trusted: Reference, name: str, material: Material, judge: str
    ) -> None:
        self._design, self._name, self._material, self._judge = design, name, material, judge
        self._truth = trusted.column(name, binary=True) or design.ratings.blank("reference")
        self._others = [
            column.binary(design.ratings.questions[name])
            for column in design.judges(name)
            if not trusted.includes(column) and column.name != judge
        ]

    def scores(self, probabilities: Floats) -> Iterator[Score]:
        yield from self._beside_others(self._design, None, self._table(self._design, probabilities))
        material = self._material
        for title, inside in self._sources():
            design = self._design.split_by(np.where(inside[self._design.selected], 0, -1))
            rest = material.examples.known & ~inside[material.places]
            lack = shortage(material.examples.positive[rest], material.family[rest])
            yield from self._beside_others(
                design, title, lack or self._table(design, self._from(rest))
            )

    def with_half(self, probabilities: Floats) -> tuple[float | None, bool | None]:
        """Kappa after learning from either half of the labels, and whether the other half still
        cut the Brier score by a tenth. A judge with hardly an error left has nothing to gain."""
        material = self._material
        weights, truth = material.examples.weights, self._truth.code[material.places]
        if not weights.any():
            return None, None
        halves = [self._from(half) for half in (material.luck < 0.5, material.luck >= 0.5)]
        kappas = [_kappa(self._table(self._design, half)).value for half in halves]
        whole, *parts = (weights @ (each - truth) ** 2 for each in (probabilities, *halves))
        defined = [kappa for kappa in kappas if kappa is not None]
        if not defined:
            return None, None
        errs = (_kappa(self._table(self._design, probabilities)).value or 0) < _NEARLY_PERFECT
        falling = bool(whole < (1 - _WORTHWHILE_FALL) * np.mean(parts))
        return float(np.mean(defined)), errs and falling

    def _from(self, some: Mask) -> Floats:
        examples = self._material.examples
        fewer = replace(examples, known=examples.known & some)
        return out_of_fold(fewer, self._material.fold, nested=False)

    def _sources(self) -> Iterator[tuple[str, Mask]]:
        """The models and the sets with the most labels. A set that is one model's is left to it."""
        ratings, given = self._design.ratings, list[Mask]()
        measured = self._material.places[self._material.examples.weights > 0]
        for field in ("model", "set"):
            values, code = ratings.values(field)
            counts = Counter(code[measured].tolist())
            if len(counts) < 2:
                continue
            for value, _ in counts.most_common(MOST_LEFT_OUT):
                inside = code == value
                if values[value] and not any(np.array_equal(inside, each) for each in given):
                    given.append(inside)
                    yield f"{field}={values[value]}", inside

    def _table(self, design: Design, probabilities: Floats) -> Crosstab | None:
        ratings, frame = design.ratings, design.frame(self._name, [self._truth])
        code = np.select([ratings.empty, ~ratings.readable(self._name)], [UNSURE, EXEMPT], MISSING)
        code[self._material.places] = probabilities >= 0.5
        column = replace(ratings.blank(self._judge), code=code.astype(np.int16))
        if not frame.observed.any():
            return None
        return crosstab_in(design, self._name, frame, column, self._truth, labels=2, scope="traces")

    def _beside_others(
        self, design: Design, left_out: str | None, own: Crosstab | str | None
    ) -> Iterator[Score]:
        positive = (self._truth.code == 1) & design.ratings.readable(self._name)

        def score(judge: str, table: Crosstab | str | None) -> Score:
            n = positives = 0
            if isinstance(table, Crosstab):
                n, positives = table.n, int((table.frame.observed & positive).sum())
            kappa = _kappa(table)
            return Score(
                judge=judge, left_out=left_out, n=n, positives=positives, binary_kappa=kappa
            )

        def theirs(column: Column) -> Crosstab | None:
            return crosstab(design, self._name, column, self._truth, labels=2, scope="traces")

        yield score(self._judge, own)
        yield from (score(c.name, table) for c in self._others if (table := theirs(c)))


def _kappa(table: Crosstab | str | None) -> Estimate:
    """A text in place of the table is the reason why there is none."""
    if not isinstance(table, Crosstab):
        return undefined("traces", table or _UNMEASURED)
    if table.n and not table.point.sum(0).all():  # one error would then read as a kappa of 0
        return undefined("traces", _ONE_SIDED)
    return table.measure(cohen_kappa, if_nan=_ONE_SIDED)
