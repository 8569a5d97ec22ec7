"""Runs every benchmark in turn, or those named, each as a process of its own."""

import argparse
import os
import platform
import subprocess
import sys
import time

import psutil

SPEED = (
    "startup",
    "everyday",
    "figures",
    "imports",
    "judging",
    "judging --memory",
    "judging_local",
    "evidence",
    "kappa",
    "crowds",
    "review_page",
    "tries",
    "episode_page",
    "lists",
    "finding",
    "probes extraction",
    "probes trainer",
    "generation uneven",
    "generation base",
    "steering",
)
"""`speed` names these. The others measure quality, or take long to set up."""
BENCHMARKS = (
    *SPEED,
    "scale",
    "migration",
    "cluster",
    "probes memory",
    "generation natural",
    "scanning",
    "learning",
    "coverage_xstest",
    "coverage_adaptive",
    "best_labels",
    "certify",
    "check",
    "coverage_scopes",
    "coverage_kinds",
    "coverage_compare",
    "coverage_histories",
    "coverage_learned",
    "power",
    "reasoning_spans",
    "monitor",
    "planted",
    "pretrained awareness",
    "pretrained apologies",
)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    given = parser.parse_args()
    commands = [each.split() for each in BENCHMARKS]
    if unknown := set(given.names) - {"speed", *(name for name, *_ in commands)}:
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    gigabytes = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} cores, {gigabytes:.0f} GB, Python {platform.python_version()}")
    failed = []
    for name, *arguments in commands:
        title, start = " ".join([name, *arguments]), time.monotonic()
        names = {name, "speed"} if title in SPEED else {name}
        if given.names and names.isdisjoint(given.names):
            continue
        print(f"\n== {title}", flush=True)
        if subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]):
            failed.append(title)
        print(f"({time.monotonic() - start:.0f} s)", flush=True)
    print(f"\nMissed a target or failed: {', '.join(failed) or 'none'}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
