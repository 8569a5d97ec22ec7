"""How often `check` catches a judge that has changed, and fails one that has not. Usage: [SEEDS]"""

import sys

import numpy as np

from benchmarks.targets import check, finish
from tests.support.drifting import checked

FIRST_SEED = 1000
WORLDS = {
    "30% positive": {},
    "30% positive, with a second judge in the strata": {"others": 1},
    "10% positive": {"prevalence": 0.1},
}
CASES = {
    "recall falls by 20 points": ({"fall": 0.2}, {"least": 0.9}),
    "the same, on other traces in each call": ({"fall": 0.2, "steady": False}, {}),
    "the same, for a judge that flips 5%": ({"fall": 0.2, "flips": 0.05}, {}),
    "unchanged, and flips 5%": ({"flips": 0.05}, {"most": 0.05}),
}

if __name__ == "__main__":
    seeds = range(FIRST_SEED, FIRST_SEED + (int(sys.argv[1]) if sys.argv[1:] else 500))
    for world, keys in WORLDS.items():
        print(f"{world}, {len(seeds)} runs")
        for case, (change, target) in CASES.items():
            runs = [checked(np.random.default_rng(seed), **keys, **change) for seed in seeds]
            failed, rounds = np.mean(runs, axis=0)
            check(f"{case}: fails, in {rounds:.1f} rounds", failed, **target, form=".1%")
    finish()
