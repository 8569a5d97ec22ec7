"""The user's files that a function judge is made of, so that it can be copied."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tracejury.core.errors import InputError
from tracejury.models.functions.version import is_users


class Sources(NamedTuple):
    root: Path
    place: str
    """As `load_function` takes it, from `root`."""
    files: set[Path]
    """Empty for a function of an installed library."""


def sources_of(place: str, workspace: Path) -> Sources:
    """`place` is `FILE.py:NAME` or `MODULE:NAME`, and has been loaded."""
    home, _, name = place.rpartition(":")
    file = workspace / Path(home if home.endswith(".py") else f"{home}.py").expanduser()
    if file.is_file():
        root = workspace if file.resolve().is_relative_to(workspace) else file.resolve().parent
        file = file.resolve()
        return Sources(root, f"{file.relative_to(root)}:{name}", _with_imports(file, file.parent))
    module = sys.modules.get(home)
    source = getattr(module, "__file__", None)
    if home == "__main__" or not source or not hasattr(module, name):
        raise InputError(
            f"{name} cannot be exported from a script, a notebook or another function. Move it to "
            f'a file, and give it a model with backend = "python" and model = "judges.py:{name}"'
        )
    if not is_users(source):
        return Sources(workspace, place, set())
    file = Path(source).resolve()
    root = file.parents[home.count(".") + (file.stem == "__init__")]
    return Sources(root, place, _with_imports(file, root) | set(_files_of(home, root)))


def _with_imports(file: Path, root: Path) -> set[Path]:
    found, waiting = {file}, [file]
    while waiting:
        new = set(_imported(waiting.pop(), root)) - found
        found |= new
        waiting += new
    return found


def _imported(file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _files_of(alias.name, root)
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            for alias in node.names:
                yield from _files_of(".".join(filter(None, (node.module, alias.name))), start)


def _files_of(module: str, root: Path) -> Iterator[Path]:
    """Its own, and those of the packages that it is in."""
    for part in module.split("."):
        root = root / part
        yield from filter(Path.is_file, (root.with_name(f"{part}.py"), root / "__init__.py"))
