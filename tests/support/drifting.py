"""The rounds of `check` on arrays, after a review that the product's sampler drew."""

import numpy as np

from tests.support.simulation import Replay
from tracejury.annotate.labels.design import Design
from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.measure.drift import baseline_of
from tracejury.stats.drift import has_drifted


def checked(rng, *, prevalence=0.3, flips=0.0, fall=0.0, steady=True, others=0):
    """Whether it fails a judge on 150 of 2,000 traces, and after how many rounds.

    The judge finds 90% of the positives, and then `fall` fewer: the same ones each time if it is
    `steady`. It `flips` that share of its answers anew on each call.
    """
    truth = rng.random(2000) < prevalence
    ease = rng.random(len(truth))
    alarms = rng.random(len(truth)) < 0.03

    def answers(fall):
        lost = ease >= 0.9 - fall if steady else rng.random(len(truth)) < fall / 0.9
        said = np.where(truth, (ease < 0.9) & ~lost, alarms)
        return (said ^ (rng.random(len(truth)) < flips)).astype(np.int64)

    study = Replay(truth.astype(int))
    judge = study.judge("judge", answers(0))
    for number in range(others):
        study.judge(f"other {number}", truth ^ (rng.random(len(truth)) < 0.05))
    study.review(150, rng)
    places, baseline = baseline_of(Design(study), Reference(study), "q", judge)
    rounds, failed = [], None
    while failed is None:
        rounds.append(answers(fall)[places])
        changes = baseline.changed(rounds[0]).sum()
        failed = has_drifted(baseline.p_value(np.column_stack(rounds)), changes, len(rounds))
    return failed, len(rounds)
