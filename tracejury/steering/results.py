"""The saved result of an experiment, which is what the report shows."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from tracejury.core.errors import InputError
from tracejury.core.seals import read_sealed, write_sealed
from tracejury.core.workspace import Workspace
from tracejury.steering.experiment import Effect


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`control` numbers a random direction; 0 is the probe's own."""

    name: str
    alpha: float | None = None
    layer: int | None = None
    rows: int | None = None
    control: int = 0
    system: str | None = None
    sentences: tuple[str, ...] = ()
    """The phrasings that were inserted, in turn."""


@dataclass(frozen=True, kw_only=True)
class Result:
    """`name` is also the set that holds the traces."""

    name: str
    kind: str
    model: str
    probe: str | None = None
    rubrics: list[str]
    target: str
    """The measure that the experiment means to move."""
    conditions: list[Condition]
    effects: list[Effect]
    sweep: list[Effect] = field(default_factory=list)
    """On dev groups, where settings were chosen. `effects` are then on test groups."""
    findings: list[str]
    notes: list[str]
    failed: int
    first_failures: list[str] = field(default_factory=list)


def path_of(workspace: Workspace, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,149}", name):
        raise InputError(f'"{name}" cannot name an experiment: use letters, digits, ".", "_", "-"')
    return workspace.artifacts / "experiments" / f"{name}.json"


def save_result(workspace: Workspace, result: Result) -> None:
    write_sealed(path_of(workspace, result.name), TypeAdapter(Result).dump_json(result, indent=2))


def load_results(workspace: Workspace) -> list[Result]:
    results = []
    for path in sorted(workspace.artifacts.glob("experiments/*.json")):
        content = read_sealed(path, "run its experiment again")
        results.append(TypeAdapter(Result).validate_json(content))
    return results
