"""Reads a TOML file that a person wrote, and reports each mistake with its place."""

import difflib
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from tracejury.core.encoding import encoding_of
from tracejury.core.errors import InputError

MAX_BYTES = 1_000_000

_FIXES = (
    (r"Illegal character '\n'", 'close the text with ", or put """ around several lines'),
    ("Unclosed array", 'put a comma after each item and ] at the end, and write \\" inside a text'),
    ("Invalid value", "put a text in straight quotation marks"),
    ("Expected newline", 'remove what follows the value, or write \\" inside a text'),
    ("Unescaped", "write \\\\ for a backslash"),
)
"""For the usual slips, by how the parser's message begins."""


class Mistake(ValueError):
    """For a validator to raise. `keys` lead from what it validates to the place of the mistake."""

    def __init__(self, problem: str, *keys: str | int) -> None:
        super().__init__(problem)
        self.keys = keys


class _UnknownKey(Mistake):
    """Its message names the key already."""


class TomlError(InputError):
    """`line` counts from 1, and `problem` says what is wrong there and how to fix it."""

    def __init__(self, source: str, line: int, problem: str) -> None:
        super().__init__(source, line, problem)
        self.source, self.line, self.problem = source, line, problem

    def __str__(self) -> str:
        return f"{self.source} line {self.line}: {self.problem}"


class Section(BaseModel):
    """A TOML table in which a misspelt key or a wrong type is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if not isinstance(table, dict):
            return table
        for key in table:
            if key not in cls.model_fields:
                close = difflib.get_close_matches(key, cls.model_fields, n=1)
                hint = (
                    f'did you mean "{close[0]}"?'
                    if close
                    else f"the keys are {', '.join(cls.model_fields)}"
                )
                raise _UnknownKey(f'unknown key "{key}"; {hint}', key)
        return table


S = TypeVar("S", bound=Section)


def read_toml(path: Path, shape: type[S]) -> S:
    return parse_toml(read_text(path), shape, str(path))


def parse_toml(text: str, shape: type[S], source: str) -> S:
    """`source` names the text in an error."""
    if len(text) > MAX_BYTES:
        raise TomlError(source, 1, f"it is over the limit of {MAX_BYTES:,} bytes")
    try:
        return shape.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"\(at line (\d+)", str(error))
        line = int(at[1]) if at else text.rstrip().count("\n") + 1
        fix = next((f"; {fix}" for start, fix in _FIXES if str(error).startswith(start)), "")
        raise TomlError(source, line, f"not valid TOML: {error}{fix}") from None
    except RecursionError:
        raise TomlError(source, 1, "it is nested too deeply") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem.get("ctx", {}).get("error")
        keys = [*problem["loc"], *(cause.keys if isinstance(cause, Mistake) else ())]
        named = keys[:-1] if isinstance(cause, _UnknownKey) else keys
        place = ".".join(str(key + 1 if isinstance(key, int) else key) for key in named)
        message = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            message = "this key is missing"
        elif problem["type"] != "value_error":
            message += f", not {problem['input']!r:.80}"
        said = f"{place}: {message}" if place else message
        raise TomlError(source, line_of(text, keys), said) from None


def line_of(text: str, keys: Sequence[str | int]) -> int:
    """The line of the value that `keys` lead to, or of the nearest table that the text has."""
    import tomlkit  # tomllib keeps no places; this keeps the layout, in which one can be marked

    try:
        document = tomlkit.parse(text)
    except (tomlkit.exceptions.TOMLKitError, RecursionError):
        return 1
    path: list[Any] = [document]
    for key in keys:
        try:
            within = path[-1]
            path.append(within.item(key) if hasattr(within, "item") else within[key])
        except (LookupError, TypeError):
            break
    for item in reversed(path):
        if hasattr(item, "trivia"):
            item.trivia.indent += "\0"  # which no valid TOML has
            before, marked, _ = document.as_string().partition("\0")
            if marked:
                return before.count("\n") + 1
    return 1


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    if len(raw) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES:,} bytes")
    encoding = encoding_of(raw) or ""
    try:
        return raw.decode(encoding if encoding.startswith("utf") else "utf-8")  # TOML is Unicode
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path} line {line} is not UTF-8; save the file as UTF-8") from None
