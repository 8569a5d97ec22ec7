"""How often each scope's interval covers its own truth, in simulated studies. Usage: [RUNS]

Every run has new traces. The truth of scope `traces` is the value on all of them, and that of
`prompts` the value on two million.
"""

import sys
from collections import defaultdict

import numpy as np

from benchmarks.targets import check, finish
from tests.support.simulation import Replay, holds, true_kappa, world

TRACES = 3000
STUDIES = {
    "3% prevalence": ({"prevalence": 0.03}, "once"),
    "10 rollouts a question": ({"prevalence": 0.3, "rollouts": 10}, "once"),
    "a judge that is 99% right": ({"prevalence": 0.3, "errors": 0.15}, "once"),
    "two rounds, changed judge": ({"prevalence": 0.3}, "twice"),
    "half-answered, then a round": ({"prevalence": 0.1}, "half"),
    "3%, 10 rollouts, two rounds": ({"prevalence": 0.03, "rollouts": 10}, "twice"),
}


def simulate(shape, review, runs):
    _, truth, judges = world(np.random.default_rng(2**32), 2_000_000, **shape)
    last = 0 if review == "once" else 2
    endless = shape["prevalence"], true_kappa(judges[last], truth)
    covered = defaultdict(int)
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        group, truth, judges = world(rng, TRACES, **shape)
        study = Replay(truth, group=group)
        study.judge("a", judges[0])
        study.judge("b", judges[1])
        study.review(
            100 if review == "twice" else 200, rng, answered=100 if review == "half" else None
        )
        if review != "once":
            study.judge("a", judges[2])
            study.review(100, rng)
        these = truth.mean(), true_kappa(judges[last], truth)
        for scope, (rate, kappa) in (("traces", these), ("prompts", endless)):
            covered[f"{scope} rate"] += holds(study.rate(scope), rate)
            covered[f"{scope} kappa"] += holds(study.kappa("a", scope), kappa)
    return {title: count / runs for title, count in covered.items()}


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 600
    print(f"{TRACES} traces, 200 labels, {runs} runs")
    for name, (shape, review) in STUDIES.items():
        print(name)
        for title, share in simulate(shape, review, runs).items():
            check(title, share, least=0.9, form=".1%")
    finish()
