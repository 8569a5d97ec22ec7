"""Python can do all that the command line can, under names that can be guessed."""

import inspect
import pkgutil
from operator import attrgetter

import pytest
import typer

import tracejury as tj
from tracejury.api.python_hints import argument_of, function_of
from tracejury.cli.main import app

SERVERS = {"serve", "review serve"}
PRINTING = {"--json", "--details"}
"""These choose how a result is printed. A function returns all of it."""


def leaves(command, words=()):
    if not hasattr(command, "commands"):
        yield " ".join(words), command
    for word, child in getattr(command, "commands", {}).items():
        yield from leaves(child, (*words, word))


COMMANDS = {n: c for n, c in leaves(typer.main.get_command(app)) if n not in SERVERS}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_has_a_function_with_an_argument_for_each_flag(name):
    function, command = attrgetter(function_of(name))(tj), COMMANDS[name]
    signature = inspect.signature(function)
    assert function.__doc__
    assert signature.return_annotation is not signature.empty

    flags = [each.opts[0] for each in command.params if each.opts[0].startswith("--")]
    found = {flag: argument_of(flag, signature.parameters) for flag in {*flags} - PRINTING}
    assert [flag for flag, argument in found.items() if argument is None] == []
    others = signature.parameters.keys() - {"workspace", *found.values()}
    assert len(others) >= len(command.params) - len(flags), "a positional argument is missing"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_calls_its_function(name):
    """Where the function gives a frame, the command prints the whole result behind it."""
    function = function_of(name).rpartition(".")[2]
    called = inspect.unwrap(COMMANDS[name].callback).__code__.co_names
    assert {function, f"measure_{function}"} & set(called)


def test_every_public_name_exists_and_no_module_can_take_its_place():
    assert [name for name in tj.__all__ if not callable(getattr(tj, name))] == []
    assert {each.name for each in pkgutil.iter_modules(tj.__path__)} & set(tj.__all__) == set()
