"""Runs a command as a process of its own, and says what it cost."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

TRACEJURY = Path(sys.executable).with_name("tracejury")


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Its peak memory. The kernel counts the caller's own as a floor, so keep the caller small."""
    output: str


def run(*command: object) -> Run:
    """Raises unless the command exits with 0."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            raise RuntimeError(f"{process.args!r} failed: {output.read()}{messages.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(seconds, usage.ru_utime + usage.ru_stime, peak / 1e6, output.read())
