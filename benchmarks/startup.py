"""Times `tracejury --help` and `status` against a Python that only imports Typer.

Run as `python -m benchmarks.startup [WORKSPACE]`. `status` runs on a new workspace, and also on
WORKSPACE if one is given, such as the larger one of `benchmarks.scale`. The commands take turns,
and the median of each counts. A test checks that they import neither torch nor argilla.
"""

import sys
import tempfile
from statistics import median

from benchmarks.commands import TRACEJURY, run
from benchmarks.targets import check, finish

ROUNDS, MOST_SECONDS = 15, 0.5
_BASELINE = "import typer"


def main(workspaces: list[str]) -> None:
    with tempfile.TemporaryDirectory() as new:
        run(TRACEJURY, "init", new)
        commands = {
            _BASELINE: (sys.executable, "-c", _BASELINE),
            "--help": (TRACEJURY, "--help"),
            "status": (TRACEJURY, "-C", new, "status"),
            **{f"status of {path}": (TRACEJURY, "-C", path, "status") for path in workspaces},
        }
        rounds = [{name: run(*each) for name, each in commands.items()} for _ in range(ROUNDS)]
    seconds = {name: median(runs[name].seconds for runs in rounds) for name in commands}
    print(f"{_BASELINE}: {seconds[_BASELINE]:.3f} s (median of {ROUNDS})")
    for name in list(commands)[1:]:
        cpu = median(runs[name].cpu_seconds for runs in rounds)
        print(f"{name}: {seconds[name] / seconds[_BASELINE]:.1f} times that; {cpu:.3f} s of CPU")
        check("seconds", seconds[name], most=MOST_SECONDS, form=".3f")


if __name__ == "__main__":
    main(sys.argv[1:])
    finish()
