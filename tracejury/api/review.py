"""The `review` commands that draw batches and follow them."""

import sys
from collections.abc import Sequence
from functools import partial

from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.measure.analysis import Analysis, ReviewPlan
from tracejury.annotate.review import sampling
from tracejury.annotate.review.forecast import forecast
from tracejury.annotate.review.hand_picked import pick_for_review, pick_likely
from tracejury.annotate.review.requeue import sample_spans, sample_stale
from tracejury.annotate.review.sampling import ReviewSample
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace


def sample_for_review(
    workspace: Workspace,
    rubric: str,
    size: int | None,
    *,
    seed: int = 0,
    selection: Selection = EVERYTHING,
    question: str | None = None,
    by: str | None = None,
    spans: bool = False,
    stale: bool = False,
    adaptive: bool = False,
) -> ReviewSample:
    """Draws and freezes a batch. A later batch extends the earlier ones, and repeats no trace.

    `spans` queues gold evidence to check instead, and `stale` the labels that a rubric change has
    outdated. For those two, a `size` of None takes all. `adaptive` learns from the answers so far
    where they are hard to foresee, and draws most there.
    """
    given = {"--spans": spans, "--stale": stale, "--adaptive": adaptive}
    if len(kinds := [str(flag(name)) for name, on in given.items() if on]) > 1:
        raise InputError(f"{' and '.join(kinds)} make different batches; give one of them")
    if size is None and not (spans or stale):
        raise InputError(f"say how many traces to draw with {flag('--size')}")
    draw = sample_spans if spans else sample_stale if stale else sampling.sample_for_review
    if adaptive:  # reading every text takes a while, so it comes before the draw's transaction
        found = forecast(read_ratings(workspace, rubric, selection), question)
        draw = partial(sampling.sample_for_review, adaptive=True, forecast=found)
    most = sys.maxsize if size is None else size
    return draw(workspace, rubric, most, seed=seed, selection=selection, question=question, by=by)


def review_pick(
    workspace: Workspace,
    rubric: str,
    ids: Sequence[str] = (),
    *,
    selection: Selection = EVERYTHING,
    likely: str | None = None,
    size: int | None = None,
    question: str | None = None,
    reference: str | None = None,
) -> ReviewSample:
    """Makes a batch of these traces, or of all that are selected. Its answers enter no estimate.

    With `likely`, a judge, it takes the `size` unreviewed traces that are most likely positive by
    that judge's probabilities. What `reference` has labelled counts as reviewed too.
    """
    if likely is None:
        if size is not None or question or reference:
            raise InputError(
                f"{flag('--size')}, {flag('--question')} and {flag('--reference')} go only with "
                f"{flag('--likely')}"
            )
        return pick_for_review(workspace, rubric, ids, selection=selection)
    if ids or size is None:
        raise InputError(f"{flag('--likely')} needs {flag('--size')}, and takes no ids")
    return pick_likely(
        workspace, rubric, likely, size, question=question, reference=reference, selection=selection
    )


def review_plan(
    workspace: Workspace,
    rubric: str,
    *,
    margin: float = 0.03,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> ReviewPlan:
    """How many more labels each corrected rate needs to be within plus or minus `margin`."""
    return Analysis(workspace, rubric, selection, reference=reference).plan(margin)
