"""`learn`: gathers the labels, fits a classifier for each fold, scores them and saves the judge."""

from collections import Counter
from collections.abc import Iterator
from importlib.metadata import version

import numpy as np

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
from tracejury.learning.material import Material, gather
from tracejury.learning.saved import Learned, Trained, folder_of, save_judge
from tracejury.learning.scoring import Scoring
from tracejury.stats.text_classifier import FOLDS, by_fold, cross_fit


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
    scoring = Scoring(design, trusted, name, material, judge)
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


def _commonest(material: Material, question: Question, fold: int) -> list[str]:
    """On each side, the label that the other folds have most often."""
    others = np.flatnonzero(material.examples.known & (material.fold != fold))
    counts = Counter(label for at in others for label in material.traces[at].labels)
    return [max(side, key=counts.__getitem__) for side in (question.negative, question.positive)]


def _notes(design: Design, trusted: Reference, name: str, material: Material) -> Iterator[str]:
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
