"""The reference of commands, from the command line's own definitions."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import typer

from tracejury.cli.main import STAGES, app

_SHARED_BY = 5
"""An option that so many commands define alike is described once, at the top."""
_INTRODUCTION = """\
# Commands

<!-- Written by `make docs`. To change it, edit the help in tracejury/cli. -->

Each command prints its part of this page with `--help`. A leading `-C DIR` names a
workspace from outside it. For scripts, see the [exit codes](workspace.md#commands-in-scripts).
"""


def reference() -> str:
    root: Any = typer.main.get_command(app)
    stages = {
        stage: dict(leaf for name in names for leaf in _leaves(name, root.commands[name]))
        for stage, names in STAGES.items()
    }
    commands = [command for stage in stages.values() for command in stage.values()]
    uses = Counter(_row(each) for command in commands for each in _shown(command) if _is_flag(each))
    shared = {row for row, count in uses.items() if count >= _SHARED_BY}

    parts = [_INTRODUCTION, _contents(stages), "## Shared options\n", _table(sorted(shared))]
    for stage, named in stages.items():
        parts.append(f"## {stage}\n")
        for name, command in named.items():
            parts += _section(name, command, shared)
    return "\n".join(parts)


def _leaves(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(command, "commands"):
        for word, inner in command.commands.items():
            yield from _leaves(f"{name} {word}", inner)
    elif not command.hidden:
        yield name, command


def _contents(stages: dict[str, dict[str, Any]]) -> str:
    rows = ["| To | Run |", "|---|---|"]
    for stage, names in stages.items():
        links = ", ".join(f"[{name}](#{name.replace(' ', '-')})" for name in names)
        rows.append(f"| {stage} | {links} |")
    return "\n".join(rows) + "\n"


def _section(name: str, command: Any, shared: set[str]) -> Iterator[str]:
    parameters = _shown(command)
    usage = [_spelled(each) for each in parameters if each.required or not _is_flag(each)]
    yield f"### {name}\n"
    yield f"`{' '.join(['tracejury', name, *usage])}`\n"
    yield _prose(command.help) + "\n"
    if own := [_row(each) for each in parameters if _row(each) not in shared]:
        yield _table(own)
    if common := [f"`{each.opts[0]}`" for each in parameters if _row(each) in shared]:
        yield f"[Shared options](#shared-options): {', '.join(common)}.\n"


def _shown(command: Any) -> list[Any]:
    return [each for each in command.params if not each.hidden]


def _is_flag(parameter: Any) -> bool:
    return parameter.param_type_name == "option"


def _spelled(parameter: Any) -> str:
    """As `--help` has it, such as `--seed N` or `[BATCH]`."""
    if not _is_flag(parameter):
        return str(parameter.metavar or parameter.name.upper())
    spelled, _ = parameter.get_help_record(typer.Context(typer.core.TyperCommand("")))
    return str(spelled)


def _row(parameter: Any) -> str:
    meaning, default = _prose(parameter.help or ""), parameter.default
    if default is not None and default is not False and default != "":
        values = default if isinstance(default, tuple | list) else [default]
        meaning += f" Default: `{' '.join(map(str, values))}`."
    cells = (f"`{_spelled(parameter)}`", meaning.strip())
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) + "\n"


def _prose(text: str) -> str:
    """On one line, with flags as code."""
    return re.sub(r"`[^`]*`|(--[a-z][a-z-]*)", _as_code, " ".join(text.split()))


def _as_code(found: re.Match[str]) -> str:
    return f"`{found[1]}`" if found[1] else found[0]
