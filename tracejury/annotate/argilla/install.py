"""Installs Argilla's server and Redis, once for each user of the machine."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tracejury.core.errors import MachineryError
from tracejury.core.locks import locked
from tracejury.core.processes import tail
from tracejury.core.progress import log
from tracejury.core.records import digest

# The server holds back pydantic and typer, so it gets a Python of its own.
_PACKAGES = ("redis-server=8", "python=3.11", "pip")
_REQUIREMENTS = Path(__file__).with_name("server-requirements.txt")


def location() -> Path:
    """The environment's folder. It is named after its contents, so an upgrade gets a new one."""
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    cache = Path(os.environ.get("TRACEJURY_CACHE") or f"{caches}/tracejury").expanduser().resolve()
    return cache / f"argilla-{digest(_PACKAGES, _REQUIREMENTS.read_text('utf-8'))[:8]}"


def is_installed() -> bool:
    return (location() / "complete").is_file()


def package_manager() -> str | None:
    return next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)


def install() -> Path:
    """The environment, installed first if it is missing or was left half done."""
    prefix = location()
    if is_installed():
        return prefix
    manager = package_manager()
    if manager is None:
        raise MachineryError(
            "installing Argilla needs micromamba, mamba or conda on PATH. Get micromamba "
            "(https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html), "
            "or use an existing server by setting ARGILLA_API_URL and ARGILLA_API_KEY"
        )
    lock: list[int] = []
    other = "another installation of Argilla"
    with locked(prefix.with_suffix(".lock"), other, on_acquired=lock.append):
        if is_installed():
            return prefix
        if prefix.exists():
            shutil.rmtree(prefix)
        output = prefix.with_suffix(".log")
        output.write_text("")
        log.info("installing Argilla in %s; this takes a few minutes, once", prefix)
        channel = ("--override-channels", "--channel", "conda-forge")
        create = (manager, "create", "--yes", "--prefix", prefix, *channel, *_PACKAGES)
        _run("Redis and Python", create, output, lock)
        pip = (prefix / "bin/python", "-I", "-m", "pip", "install", "--no-input")
        _run("Argilla's server", (*pip, "--requirement", _REQUIREMENTS), output, lock)
        (prefix / "complete").touch()
    return prefix


def _run(what: str, command: Sequence[str | Path], output: Path, lock: Sequence[int]) -> None:
    log.info("fetching %s", what)
    with output.open("a") as file:
        # The installer inherits the lock: if we are killed, it may go on writing for a while.
        code = subprocess.call(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, pass_fds=lock
        )
    if code:
        raise MachineryError(f"installing {what} failed; run it again to retry. {tail(output)}")
