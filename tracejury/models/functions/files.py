"""The user's files that a function opens, and whether they have changed since.

Python announces each file that it opens to audit hooks. What compiled code opens goes unseen.
"""

import hashlib
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from tracejury.models.functions.version import is_users

_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/var/run/")


@dataclass
class OpenedFiles:
    """Absolute paths."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)


_opened: ContextVar[OpenedFiles | None] = ContextVar("opened", default=None)
_imported: set[str] = set()
"""The source of each of the user's modules that was first imported under `watching`."""


@contextmanager
def watching(opened: OpenedFiles) -> Iterator[None]:
    """Adds the files that this task opens meanwhile."""
    _listen()
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)


def forget_imports() -> None:
    """Makes the next import of a function's helpers run them as they are now."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in _imported:
            del sys.modules[name]
    _imported.clear()


@cache
def _listen() -> None:
    """Once, since a hook cannot be removed."""
    sys.addaudithook(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (opened := _opened.get()) is None:
        return
    if event == "open":
        name, _, flags = arguments
        writes = bool(flags & (os.O_WRONLY | os.O_RDWR))
    else:
        name, writes = arguments[1], True
    if isinstance(name, int):
        return
    path = os.path.normpath(Path(os.fsdecode(name)).absolute())  # a link may be pointed elsewhere
    if not is_users(path):
        return
    if writes:
        opened.written.add(path)
    elif path.endswith(".pyc"):  # an import, which may never open the source
        with suppress(ValueError):
            if is_users(source := source_from_cache(path)):
                opened.read.add(source)
                _imported.add(source)
    else:
        opened.read.add(path)


class FileRecord:
    """The hash of each file that one version of a function has read, as lines of JSON.

    A file that the function also writes is its log or its cache. Like hidden files and the
    system's, which hold keys and settings, it is no input.
    """

    def __init__(self, path: Path, workspace: Path) -> None:
        self._path = path
        self._workspace = workspace
        self._noted = OpenedFiles()
        self._hashes: dict[str, str | None] = {}
        """None for a file that is no input."""
        lines = path.read_text("utf-8").splitlines() if path.exists() else []
        for line in lines:
            with suppress(ValueError):  # a kill may have cut it short
                self._hashes.update(json.loads(line))

    def changed(self) -> str | None:
        """The name of a file that is no longer as it was read."""
        for name, then in self._hashes.items():
            if then is not None and _hash(self._workspace / name) != then:
                return name
        return None

    def inputs(self, opened: OpenedFiles) -> set[Path]:
        """Those on record, and these."""
        names = {*self._hashes, *filter(None, map(self._name, opened.read - opened.written))}
        return {self._workspace / x for x in names if self._hashes.get(x, "") is not None}

    def note(self, opened: OpenedFiles) -> None:
        new: dict[str, str | None] = {}
        for name in filter(None, map(self._name, opened.read - self._noted.read)):
            if name not in self._hashes:
                new[name] = _hash(self._workspace / name)
        for name in filter(None, map(self._name, opened.written - self._noted.written)):
            if self._hashes.get(name, "") is not None:
                new[name] = None
        self._noted.read |= opened.read
        self._noted.written |= opened.written
        if new:
            self._hashes |= new
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("a", encoding="utf-8") as file:
                file.write(f"\n{json.dumps(new)}")

    def _name(self, file: str) -> str | None:
        """From the workspace where it lies within, so that a copy checks its own."""
        path = Path(file)
        if path.is_relative_to(self._workspace):
            path = path.relative_to(self._workspace)
        is_hidden = any(part.startswith((".", "__pycache__")) for part in path.parts)
        return None if is_hidden or str(path).startswith(_SYSTEM) else str(path)


def _hash(path: Path) -> str:
    """Empty where there is no such file: that it appears is a change too."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
