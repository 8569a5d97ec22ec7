"""Starts servers, tells whether they still run, and stops exactly those with their workers."""

import ctypes
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psutil

from tracejury.core.errors import InputError, MachineryError


def listen_on(host: str, ports: Sequence[int]) -> socket.socket:
    """On the first of `ports` that is free; 0 stands for any."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    problem = "it is empty"
    if host.strip():  # an empty one would mean every address
        for port in ports:
            try:
                return socket.create_server((host, port), family=family)
            except (OSError, UnicodeError, TypeError) as error:
                problem = str(error)
    raise InputError(
        f'cannot listen on "{host}" ({problem}); give an address of this machine and a free port'
    )


_SECONDS_TO_END = 30
_LAST_LINES = 20
_PR_SET_PDEATHSIG = 1


@dataclass(frozen=True, slots=True)
class Launch:
    """How to start a server. It sees only `environment`. Secrets go there: arguments are public."""

    command: Sequence[str | Path]
    folder: Path | None = None
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)
    user: int | None = None
    group: int | None = None


@dataclass(frozen=True)
class Process:
    """Process ids are reused, so the start time is part of the identity."""

    pid: int
    started: float
    child: "subprocess.Popen[bytes] | None" = field(default=None, compare=False)
    """None if an earlier command started it."""

    def find(self) -> psutil.Process | None:
        """The process, if it still runs."""
        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            found = psutil.Process(self.pid)
            if _started(found) == self.started and found.status() != psutil.STATUS_ZOMBIE:
                return found
        return None

    def exit_code(self) -> int | None:
        """Of a child that has ended."""
        return self.child.poll() if self.child else None

    def stop(self) -> None:
        """Asks it to end, and then kills what is left of its group, such as workers on a GPU."""
        if found := self.find():
            with suppress(psutil.NoSuchProcess):
                found.terminate()
            self._wait()
        if found or self.child:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            self._wait()
        if self.find():
            raise MachineryError(f"process {self.pid} does not end, even when killed")
        if self.child:
            self.child.wait()

    def _wait(self) -> None:
        """psutil's own `wait` would go on waiting for a dead process that nobody collects."""
        deadline = time.monotonic() + _SECONDS_TO_END
        while self.find() and time.monotonic() < deadline:
            time.sleep(0.05)


def start(launch: Launch, output: Path, *, outlive: bool = False) -> Process:
    """Unless it is to `outlive` this command, on Linux it ends even if the command is killed."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("wb") as file:
        child = subprocess.Popen(
            launch.command,
            cwd=launch.folder,
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
            preexec_fn=None if outlive else _end_with_parent(),
            user=launch.user,
            group=launch.group,
            extra_groups=None if launch.user is None else [],
        )
    return Process(child.pid, _started(psutil.Process(child.pid)), child)


def _end_with_parent() -> Callable[[], object] | None:
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, int(signal.SIGTERM))


def _started(process: psutil.Process) -> float:
    # Linux counts from boot, and its boot time moves whenever the clock is set.
    origin = psutil.boot_time() if sys.platform == "linux" else 0
    return round(process.create_time() - origin, 2)


def tail(output: Path) -> str:
    """The end of a log, for an error message, after the first errors, which are often the cause."""
    lines = output.read_text("utf-8", "replace").splitlines() if output.exists() else []
    causes = [line for line in lines[:-_LAST_LINES] if re.search(r"\b\w*Error: ", line)][:3]
    shown = (f"  {line[:400]}" for line in (*causes, *lines[-_LAST_LINES:]))
    return "\n".join([f"From {output}:", *shown])
