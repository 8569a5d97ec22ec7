"""Writes output files and new folders whole or not at all."""

import errno
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tracejury.core.errors import InputError, MachineryError

PARTIAL = ".partial"
"""Ends the hidden name of a file or folder that is still being written."""

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PLACE = (PermissionError, FileExistsError, NotADirectoryError, FileNotFoundError)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path that becomes `path` if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    partial = _partial(path)
    with _needing_room(path):
        with _making(path):
            partial.touch()
        try:
            yield partial
            _flush(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Like `replacing`, for a folder. It takes the place of nothing but an empty one."""
    check_free(path)
    target = path.resolve()
    partial = _partial(target)
    with _needing_room(path):
        with _making(target):
            shutil.rmtree(partial, ignore_errors=True)  # of a killed process with our number
            partial.mkdir()
        try:
            yield partial
            for file in filter(Path.is_file, partial.rglob("*")):
                _flush(file)
            try:
                if target.exists():
                    target.rmdir()
                partial.rename(target)
            except OSError:
                check_free(path)  # another command may have been quicker
                raise
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def check_free(path: Path) -> None:
    if any(path.iterdir()) if path.is_dir() else path.exists():
        raise InputError(f"{path} holds other files; name a new folder")


def make_folder(path: Path) -> None:
    with _needing_room(path), _making(path):
        path.mkdir(exist_ok=True)


def json_bytes(value: object) -> bytes:
    return json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False).encode() + b"\n"


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")


def writer_of(partial: Path) -> int | None:
    """The process that began to write this partial file or folder, if its name has one."""
    found = re.fullmatch(rf"\..+\.([0-9]{{1,9}}){re.escape(PARTIAL)}", partial.name)
    return int(found[1]) if found else None


def _flush(path: Path) -> None:
    """Some file systems report a full disk only now, and a power cut may outrun the data."""
    with path.open("ab") as file:
        os.fsync(file.fileno())


@contextmanager
def _making(path: Path) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except _BAD_PLACE as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _needing_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise MachineryError(
            f"cannot write {path}: {os.strerror(error.errno)}. Free some space, and run this again"
        ) from None
