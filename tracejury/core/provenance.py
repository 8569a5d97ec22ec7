"""What saved results were made from, and which of them are stale. It imports little, for `status`.

A command takes the `basis_of` its result before it reads any label, and calls `record_result` once
the files are written.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tracejury.core.hints import command
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.store.results import Basis, Cause, Kind
from tracejury.core.workspace import Workspace

_CAUSES: dict[Cause, str] = {
    "withdrawn": "labels that it rests on were undone or erased",
    "changed": "labels that it rests on have changed",
}
_MAKERS: dict[Kind, list[str]] = {
    "learned judge": ["learn", "judge"],
    "probe": ["probe train"],
    "report": ["report"],
    "scan": ["steer scan"],
    "observation": ["observe"],
    "comparison": ["rubric compare"],
}


def how_to_redo(kind: Kind) -> str:
    commands = [str(command(name)) for name in _MAKERS.get(kind, ())]
    return f"run {' and '.join(commands) or f'its {kind}'} again"


@dataclass(frozen=True, kw_only=True)
class StaleResult:
    kind: Kind
    name: str
    path: Path
    cause: Cause

    def __str__(self) -> str:
        remedy = how_to_redo(self.kind)
        return f"The {self.kind} {self.name} is stale: {_CAUSES[self.cause]}; {remedy}."


def stale_results(workspace: Workspace) -> list[StaleResult]:
    """Those whose files are still there, oldest first."""
    results, stale = workspace.store.results, []
    for result in results.all():
        path = workspace.path / result.path
        if os.path.exists(path) and (cause := results.cause(result)):  # noqa: PTH110
            stale.append(StaleResult(kind=result.kind, name=result.name, path=path, cause=cause))
    return stale


def basis_of(
    workspace: Workspace, rubrics: Sequence[str], selection: Selection = EVERYTHING
) -> Basis:
    """The labels that the selected traces have now, under any version of these rubrics."""
    names = list(dict.fromkeys(rubric.partition("@")[0] for rubric in rubrics))
    return Basis(rubrics=names, selection=selection, moment=workspace.store.results.now())


def record_result(
    workspace: Workspace, kind: Kind, path: Path, basis: Basis | Path, *, name: str | None = None
) -> None:
    """`basis` may be the path of another result, from which this one was made."""
    store, place = workspace.store, place_of(workspace, path)
    if not os.access(store.path, os.W_OK):  # a read-only workspace can still be exported from
        return
    with store.transaction():
        for earlier in store.results.all():
            if not os.path.exists(workspace.path / earlier.path):  # noqa: PTH110
                store.results.forget(earlier.path)
        if isinstance(basis, Path):
            store.results.add_derived(kind, name or place, place, source=place_of(workspace, basis))
        else:
            store.results.add(kind, name or place, place, basis)


def place_of(workspace: Workspace, path: Path) -> str:
    """How the store names a file: from the workspace's folder if it is inside, which may move."""
    for spelling in (Path(os.path.abspath(path)), path.resolve()):  # noqa: PTH100
        if spelling.is_relative_to(workspace.path):
            return _as_text(spelling.relative_to(workspace.path))
    return _as_text(path.resolve())


def _as_text(path: Path) -> str:
    return path.as_posix().encode(errors="replace").decode()  # a file's name may be any bytes
