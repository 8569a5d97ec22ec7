"""Hashes that show whether a saved file has changed.

A sealed JSON file begins with the key `sha256`: the hash of all the bytes after that line. So the
file and its hash are written in one step. A manifest is a sealed file that names others' hashes.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from tracejury.core.errors import InputError
from tracejury.core.files import write_bytes

MANIFEST = "manifest.json"
OPENING = b'{\n  "sha256": "'


class Damage(NamedTuple):
    where: str
    problem: str


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sealed(indented: bytes) -> bytes:
    """`indented` is a JSON object with at least one key, whose first line is its brace."""
    body = indented.removeprefix(b"{\n")
    return OPENING + hashlib.sha256(body).hexdigest().encode() + b'",\n' + body


def write_sealed(path: Path, indented: bytes) -> None:
    write_bytes(path, sealed(indented))


def is_intact(content: bytes) -> bool:
    return content == sealed(content.split(b"\n", 2)[-1])


def read_sealed(path: Path, fix: str) -> bytes:
    if not is_intact(content := path.read_bytes()):
        raise InputError(f"{path} is damaged; {fix}")
    return content


def damage_to_sealed(path: Path) -> Iterator[Damage]:
    try:
        if not is_intact(path.read_bytes()):
            yield Damage(str(path), "has changed since it was written")
    except OSError as error:
        yield _unreadable(path, error)


def damage_to_files(folder: Path, hashes: Mapping[str, str]) -> Iterator[Damage]:
    """A hash may be only the first digits."""
    for name, expected in hashes.items():
        try:
            if not sha256_of(folder / name).startswith(expected):
                yield Damage(str(folder / name), "has changed since it was written")
        except OSError as error:
            yield _unreadable(folder / name, error)


def damage_to_folder(folder: Path) -> list[Damage]:
    """Of a folder whose manifest gives a hash for each of its `files`."""
    if damage := list(damage_to_sealed(folder / MANIFEST)):
        return damage
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if "files" not in manifest:
        return [Damage(str(folder), "was not finished")]
    return list(damage_to_files(folder, manifest["files"]))


def _unreadable(path: Path, error: OSError) -> Damage:
    missing = isinstance(error, FileNotFoundError)
    return Damage(str(path), "is missing" if missing else f"cannot be read: {error.strerror}")
