"""A function's version: its source, the plain values that it refers to, and the same for every
function of the user's that it refers to. Installed libraries are known by name alone."""

import dis
import inspect
import os
import re
import site
import sys
import sysconfig
import textwrap
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType

from tracejury.core.records import digest

_PACKAGE = f"{PurePath(__file__).parents[2]}{os.sep}"
_LIBRARIES = (
    _PACKAGE,
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


class Version:
    def __init__(self, function: object) -> None:
        self.left_out: list[str] = []
        """The names of what it refers to that the hash does not cover, such as a trained model."""
        self.modules: set[str] = set()
        """The files of the user's modules and classes among those."""
        self._seen: list[object] = []
        self.hash = digest(self._value(function, "itself", own=True))[:12]

    def _value(self, value: object, name: str, *, own: bool = False) -> object:
        if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
            value = value.tolist()
        if value is None or isinstance(value, str | bytes | int | float | range | PurePath):
            return repr(value)
        if isinstance(value, re.Pattern):
            return ["pattern", repr(value.pattern), value.flags]
        if any(value is each for each in self._seen):  # it holds or calls itself
            return "itself"
        self._seen.append(value)
        try:
            return self._compound(value, name, own)
        finally:
            self._seen.pop()

    def _compound(self, value: object, name: str, own: bool) -> object:
        if isinstance(value, dict):
            return ["dict", *(self._value(pair, name) for pair in value.items())]
        if isinstance(value, Set):  # its order differs between processes
            return ["set", *sorted(digest(self._value(each, name)) for each in value)]
        if isinstance(value, list | tuple):
            return [self._value(each, name) for each in value]
        if isinstance(value, ModuleType | type):
            home = sys.modules.get(value.__module__) if isinstance(value, type) else value
            if home is sys.modules["__main__"]:
                self.left_out.append(name)
            elif is_users(file := getattr(home, "__file__", None)):
                self.left_out.append(name)
                self.modules.add(str(file))
            return value.__name__
        if inspect.ismethod(value):
            return [self._value(value.__func__, name, own=own), self._value(value.__self__, "self")]
        if isinstance(value, FunctionType) and is_users(value.__code__.co_filename):
            return self._function(value)
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # a library's decorator
            return self._value(wrapped, name, own=own)
        if isinstance(value, FunctionType) and own:
            return self._function(value)
        if inspect.isbuiltin(value) and not isinstance(value.__self__, ModuleType):
            return [value.__qualname__, self._value(value.__self__, name)]  # `PATTERN.search`
        if inspect.isroutine(value):
            return value.__qualname__
        self.left_out.append(name)
        return type(value).__qualname__

    def _function(self, function: FunctionType) -> object:
        referred = sorted(_referred_by(function).items())
        return [_source(function.__code__), *([n, self._value(v, n)] for n, v in referred)]


def is_users(file: str | None) -> bool:
    return file is not None and not file.startswith((*_LIBRARIES, "<frozen"))


def _referred_by(function: FunctionType) -> dict[str, object]:
    """Its globals, closure and defaults. `inspect.getclosurevars` misses those in inner scopes."""
    code, scope = function.__code__, function.__globals__
    steps = (step for inner in _with_inner(code) for step in dis.get_instructions(inner))
    names = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    found = {name: scope[name] for name in names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            found[name] = cell.cell_contents
    positional = reversed(code.co_varnames[: code.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    return found | defaults | (function.__kwdefaults__ or {})


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _source(code: CodeType) -> object:
    """Its text; or its instructions, where there is no file or the file was edited since."""
    running = _instructions(code)
    with suppress(OSError, SyntaxError, IndexError):
        lines, start = inspect.findsource(code)
        on_disk = _with_inner(compile("".join(lines), code.co_filename, "exec", dont_inherit=True))
        if any(
            each.co_firstlineno == code.co_firstlineno and _instructions(each) == running
            for each in on_disk
        ):
            return textwrap.dedent("".join(inspect.getblock(lines[start:])))
    return running


def _instructions(code: object) -> object:
    if isinstance(code, frozenset):
        return sorted(map(repr, code))
    if not isinstance(code, CodeType):
        return repr(code)
    names = (code.co_names, code.co_varnames, code.co_freevars)
    return [code.co_code.hex(), names, [_instructions(each) for each in code.co_consts]]
