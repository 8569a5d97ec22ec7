"""Makes commands take turns, and keeps a store on a network file system to one machine.

SQLite's write-ahead log relies on memory that the store's users share, so two machines corrupt it.
File locks may not reach other machines there, so each open store leaves a mark instead: an empty
file called `HOST+PID+RANDOM` in `.locks/hosts`.
"""

import os
import secrets
import shlex
import socket
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from urllib.parse import quote

import psutil

from tracejury.core.errors import MachineryError
from tracejury.core.files import make_folder
from tracejury.core.progress import log
from tracejury.core.records import digest

_NETWORKED = {
    *("nfs", "nfs4", "lustre", "gpfs", "beegfs", "panfs", "wekafs", "ceph", "ceph-fuse", "afs"),
    *("glusterfs", "cifs", "smb3", "smbfs", "afpfs", "sshfs", "juicefs", "gcsfuse", "s3fs"),
}


class Claim:
    """This machine's use of a store. It ends with `close`, or when Python does."""

    def __init__(self, store: Path) -> None:
        store, self._marks = store.resolve(), list[Path]()
        self.close = weakref.finalize(self, _remove, self._marks)
        folder = store.parent / LOCKS / "hosts"
        # To the file server the disk is local, and only the folder shows that others use it.
        if not (_warn_if_networked(store) or folder.is_dir()):
            return
        host = quote(socket.gethostname(), safe="")
        if os.access(store.parent, os.W_OK):
            make_folder(folder)
            self._marks.append(folder / f"{host}+{os.getpid()}+{secrets.token_hex(4)}")
            self._marks[0].touch()  # before looking, so that of two at once one sees the other
        for mark in sorted(folder.glob("*+[0-9]*+*")):
            other, pid, *_ = mark.name.split("+")
            if other != host:
                self.close()
                raise MachineryError(
                    f"{store} is in use on {other} (process {pid}), and a second machine would "
                    "corrupt it. Work there, or wait until that has ended. If that machine is gone "
                    f"or its commands were killed, run: rm {shlex.quote(str(folder / other))}+*"
                )
            if self._marks and not psutil.pid_exists(int(pid)):
                mark.unlink(missing_ok=True)


def processes_using(file: Path) -> list[int]:
    """The other processes that have it open, as far as this account may look."""
    path = str(file.resolve())
    return [
        process.pid
        for process in psutil.process_iter(["open_files"])
        if process.pid != os.getpid()
        and any(each.path == path for each in process.info["open_files"] or ())
    ]


def _remove(marks: list[Path]) -> None:
    for mark in marks:
        mark.unlink(missing_ok=True)


@cache
def _warn_if_networked(store: Path) -> bool:
    """Once for each store and process. Of two mounts at one place, the later one is in use."""
    kinds = {Path(each.mountpoint): each.fstype for each in psutil.disk_partitions(all=True)}
    kind = next((kinds[above] for above in store.parents if above in kinds), "")
    if kind.removeprefix("fuse.") not in _NETWORKED:
        return False
    log.warning(
        "%s is on a network file system (%s), where SQLite is slower and less safe. Use it from "
        "one machine at a time, or keep the workspace on a local disk",
        store,
        kind,
    )
    return True


LOCKS = ".locks"
SAVING_PROBES = "saving or copying a probe or a learned judge"


@contextmanager
def locked(
    path: Path, waiting_for: str, *, on_acquired: Callable[[int], None] | None = None
) -> Iterator[None]:
    """Holds a lock, which ends with its process however that ends.

    `on_acquired` gets its file descriptor. A child that inherits that holds on if we are killed.
    """
    from filelock import FileLock, Timeout

    make_folder(path.parent)
    lock = FileLock(path, on_acquired=on_acquired)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("waiting for %s", waiting_for)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def turn(workspace: Path, doing: str) -> Iterator[None]:
    """Waits while another command is `doing` the same in this workspace."""
    with locked(workspace / LOCKS / digest(doing), f"another command that is {doing}"):
        yield


def is_taken(workspace: Path, doing: str) -> bool:
    """Whether a command has that `turn` now."""
    from filelock import FileLock, Timeout

    make_folder(workspace / LOCKS)
    try:
        with FileLock(workspace / LOCKS / digest(doing), blocking=False):
            return False
    except Timeout:
        return True
