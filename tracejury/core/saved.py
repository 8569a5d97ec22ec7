"""Results that are kept under `artifacts/` as sealed JSON, a file each, for the report to show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from tracejury.core.checksums import read_sealed, write_sealed
from tracejury.core.errors import InputError
from tracejury.core.provenance import basis_of, how_to_redo, record_result
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.store.results import Kind
from tracejury.core.workspace import Workspace

FOLDERS: dict[str, Kind] = {
    "experiments": "experiment",
    "scans": "scan",
    "observations": "observation",
    "comparisons": "comparison",
}

_T = TypeVar("_T")


@dataclass(frozen=True)
class Saved(Generic[_T]):
    """One kind of result, and its folder."""

    kind: type[_T]
    folder: str

    def save(
        self,
        workspace: Workspace,
        name: str,
        result: _T,
        rubrics: Sequence[str],
        selection: Selection = EVERYTHING,
    ) -> None:
        """It rests on the labels that the selected traces have now, under these rubrics."""
        path = workspace.artifacts / self.folder / f"{name}.json"
        write_sealed(path, TypeAdapter(self.kind).dump_json(result, indent=2))
        basis = basis_of(workspace, rubrics, selection)
        record_result(workspace, FOLDERS[self.folder], path, basis, name=name)

    def load_all(self, workspace: Workspace) -> list[_T]:
        paths = sorted((workspace.artifacts / self.folder).glob("*.json"))
        parse = TypeAdapter(self.kind).validate_json
        return [parse(read_sealed(path, remedy(self.folder))) for path in paths]


def remedy(folder: str) -> str:
    """What to do about a damaged file there."""
    if folder == "experiments":
        return "run its experiment again, which reuses the stored traces and labels"
    return f"delete it, and {how_to_redo(FOLDERS[folder])}"


def check_name(name: str, of: str) -> None:
    """For a name that a user gives to a result, before the work begins."""
    if not re.fullmatch(r"\w[\w.-]{0,149}", name):
        raise InputError(f'"{name}" cannot name {of}: use letters, digits, ".", "_", "-"')
