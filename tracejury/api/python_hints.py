"""Spells a hint for a Python caller: a command as a call, and a flag as an argument."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from inspect import Parameter, signature
from operator import attrgetter
from typing import Any, get_origin

from tracejury.core.hints import Hint, spelled_by
from tracejury.core.store.database import explained

Parameters = Mapping[str, Parameter]

_FUNCTIONS = {
    "init": "Workspace.create",
    "judge": "judge_traces",
    "report": "write_report",
    "review sample": "sample_for_review",
}
"""Every other function is named by its command's words."""

_ARGUMENTS = {
    "--map": ("mapping",),
    "--set": ("set_name", "selection"),
    "--try": ("try_on",),
    "--where": ("selection",),
}


def function_of(command: str) -> str:
    """`argilla_add_user` for `argilla add-user`."""
    return _FUNCTIONS.get(command, command.replace(" ", "_").replace("-", "_"))


def argument_of(flag: str, parameters: Collection[str]) -> str | None:
    """`skip_bad` for `--skip-bad`, `judges` for `--judge`, and `pause` for `--no-pause`."""
    name = flag.removeprefix("--").replace("-", "_")
    candidates = (name, f"{name}s", name.removeprefix("no_"), *_ARGUMENTS.get(flag, ()))
    return next((each for each in candidates if each in parameters), None)


@contextmanager
def python_hints(function: Callable[..., Any]) -> Iterator[None]:
    """For a call of this function, which says what `--set` or `--rater` stands for."""
    with spelled_by(partial(_spelled, function)):
        try:
            yield
        except sqlite3.DatabaseError as error:
            raise explained(error) from error


def _spelled(function: Callable[..., Any], hint: Hint) -> str | None:
    code = _code(function, hint)
    return f"`{code}`" if code else None


def _code(function: Callable[..., Any], hint: Hint) -> str | None:
    if hint.is_command:
        return _call(hint.words[1:])
    if hint.words == ("--where",):  # a message may name it beside --set, which is `selection`
        return "tj.Selection.matching"
    return _flags(hint.words, function)


def _call(words: Sequence[str]) -> str | None:
    """`tj.review_push(workspace, "b-1")` for `review push b-1`. None if it only runs a server."""
    workspace = "workspace"
    if words[0] == "-C":
        words, workspace = words[2:], f"tj.Workspace({_literal(words[1])})"
    for count in (2, 1):
        name = function_of(" ".join(words[:count]))
        if function := _public(name):
            parameters = signature(function).parameters
            if (arguments := _arguments(words[count:], parameters)) is None:
                continue
            if not arguments and workspace == "workspace":
                return f"tj.{name}"
            if "workspace" in parameters:
                arguments.insert(0, workspace)
            return f"tj.{name}({', '.join(arguments)})"
    return None


def _public(name: str) -> Any:
    package = import_module("tracejury")
    return attrgetter(name)(package) if name.partition(".")[0] in package.__all__ else None


def _flags(words: Sequence[str], function: Callable[..., Any]) -> str | None:
    """As arguments of the function; or else of another, since advice may be for a later step."""
    for each in _functions(function):
        if found := _arguments(words, signature(each).parameters):
            return ", ".join(found)
    return None


def _functions(first: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    yield first
    yield from (_public(name) for name in import_module("tracejury").__all__ if name.islower())


def _arguments(words: Sequence[str], parameters: Parameters) -> list[str] | None:
    """None if a flag is no argument."""
    positional: list[str] = []
    given: dict[str, list[tuple[str, str]]] = defaultdict(list)
    flag, name = "", None
    for word in words:
        if word.startswith("--"):
            if (name := argument_of(flag := word, parameters)) is None:
                return None
            given.setdefault(name, [])
        elif name:
            given[name].append((flag, word))
        else:
            positional.append(_literal(word))
    return positional + [_keyword(parameters[name], values) for name, values in given.items()]


def _keyword(parameter: Parameter, values: Sequence[tuple[str, str]]) -> str:
    """`values` has each word that was given, after its flag."""
    name, kind, words = parameter.name, parameter.annotation, [word for _, word in values]
    if kind is bool:
        return f"{name}={not parameter.default}"
    if not values:
        return name
    if name == "selection":
        return f"{name}={_selection(values)}"
    if "Mapping" in str(kind):
        return f"{name}={_literal(dict(word.partition('=')[::2] for word in words))}"
    if get_origin(kind) is Sequence:
        return f"{name}=[{', '.join(map(_literal, words))}]"
    is_text = re.search(r"\b(str|Literal)\b", str(kind))
    return f"{name}={_literal(words[-1]) if is_text else words[-1]}"


def _selection(values: Sequence[tuple[str, str]]) -> str:
    sets = [word for flag, word in values if flag == "--set"]
    conditions = [word for flag, word in values if flag == "--where"]
    simple = {name: value for name, _, value in (each.partition("=") for each in conditions)}
    if len(simple) == len(conditions) and all(map(str.isidentifier, simple)):
        parts = [*map(_literal, sets), *(f"{name}={_literal(v)}" for name, v in simple.items())]
        return f"tj.Selection.of({', '.join(parts)})"
    parts = list(map(_literal, conditions))
    if sets:
        parts.append(f"sets={_literal(sets)}")
    return f"tj.Selection.matching({', '.join(parts)})"


def _literal(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
