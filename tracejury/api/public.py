"""What a function gains as a public name: checked arguments, and errors in Python's terms."""

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call
from pydantic_core import ErrorDetails

from tracejury.api.python_hints import python_hints
from tracejury.core.errors import InputError

Arguments = dict[str, Any]


def public(function: Callable[..., Any]) -> Callable[..., Any]:
    """Otherwise a misspelt scope would pass for the other one, and "gpt" for three judges."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*arguments: object, **keywords: object) -> Any:
        try:
            given = signature.bind(*arguments, **keywords).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        try:
            checked = _checker(function)(**{name: _plain(v) for name, v in given.items()})
        except ValidationError as error:
            raise InputError(_problem(function.__name__, given, error)) from None
        with python_hints(function):
            return function(**{name: checked[name] for name in given})

    return call


@cache
def _checker(function: Callable[..., Any]) -> Callable[..., Arguments]:
    """Apart from the call, so that a ValidationError from within is not blamed on an argument."""

    def echo(**arguments: object) -> Arguments:
        return arguments

    parameters = inspect.signature(function).parameters
    echo.__signature__ = inspect.Signature([*parameters.values()])  # type: ignore[attr-defined]
    echo.__annotations__ = {name: each.annotation for name, each in parameters.items()}
    return validate_call(config=ConfigDict(arbitrary_types_allowed=True))(echo)


def _plain(value: Any) -> object:
    """An array or a frame's column as a list, and a numpy number as Python's."""
    for method in ("tolist", "to_list"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def _problem(function: str, given: Arguments, error: ValidationError) -> str:
    """Of the first wrong argument. One that may be of several types has an error for each."""
    name = str(error.errors()[0]["loc"][0])
    own = [each for each in error.errors() if each["loc"][0] == name]
    # A class among several types is one that only tracejury itself gives.
    usual = [each for each in own if each["type"] != "is_instance_of"] or own
    wanted = dict.fromkeys(map(_wanted, usual))
    return f"{function}({name}={given[name]!r:.80}): {'; or '.join(wanted)}"


def _wanted(error: ErrorDetails) -> str:
    no_list = error["type"] == "sequence_str" or error.get("ctx") == {"class": "Sequence"}
    return "give a list" if no_list else error["msg"]
