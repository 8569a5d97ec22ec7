"""Finds the function that `model = "judges.py:refuses"` names."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

from tracejury.core.errors import InputError, first_line
from tracejury.core.records import digest
from tracejury.models.functions.files import OpenedFiles, forget_imports, watching


def load_function(
    place: str, workspace: Path, opened: OpenedFiles | None = None
) -> Callable[..., object]:
    """`place` is `FILE.py:NAME`, read from the workspace, or `MODULE:NAME`.

    The files that its module reads on loading are added to `opened`.
    """
    home, _, name = place.rpartition(":")
    named_file = home.endswith(".py")
    file = workspace / Path(home if named_file else f"{home}.py").expanduser()
    is_file = named_file or file.is_file()
    if (folder := str(file.parent if is_file else workspace)) not in sys.path:
        sys.path.append(folder)  # for what it imports from beside it
    try:
        source = file.read_bytes() if is_file else None
        with redirect_stdout(sys.stderr), _fresh_imports(), watching(opened or OpenedFiles()):
            module = import_module(home) if source is None else _run(file, source)
    except Exception as error:
        raise InputError(
            f"cannot load {place}: {type(error).__name__}: {first_line(error)}"
        ) from error
    function: object = getattr(module, name, None)
    if not callable(function):
        raise InputError(f'cannot load {place}: {home} has no function "{name}"')
    return function


@contextmanager
def _fresh_imports() -> Iterator[None]:
    """A server or a notebook outlives edits. Bytecode would hide one made in the same second."""
    forget_imports()
    invalidate_caches()
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    finally:
        sys.dont_write_bytecode = before


def _run(file: Path, source: bytes) -> ModuleType:
    """Anew and from its text, since an import may give the file as it was before an edit."""
    module = ModuleType(f"_judges_{digest(str(file))[:8]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module
