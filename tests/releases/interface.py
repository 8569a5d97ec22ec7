"""What programs may rely on, a line each. At a release: `python -m tests.releases.interface`."""

import dataclasses
import inspect
import typing

import typer

import tracejury
from tests.releases.contents import new_file
from tracejury.cli.main import app


def _command_lines(command, name):
    yield name
    arguments = [each for each in command.params if not each.opts[0].startswith("-")]
    yield from (f"{name} argument {number}" for number, _ in enumerate(arguments, 1))
    options = [each for each in command.params if each not in arguments]
    yield from (f"{name} {flag}" for option in options for flag in option.opts)
    yield f"{name} requires {[each.opts[0] for each in command.params if each.required]}"
    for word, child in getattr(command, "commands", {}).items():
        yield from _command_lines(child, f"{name} {word}")


def _attribute_lines(kind, name):
    if dataclasses.is_dataclass(kind):
        for field, inner in typing.get_type_hints(kind).items():
            yield f"{name}.{field}"
            yield from _attribute_lines(inner, f"{name}.{field}")
    for inner in typing.get_args(kind):
        yield from _attribute_lines(inner, name)


def _function_lines(function, name):
    signature = inspect.signature(function)
    for number, each in enumerate(signature.parameters.values(), 1):
        place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {number}"
        yield f"{name}({each.name}{'' if each.default is each.empty else '='}){place}"
    yield from _attribute_lines(signature.return_annotation, f"{name}()")


def interface():
    lines = set(_command_lines(typer.main.get_command(app), "tracejury"))
    public = {name: getattr(tracejury, name) for name in tracejury.__all__}
    public |= {"Workspace.create": tracejury.Workspace.create}
    public |= {"Selection.of": tracejury.Selection.of}
    for name, value in public.items():
        lines.add(f"tj.{name}")
        if not name.endswith("Error"):
            lines.update(_function_lines(value, f"tj.{name}"))
    return lines


if __name__ == "__main__":
    new_file(".txt").write_text("".join(f"{line}\n" for line in sorted(interface())))
