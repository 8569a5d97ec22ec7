"""A workspace's `.argilla` folder: credentials, logs, the server's data and what is running."""

import json
import secrets
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from tracejury.core.errors import MachineryError
from tracejury.core.files import replacing
from tracejury.core.locks import locked
from tracejury.core.processes import Process
from tracejury.core.workspace import Workspace

OWNER = "owner"
SERVICES = ("Redis", "Argilla")


def new_secret() -> str:
    return secrets.token_hex(16)


@dataclass(slots=True, repr=False)
class Credentials:
    passwords: dict[str, str] = field(default_factory=lambda: {OWNER: new_secret()})
    api_key: str = field(default_factory=new_secret)
    session_key: str = field(default_factory=lambda: new_secret() + new_secret())


@dataclass(slots=True)
class ServerState:
    """The last start of the services. The port outlasts it, so that bookmarks go on working."""

    host: str
    port: int
    scratch: str | None = None
    processes: dict[str, Process] = field(default_factory=dict)

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def dead(self) -> list[str]:
        return [name for name, process in self.processes.items() if not process.find()]


class Folder:
    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.path / ".argilla"
        self.credentials_file = self.path / "credentials.json"
        self._running_file = self.path / "running.json"

    def make(self) -> None:
        self.path.mkdir(mode=0o700, exist_ok=True)
        self.path.chmod(0o700)  # a copy may have lost its permissions
        (self.path / ".gitignore").write_text("*\n")

    def locked(self) -> AbstractContextManager[object]:
        """Makes the folder, and keeps other `argilla` commands out of it."""
        self.make()
        return locked(self.path / "lock", "another `argilla` command in this workspace")

    def log(self, service: str) -> Path:
        return self.path / f"{service.lower()}.log"

    def credentials(self) -> Credentials:
        """Generated on first use."""
        if not self.credentials_file.exists():
            self.save_credentials(Credentials())
        return Credentials(**_read(self.credentials_file))

    def save_credentials(self, credentials: Credentials) -> None:
        self.make()
        _write(self.credentials_file, asdict(credentials))

    def running(self) -> ServerState | None:
        if not self._running_file.exists():
            return None
        saved = _read(self._running_file)
        if saved["folder"] != self.path.stat().st_ino:  # a copy: the processes are the original's
            return None
        processes = {name: Process(*process) for name, process in saved["processes"].items()}
        return ServerState(saved["host"], saved["port"], saved["scratch"], processes)

    def save_running(self, running: ServerState) -> None:
        processes = {name: (each.pid, each.started) for name, each in running.processes.items()}
        saved = {"host": running.host, "port": running.port, "scratch": running.scratch}
        _write(
            self._running_file, saved | {"processes": processes, "folder": self.path.stat().st_ino}
        )


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_text("utf-8"))
    except ValueError:
        raise MachineryError(f"{path} is damaged; delete it, and it will be made anew") from None


def _write(path: Path, value: object) -> None:
    with replacing(path) as partial:
        partial.chmod(0o600)
        partial.write_text(json.dumps(value, indent=2) + "\n", "utf-8")
