"""Replaces the files of an output folder, all of them or none.

The new files are written in a hidden folder inside it, which is renamed to `.tracejury.next` once
all are on disk. Until then the earlier files are untouched. From then on the new ones are moved
into place, and if the command is killed between two moves, the next reader or writer does the rest.
Swapping the folder itself would fail where it is a mount point or a shell's current folder.
"""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tracejury.core.checksums import MANIFEST
from tracejury.core.files import PARTIAL, new_folder
from tracejury.core.locks import locked

_NEXT, _LOCK = ".tracejury.next", ".tracejury.lock"
_UNFINISHED = f".{_NEXT}.*{PARTIAL}"


@contextmanager
def renewing(folder: Path, names: Collection[str]) -> Iterator[Path]:
    """Yields an empty folder, to fill with some of `names` and a manifest of those `files`."""
    with _turn(folder):
        _move_in(folder, names)
        for killed in folder.glob(_UNFINISHED):
            shutil.rmtree(killed)
        try:
            with new_folder(folder / _NEXT) as new:
                yield new
            _move_in(folder, names)
        finally:
            _move_in(folder, names)  # the rest, after Ctrl-C


def finish_renewing(folder: Path, names: Collection[str]) -> None:
    """For a reader to call first."""
    if (folder / _NEXT).is_dir():
        with _turn(folder):
            _move_in(folder, names)


def is_unused(folder: Path) -> bool:
    """Whether it holds nothing but the work of `renewing`."""
    ours = {folder / _LOCK, *folder.glob(_UNFINISHED)}
    return (folder / _NEXT).is_dir() or set(folder.iterdir()) <= ours


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    with locked(folder / _LOCK, f"another command that is writing {folder}"):
        try:
            yield
        finally:
            with suppress(OSError):  # whoever waits sees that the file is gone, and makes another
                (folder / _LOCK).unlink()


def _move_in(folder: Path, names: Collection[str]) -> None:
    """May be cut short anywhere and run again. Earlier and new data never stand side by side."""
    new = folder / _NEXT
    if (new / MANIFEST).exists():
        files = json.loads((new / MANIFEST).read_bytes())["files"]
        waiting = [name for name in names if (new / name).exists()]
        for name in names:
            if name in waiting or name not in files:
                (folder / name).unlink(missing_ok=True)
        for name in (*waiting, MANIFEST):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (new / name).replace(folder / name)
    if new.is_dir():
        shutil.rmtree(new)
