"""Times six commands on a workspace of 1,000,000 traces, against one a tenth of its size.

Run as `python -m benchmarks.scale [FOLDER] [--traces N]`. The workspaces stay in FOLDER, if one is
given, and are used again. `scale_workspace.py` says what they hold; the larger needs about 8 GB of
disk with its copy and its export. Each command runs once on each, as a process of its own.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import TRACEJURY, Run, run
from benchmarks.everyday import plain_pass
from benchmarks.targets import check, finish

MOST_GROWTH, MOST_MEGABYTES, MOST_REPORT_MEGABYTES = 12, 2000, 10
MOST_EXPORT_PASSES = 125
_RUBRIC = ("--rubric", "refusal")


def built(folder: Path, count: int) -> Path:
    """Another process builds it, to keep this one small."""
    workspace, partial = folder / str(count), folder / f"{count}.partial"
    if not workspace.exists():
        print(f"building {count:,} traces in {workspace}", file=sys.stderr)
        shutil.rmtree(partial, ignore_errors=True)
        run(sys.executable, "-m", "benchmarks.scale_workspace", partial, count)
        partial.rename(workspace)
    return workspace


def measure(workspace: Path, count: int) -> tuple[dict[str, Run], float]:
    """Each command's run, and the report's size in MB."""
    with tempfile.TemporaryDirectory(dir=workspace.parent) as scratch:
        copy, spans, report = (Path(scratch, name) for name in ("copy", "spans", "report.html"))
        shutil.copytree(workspace, copy)  # `review sample` adds a batch, so it also comes last
        commands: dict[str, tuple[object, ...]] = {
            "status": (),
            "agreement": _RUBRIC,
            "rates": _RUBRIC,
            "export spans": (*_RUBRIC, "--question", "refused", "--out", spans),
            "report": ("--out", report),
            "review sample": (*_RUBRIC, "--size", 300),
        }
        runs = {}
        for name, options in commands.items():
            os.sync()  # or a command that writes would wait for the copy to reach the disk
            runs[name] = run(TRACEJURY, "-C", copy, *name.split(), *options, "--json")
        megabytes = report.stat().st_size / 1e6
    status, exported = (json.loads(runs[name].output) for name in ("status", "export spans"))
    labels = status["labels"] + status["failed"]
    if status["traces"] != count or labels < 3 * count or exported["spans"] < 0.1 * count:
        raise RuntimeError(f"{workspace} is not what is to be measured: {status}, {exported}")
    print(f"{count:,} traces, {labels:,} labels, {exported['spans']:,} spans exported")
    return runs, megabytes


def main(folder: Path, count: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    workspaces = {size: built(folder, size) for size in (count // 10, count)}
    (small, _), (large, report) = (measure(path, size) for size, path in workspaces.items())
    for name, full in large.items():
        tenth = small[name]
        print(
            f"{name}: {tenth.seconds:.2f} s, then {full.seconds:.2f} s "
            f"({tenth.cpu_seconds:.2f} and {full.cpu_seconds:.2f} s of CPU)"
        )
        check("times as long", full.seconds / tenth.seconds, most=MOST_GROWTH, form=".1f")
        check("peak memory in MB", full.megabytes, most=MOST_MEGABYTES, form=",.0f")
    passes = large["export spans"].cpu_seconds / count * 1_000_000 / plain_pass().cpu_seconds
    check("export spans on a million, in plain passes", passes, most=MOST_EXPORT_PASSES, form=".0f")
    check("the report's size in MB", report, most=MOST_REPORT_MEGABYTES)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--traces", type=int, default=1_000_000)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given.folder or Path(temporary), given.traces)
    finish()
