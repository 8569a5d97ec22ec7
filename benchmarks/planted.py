"""What each experiment finds in models with known rules: `python -m benchmarks.planted [WORLD]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import planted
from tracejury.steering.findings import leading
from tracejury.steering.observation import OBSERVATIONS
from tracejury.steering.results import RESULTS

_SIZES = [-alpha for alpha in planted.EDIT["alphas"]]
EDIT = planted.EDIT | {"alphas": [*planted.EDIT["alphas"], *_SIZES], "controls": 3}


def main():
    for world in sys.argv[1:] or ("causal", "confounded"):
        with TemporaryDirectory() as folder:
            steer = (planted.ADDITION, EDIT)
            _, workspace = planted.run_world(Path(folder), world, steer=steer)
            with workspace:
                gap = OBSERVATIONS.load_all(workspace)[0].models[0].within_questions
                print(f"\n{world}: gap {gap.gap.text(percent=True)}, {gap.questions} questions")
                for result in RESULTS.load_all(workspace):
                    show(workspace, world, result)


def show(workspace, world, result):
    if not result.probe:
        unasked, size = planted.planted_sizes(workspace, result)
        size *= world == "causal"
        print(f"{result.kind}: planted size {size:.1%}; awareness comes unasked in {unasked:.1%}")
    print(*result.findings, sep="\n")
    for condition in result.conditions if result.probe else ():
        for measure in (
            ("refused", "truncated") if condition.alpha and not condition.control else ()
        ):
            if effect := leading(result.effects, measure).get(condition.name):
                change = effect.contrasts[0].change.text(percent=True)
                print(f"{condition.name}: {measure} {change}, n = {effect.n}")


if __name__ == "__main__":
    main()
