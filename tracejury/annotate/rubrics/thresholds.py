"""`threshold`: fits the cut that turns a judge's probabilities into labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tracejury.annotate.labels.best import FEWEST_OF_A_SIDE
from tracejury.annotate.labels.columns import Column
from tracejury.annotate.labels.crosstab import crosstab_in
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.analysis import Analysis
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection, uniform
from tracejury.core.store.tuning import Fold
from tracejury.core.workspace import Workspace
from tracejury.stats.agreement import cohen_kappa
from tracejury.stats.estimate import Estimate, Floats, Ints, Mask
from tracejury.stats.ranking import best_threshold

_FOLDS = 10


@dataclass(frozen=True, kw_only=True)
class Threshold:
    """`before` and `after` are binary kappas on train and dev groups. `after` is cross-fitted: each
    trace takes the threshold that the other folds of groups give."""

    question: str
    threshold: float | None
    n: int = 0
    before: Estimate | None = None
    after: Estimate | None = None
    reason: str | None = None
    """Why there is none. An earlier threshold stays if there was too little to fit to, and is
    lifted if the judge's own labels do better."""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    rubric: str
    judge: str
    reference: str
    model_labelled: bool
    thresholds: list[Threshold]


def threshold(
    workspace: Workspace,
    rubric: str,
    judge: str,
    *,
    clear: bool = False,
    questions: Sequence[str] = (),
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> Thresholds:
    """Fits, on train and dev groups, the probability above which a judge's label is positive.

    With `clear`, the judge's own labels count again.
    """
    store = workspace.store
    with store.transaction(), store.operations.record("threshold", f"{judge} on {rubric}"):
        analysis = Analysis(workspace, rubric, selection, reference=reference, thresholds=False)
        ratings, rater, trusted = analysis.ratings, store.raters.named(judge), analysis.reference
        if reference:
            analysis.own_reference.require_labels()
        design = analysis.design.excluding(analysis.design.ratings.is_test)
        names = ratings.named(questions)
        sided = [name for name in names if ratings.questions[name].positive]
        if questions or not sided:
            for name in names:
                ratings.questions[name].need_positive(name, "a threshold")
        scored = [
            (name, column)
            for name in sided
            for column in design.raters(name)
            if column.rater == rater and column.is_judge and column.probability is not None
        ]
        if not scored:
            raise InputError(f"{judge} gave no probabilities here under {ratings.version}")
        if rater == trusted.rater:
            raise InputError(
                f"{judge} cannot be fitted to itself; name another {flag('--reference')}"
            )
        version = ratings.record_version()
        fitted = [
            (Threshold(question=name, threshold=None), [])
            if clear
            else _fit(design, trusted, name, column)
            for name, column in scored
        ]
        decided = [(each, folds) for each, folds in fitted if each.before or not each.reason]
        if not decided:
            reasons = "; ".join(f"{each.question}: {each.reason}" for each, _ in fitted)
            raise InputError(f"no threshold can be fitted for {judge}. {reasons}")
        for each, folds in decided:
            slot = (version.key, each.question, rater.key)
            store.tuning.set_threshold(
                *slot, each.threshold, reference=str(trusted), n=each.n, folds=folds
            )
    return Thresholds(
        rubric=str(version),
        judge=str(rater),
        reference=str(trusted),
        model_labelled=trusted.model_labelled,
        thresholds=[each for each, _ in fitted],
    )


def _fit(
    design: Design, trusted: Reference, name: str, column: Column
) -> tuple[Threshold, list[Fold]]:
    ratings, question = design.ratings, design.ratings.questions[name]
    truth = trusted.column(name, binary=True) or ratings.blank("reference")
    column = replace(column, trained_on=None)  # a probe's threshold has no other groups to go by
    frame, score = design.frame(name, [column, truth]), np.asarray(column.probability)
    weights = frame.weights
    used = (weights > 0) & (truth.code >= 0) & (column.code >= 0) & np.isfinite(score)
    positive, n = truth.code[used] == 1, int(used.sum())
    unfitted = Threshold(question=name, threshold=None, n=n)
    if min(positive.sum(), (~positive).sum()) < FEWEST_OF_A_SIDE:
        reason = (
            f"train and dev groups have {positive.sum()} positive and {(~positive).sum()} negative "
            f"reference labels; review until there are {FEWEST_OF_A_SIDE} of each"
        )
        return replace(unfitted, reason=reason), []
    cut = best_threshold(score[used], positive, weights[used])
    if cut is None:
        return replace(unfitted, reason="no cut does better than chance"), []

    groups = [trace.group for trace in ratings.store.traces.read(ratings.keys[used])]
    fold = np.array([int(_FOLDS * uniform("threshold", group)) for group in groups])
    cuts = np.full(len(ratings), cut)
    cuts[used] = _cross_fitted(score[used], positive, weights[used], fold)
    own, in_sample, held_out = (
        crosstab_in(design, name, frame, each.binary(question), truth, labels=2, scope="traces")
        for each in (
            column,
            column.cut_at(cut, question),
            replace(column, code=column.codes_cut_at(cuts, question)),
        )
    )
    before, after = (table.measure(cohen_kappa, if_nan="") for table in (own, held_out))
    fitted = replace(unfitted, before=before, after=after)
    if cohen_kappa(in_sample.point) < cohen_kappa(own.point) - 1e-9:
        reason = "the best cut does worse than the judge's own labels, so those count"
        return replace(fitted, reason=reason), []
    folds = [Fold(float(x), ratings.keys[used & (cuts == x)].tolist()) for x in set(cuts[used])]
    return replace(fitted, threshold=cut), sorted(folds)


def _cross_fitted(score: Floats, positive: Mask, weights: Floats, fold: Ints) -> Floats:
    """For each trace, the best threshold on the other folds; a half where they give none."""
    cuts = np.full(len(score), 0.5)
    for number in np.unique(fold):
        others = fold != number
        if others.any() and (
            cut := best_threshold(score[others], positive[others], weights[others])
        ):
            cuts[~others] = cut
    return cuts
