"""`learn`: gathers the labels, fits a classifier for each fold, scores them and saves the judge."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version

import numpy as np

from tracejury.annotate.labels.columns import EXEMPT, MISSING, UNSURE, Column
from tracejury.annotate.labels.crosstab import Crosstab, crosstab, crosstab_in
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.measure.analysis import Analysis
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.records import LEARNED, Selection
from tracejury.core.rubric import Question
from tracejury.core.workspace import Workspace
from tracejury.learning.learned_judge import meaning_of
from tracejury.learning.storage import Learned, Score, Trained, folder_of, save_judge
from tracejury.learning.training_set import TrainingSet, gather, shortage
from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.estimate import Estimate, Floats, Mask, undefined
from tracejury.stats.text_classifier import FOLDS, by_fold, cross_fit, out_of_fold

MOST_LEFT_OUT = 6
_WORTHWHILE_FALL, _NEARLY_PERFECT = 0.1, 0.99
_ONE_SIDED = "the reference's labels there are all on one side"
_UNMEASURED = "no blind label outside hand-picked batches represents these traces"


class Scorer:
    """Weights and intervals are those of `agreement`."""

    def __init__(
        self, design: Design, trusted: Reference, name: str, material: TrainingSet, judge: str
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


def learn_judge(
    workspace: Workspace,
    rubric: str,
    name: str,
    judge: str,
    *,
    reference: str | None,
    selection: Selection,
) -> Learned:
    """`name` is the question's."""
    folder_of(workspace, judge)
    workspace.store.raters.check(judge, "judge")
    analysis = Analysis(workspace, rubric, selection, reference=reference)
    ratings, design, trusted = analysis.ratings, analysis.design, analysis.reference
    question = _learnable(ratings, name, trusted.rater.name if trusted.rater else None)
    every = Reference.named(read_ratings(workspace, rubric, selection, hand_picked=True), reference)

    material = gather(design, trusted, every, name)
    classifiers = cross_fit(material.examples, material.fold)
    probabilities = by_fold(classifiers, material.examples.features, material.fold)
    scoring = Scorer(design, trusted, name, material, judge)
    kappa_with_half, more_labels_help = scoring.with_half(probabilities)
    trained, positives = (
        material.trained,
        int(material.examples.positive[material.examples.known].sum()),
    )
    manifest = Learned(
        judge=judge,
        release=version("tracejury"),
        rubric=str(ratings.record_version()),
        question=name,
        selection=str(selection),
        meaning=meaning_of(question),
        reference=str(trusted),
        model_labelled=trusted.model_labelled,
        sets=sorted({trace.set for trace in trained}),
        models=sorted({trace.model for trace in trained if trace.model}),
        positives=positives,
        negatives=len(trained) - positives,
        with_spans=sum(any(trace.marked) for trace in trained),
        in_test=material.in_test,
        answers=[_commonest(material, question, fold) for fold in range(FOLDS + 1)],
        dataset_hash=material.hash,
        scores=list(scoring.scores(probabilities)),
        kappa_with_half=kappa_with_half,
        more_labels_help=more_labels_help,
        notes=list(_notes(design, trusted, name, material)),
    )
    return save_judge(workspace, Trained(manifest, classifiers, material.folds))


def _learnable(ratings: Ratings, name: str, reference: str | None) -> Question:
    question = ratings.version.rubric.question(name)
    question.need_positive(name, "a learned judge")
    if question.when:
        raise InputError(
            f"a judge is asked {name} only after its own answer to {listing(list(question.when))}, "
            "and a learned judge answers one question; learn one that has no `when`"
        )
    if reference and reference.startswith(LEARNED):
        raise InputError(
            f"{reference} would pass on what it learned from other folds; name the rater that it "
            "learned from"
        )
    return question


def _commonest(material: TrainingSet, question: Question, fold: int) -> list[str]:
    """On each side, the label that the other folds have most often."""
    others = np.flatnonzero(material.examples.known & (material.fold != fold))
    counts = Counter(label for at in others for label in material.traces[at].labels)
    return [max(side, key=counts.__getitem__) for side in (question.negative, question.positive)]


def _notes(design: Design, trusted: Reference, name: str, material: TrainingSet) -> Iterator[str]:
    examples = material.examples
    if trusted.model_labelled:
        yield f"Its examples are model-labelled: {trusted.rater} is a model, not a person."
    if not examples.weights[examples.known].any():
        yield (
            "Its probabilities are not calibrated, since no label is of a typical trace. Draw "
            f"traces with {command('review sample')}, review them, and learn again."
        )
        return
    if untypical := int((examples.weights[examples.known] == 0).sum()):
        yield (
            f"{untypical} of its examples are hand-picked, or otherwise outside the sample. They "
            "teach it, and count in neither kappa nor calibration."
        )
    frame = design.frame(name, list(filter(None, [trusted.column(name, binary=True)])))
    if frame.basis == "unweighted":
        yield (
            "No review batch drew these labels. Kappa and the probabilities hold for the other "
            "traces only if the labelled ones are a random part."
        )
    if outside := int(frame.outside.sum()):
        yield f"Its kappa leaves out {outside:,} selected traces that no review covers."
