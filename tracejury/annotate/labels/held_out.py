"""Nothing is scored on what shaped it: a judge's labels as they may be set against the reference.

| What shaped the judge | How it is scored |
|---|---|
| A rubric's example | The trace keeps the label that the judge gave it before it was an example |
| A fitted threshold | Each trace that it was fitted to takes the threshold of the other folds |
| A probe's training | On the test groups alone |
| A learned judge's training | As it is, since all its labels are out-of-fold |
| An edit after reviews | As it is; `tuned_on` finds those reviews, and the grade allows for them |
"""

from dataclasses import replace

import numpy as np

from tracejury.annotate.labels.columns import FAILED, UNSURE, Column
from tracejury.annotate.labels.examples import is_example_of
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.core.records import PROBE, Label
from tracejury.stats.estimate import Mask


def held_out(ratings: Ratings, name: str, column: Column) -> Column:
    if not column.is_judge:
        return column
    if column.name.startswith(PROBE):
        return _trained_on(column, ~ratings.is_test)
    if ratings.examples.any() and not column.is_learned:
        column = _before_examples(ratings, name, column)
    if column.threshold is not None:
        column = _cross_fitted(ratings, name, column)
    return column


def _trained_on(column: Column, some: Mask) -> Column:
    if column.trained_on is not None:
        some = some | column.trained_on
    return replace(column, trained_on=some)


def _before_examples(ratings: Ratings, name: str, column: Column) -> Column:
    """Examples are often a judge's errors in the review. Leaving those out would leave a sample
    without errors, so each stays what it was, or is unknown if the judge had not labelled it.

    Only a trace that every version has as an example was not chosen by a review, and is left out.
    """
    store, labels = ratings.store, list(ratings.questions[name].labels)
    versions = store.rubrics.versions(ratings.version.rubric.name)
    code, key = column.code.copy(), column.key.copy()
    probability = None if column.probability is None else column.probability.copy()
    from_the_start = np.zeros(len(ratings), dtype=bool)
    carried = ratings.records.rules[name].carried
    places = np.flatnonzero(ratings.examples)
    for place, trace in zip(places, store.traces.read(ratings.keys[places]), strict=True):
        unaided = {
            version.key
            for version in versions
            if not any(is_example_of(example, trace) for example in version.rubric.examples)
        }
        from_the_start[place] = not unaided
        if not (unaided and column.answered[place]):
            continue
        earlier = _label_under(ratings, name, column, trace.key, unaided.intersection(carried))
        if earlier is None:
            code[place], key[place] = UNSURE, 0
            continue
        verdict = earlier.verdict
        unknown = FAILED if verdict.failed else UNSURE
        code[place] = labels.index(verdict.label) if verdict.label else unknown
        key[place] = earlier.key
        if probability is not None:
            probability[place] = np.nan if verdict.probability is None else verdict.probability
    column = replace(column, code=code, key=key, probability=probability)
    return _trained_on(column, from_the_start)


def _label_under(
    ratings: Ratings, name: str, column: Column, trace: int, versions: set[int]
) -> Label | None:
    assert column.rater
    slot = (trace, name, column.rater.key, column.sample, column.stage)
    history = ratings.store.labels.history(trace)
    given = [label for label in history if label.slot == slot and label.rubric in versions]
    return ratings.records.read(max(given, key=lambda label: label.rank)) if given else None


def _cross_fitted(ratings: Ratings, name: str, column: Column) -> Column:
    assert column.rater
    assert column.threshold is not None
    folds = ratings.store.tuning.threshold_folds(ratings.version.key, name, column.rater.key)
    if folds is None:  # which of the train and dev traces it was fitted to is not on record
        return _trained_on(column, ~ratings.is_test)
    cuts = np.full(len(ratings), column.threshold)
    for fold in folds:
        cuts[np.isin(ratings.keys, fold.traces)] = fold.threshold
    return replace(column, code=column.codes_cut_at(cuts, ratings.questions[name]))


def tuned_on(reference: Reference, name: str, judge: Column) -> Mask:
    """The traces that were reviewed before the rubric or the judge last changed.

    Whoever made the change could see the judge's errors on them. Test groups are among them only
    if their errors had been shown by then.
    """
    ratings, rater = reference.ratings, judge.rater
    version, tuning = ratings.version, ratings.store.tuning
    changed = None
    if rater and judge.ran and not judge.is_learned and not judge.name.startswith(PROBE):
        if rater.version > 1:
            changed = tuning.first_label_time(version, rater.key)
        elif version.number > 1:
            changed = tuning.first_label_time(version)
    if changed is None:
        return np.zeros(len(ratings), dtype=bool)
    reviewers = [column.rater.key for column in reference.answers(name) if column.rater]
    rubric = version.rubric.name
    seen = np.isin(ratings.keys, tuning.labelled_before(changed, rubric, name, reviewers))
    return seen if tuning.looks(rubric, before=changed) else seen & ~ratings.is_test
