"""`argilla up` and `down`: a workspace's own Argilla, with its Redis."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import httpx

from tracejury.annotate.argilla.folder import OWNER, SERVICES, Folder, ServerState, new_secret
from tracejury.core.errors import MachineryError
from tracejury.core.locks import locked
from tracejury.core.processes import Launch, listen_on, start, tail
from tracejury.core.progress import log
from tracejury.core.records import digest
from tracejury.core.workspace import Workspace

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


_LOOPBACK = "127.0.0.1"
_SCRATCH = "tracejury-argilla-"
# The services see none of the user's keys.
_BARE = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8"}
_SECONDS_TO_START = 900


@dataclass(frozen=True, slots=True)
class Server:
    url: str
    host: str
    username: str
    credentials: Path
    started: bool
    """False if it was running already."""


def argilla_up(workspace: Workspace, *, host: str | None = None) -> Server:
    """Starts Argilla in the background, installing it the first time.

    `host` is where its web port listens; by default on loopback. Redis is always there.
    """
    if sys.platform == "win32":
        raise MachineryError("a local Argilla needs Linux or macOS; on Windows, run it in WSL")
    if host is not None:
        with ExitStack() as held:  # a wrong address must not cost a running server
            _hold_port(held, host)
    folder = Folder(workspace)
    with folder.locked():
        running = folder.running()
        if running and host in (None, running.host) and _serves(folder, running):
            started = False
        else:
            running, started = _restart(folder, running, host or _LOOPBACK), True
    if not running.host.startswith(("127.", "::1", "localhost")):
        log.warning("Argilla is open on %s over plain HTTP; prefer an SSH tunnel", running.host)
    if os.environ.get("ARGILLA_API_URL"):
        log.warning("ARGILLA_API_URL is set, so push and pull use that server and not this one")
    return Server(running.url, running.host, OWNER, folder.credentials_file, started)


@dataclass(frozen=True)
class Stopped:
    stopped: list[str]


def argilla_down(workspace: Workspace) -> Stopped:
    """Stops this workspace's Argilla. Its users, records and answers are kept."""
    folder = Folder(workspace)
    if not folder.path.is_dir():
        return Stopped([])
    with folder.locked():
        running = folder.running()
        return Stopped(_stop(folder, running) if running else [])


def _stop(folder: Folder, running: ServerState) -> list[str]:
    alive = [name for name, process in running.processes.items() if process.find()]
    for name in reversed(alive):
        running.processes[name].stop()
    if running.scratch and Path(running.scratch).name.startswith(_SCRATCH):
        shutil.rmtree(running.scratch, ignore_errors=True)
    folder.save_running(ServerState(running.host, running.port))
    return alive


def _restart(folder: Folder, earlier: ServerState | None, host: str) -> ServerState:
    if earlier:
        for name in earlier.dead():
            log.warning("%s had stopped. %s", name, tail(folder.log(name)))
        _stop(folder, earlier)
    prefix = install()
    log.info("starting Argilla and Redis")
    running = ServerState(host, earlier.port if earlier else 0)
    try:
        running.scratch = tempfile.mkdtemp(prefix=_SCRATCH, dir=folder.path)
        folder.save_running(running)
        for name, launch in zip(SERVICES, _launches(folder, running, prefix), strict=True):
            bare = replace(launch, environment={**_BARE, **launch.environment})
            running.processes[name] = start(bare, folder.log(name), outlive=True)
            folder.save_running(running)
        _wait(folder, running)
    except BaseException:
        _stop(folder, running)
        raise
    return running


def _launches(folder: Folder, running: ServerState, prefix: Path) -> tuple[Launch, Launch]:
    """Chooses the ports, and writes the services' settings."""
    private = Path(running.scratch or "")
    credentials = folder.credentials()
    with ExitStack() as held:  # every port is held until all are chosen, so that they differ
        running.port = _hold_port(held, running.host, running.port)
        redis = _hold_port(held, _LOOPBACK)
    password = new_secret()
    (private / "redis.conf").write_text(
        f'bind {_LOOPBACK}\nport {redis}\nrequirepass {password}\nsave ""\n'
    )
    environment = {
        "HOME": str(private),
        "TMPDIR": str(private),
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "ARGILLA_HOME_PATH": str(folder.path),
        "ARGILLA_DATABASE_URL": "sqlite+aiosqlite:///argilla.db?check_same_thread=False",
        "ARGILLA_SEARCH_ENGINE": "database",
        "ARGILLA_REDIS_URL": f"redis://:{password}@{_LOOPBACK}:{redis}/0",
        "ARGILLA_CORS_ORIGINS": "[]",
        "ARGILLA_AUTH_SECRET_KEY": credentials.session_key,
        "OWNER_NAME": OWNER,
        "OWNER_PASSWORD": credentials.passwords[OWNER],
        "OWNER_API_KEY": credentials.api_key,
    }
    serve = (prefix / "bin/python", "-I", "-u", Path(__file__).with_name("serve.py"))
    return (
        Launch([prefix / "bin/redis-server", private / "redis.conf"], private),
        Launch([*serve, running.host, str(running.port)], folder.path, environment),
    )


def _hold_port(held: ExitStack, host: str, preferred: int = 0) -> int:
    """`preferred` if it is free, and else any free port."""
    return int(held.enter_context(listen_on(host, (preferred, 0))).getsockname()[1])


def _wait(folder: Folder, running: ServerState) -> None:
    deadline = time.monotonic() + _SECONDS_TO_START
    while not _serves(folder, running):
        for name in running.dead():
            raise MachineryError(f"{name} stopped while starting. {tail(folder.log(name))}")
        if time.monotonic() > deadline:
            raise MachineryError(f"Argilla did not start in time. {tail(folder.log('Argilla'))}")
        time.sleep(0.3)


def _serves(folder: Folder, running: ServerState) -> bool:
    if tuple(running.processes) != SERVICES or running.dead():
        return False
    key = {"X-Argilla-Api-Key": folder.credentials().api_key}
    with suppress(httpx.TransportError):
        # Plain HTTP: `verify` would only load the certificates anew for each attempt.
        url = f"{running.url}/api/v1/me"
        return httpx.get(url, headers=key, timeout=60, trust_env=False, verify=False).is_success
    return False
