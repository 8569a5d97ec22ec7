"""`agreement` and `rates`, as whole results. `frames.py` has their main tables."""

from collections.abc import Sequence

from tracejury.annotate.labels.jury import Method
from tracejury.annotate.measure.analysis import Agreement, Analysis, RateTable
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Scope


def measure_agreement(
    workspace: Workspace,
    rubric: str,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    scope: Scope = "traces",
    jury: Method | None = None,
    assisted: bool = False,
    hand_picked: bool = False,
    questions: Sequence[str] = (),
    spans: bool = False,
    alt_test: float | None = None,
    min_kappa: float | None = None,
    judges: Sequence[str] = (),
    pairs: bool | None = True,
) -> Agreement:
    """How far raters agree, weighted by how the review sample was drawn: pairs, panels and notes.

    `reference` is a rater to trust instead of people's blind consensus. `assisted` and
    `hand_picked` let such answers count. `spans` measures agreement on evidence, `alt_test` is that
    test's epsilon, and `min_kappa` is what the `judges` should reach, by default all. Without
    `pairs`, people are measured only together and against a reference; None pairs them if there are
    at most eight.
    """
    analysis = Analysis(
        workspace,
        rubric,
        selection,
        reference=reference,
        scope=scope,
        assisted=assisted,
        hand_picked=hand_picked,
    )
    return analysis.agreement(
        questions=questions,
        jury=jury,
        alt_test=alt_test,
        spans=spans,
        min_kappa=min_kappa,
        judges=judges,
        pairs=pairs,
    )


def measure_rates(
    workspace: Workspace,
    rubric: str,
    *,
    by: str | None = None,
    baseline: str | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    scope: Scope = "traces",
    jury: Method | None = None,
    assisted: bool = False,
    hand_picked: bool = False,
) -> RateTable:
    """Each judge's rate, mean score or shares, and the corrected ones, with differences by `by`.

    `by` is a field, a label as `"label:RATER:QUESTION"`, or `"a,b"` to cross two. `baseline` is the
    value of it that the others are compared with. `reference` is a rater to trust instead of
    people's blind consensus. `assisted` and `hand_picked` let such answers count.
    """
    analysis = Analysis(
        workspace,
        rubric,
        selection,
        reference=reference,
        scope=scope,
        assisted=assisted,
        hand_picked=hand_picked,
    )
    return analysis.rates(by=by, baseline=baseline, jury=jury)
