"""How often `rubric compare` calls two rubric versions different, in simulation. Usage: [RUNS]

Either 300 traces are all reviewed, or the default sampler draws 300 of 3,000 by the labels of the
first version and of another judge. The two versions' errors are independent, or 90% the same.
"""

import sys

import numpy as np

from benchmarks.targets import check, finish
from tests.support.simulation import simulated_comparison

STUDIES = {
    "80% and 80%": {"accuracies": (0.8, 0.8)},
    "95% and 95%, errors mostly shared": {"accuracies": (0.95, 0.95), "shared": 0.9},
    "80% and 80%, 10 rollouts a question": {"accuracies": (0.8, 0.8), "rollouts": 10},
    "80% and 80%, 300 drawn of 3,000": {"accuracies": (0.8, 0.8), "traces": 3000},
    "80% and 90%": {"accuracies": (0.8, 0.9)},
    "80% and 90%, a fifth held out": {"accuracies": (0.8, 0.9), "held_out": 0.2},
    "80% and 90%, 300 drawn of 3,000": {"accuracies": (0.8, 0.9), "traces": 3000},
}

if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 600
    print(f"300 reviewed traces, {runs} runs")
    for name, study in STUDIES.items():
        found = [simulated_comparison(np.random.default_rng(n), **study) for n in range(runs)]
        better, worse = ([each.verdict for each in found].count(x) for x in ("better", "worse"))
        by_kappa = sum(each.binary_kappa.change.excludes_zero for each in found)
        print(
            f"{name:37} better {better / runs:.1%}, worse {worse / runs:.1%}; "
            f"the change in kappa excludes zero in {by_kappa / runs:.1%}"
        )
        if len(set(study["accuracies"])) == 1:
            check("called different", (better + worse) / runs, most=0.07, form=".1%")
        else:
            check("called better", better / runs, least=0.8, form=".1%")
    finish()
