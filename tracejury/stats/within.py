"""The within-question gap of the study of verbalised evaluation awareness."""

from dataclasses import dataclass

import numpy as np

from tracejury.stats.estimate import Estimate, Ints, Mask, estimate, undefined
from tracejury.stats.posterior import FEWEST_GROUPS

DRAWS = 2000


@dataclass(frozen=True)
class Gap:
    questions: int
    gap: Estimate


def within_question_gap(
    outcome: Mask, aware: Mask, question: Ints, *, group: Ints | None = None, seed: int = 0
) -> Gap:
    """The unweighted mean over questions of P(outcome | aware) - P(outcome | not aware).

    A question counts if it has rollouts of both sorts, and some without the outcome. The interval
    is a percentile bootstrap over those questions; questions of one `group` are drawn together.
    """
    _, first, index = np.unique(question, return_index=True, return_inverse=True)
    sizes, hits = np.zeros((2, 2, len(first)))
    np.add.at(sizes, (aware.astype(int), index), 1)
    np.add.at(hits, (aware.astype(int), index), outcome)
    used = (sizes > 0).all(0) & (hits.sum(0) < sizes.sum(0))
    without, with_it = hits[:, used] / sizes[:, used]
    gaps = with_it - without

    names, cluster = np.unique(
        (question if group is None else group)[first][used], return_inverse=True
    )
    if len(names) < FEWEST_GROUPS:
        reason = f"fewer than {FEWEST_GROUPS} independent questions have rollouts of both sorts"
        return Gap(len(gaps), undefined("prompts", reason))
    if np.ptp(gaps) < 1e-12:  # the bootstrap would claim certainty
        reason = f"every question has the same gap, {gaps[0]:z.1%}, which gives no interval"
        return Gap(len(gaps), undefined("prompts", reason))
    sums, counts = np.bincount(cluster, gaps), np.bincount(cluster)
    rng = np.random.default_rng(seed)
    picks = (rng.integers(len(names), size=len(names)) for _ in range(DRAWS))
    draws = np.array([sums[pick].sum() / counts[pick].sum() for pick in picks])
    return Gap(len(gaps), estimate(float(gaps.mean()), [draws], "prompts", if_nan=""))
