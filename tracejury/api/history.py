"""`log`, `undo`, `redo` and `backup`, and the `rater` commands."""

from dataclasses import dataclass
from pathlib import Path

from tracejury.core.backup import Backup, back_up
from tracejury.core.store.operations import Operation, Withdrawal
from tracejury.core.store.roster import ListedRater, Renamed, Retired
from tracejury.core.store.undo.history import Redone, Undone
from tracejury.core.workspace import Workspace
from tracejury.formats.cells import as_name


def backup(workspace: Workspace | str | Path, directory: str | Path) -> Backup:
    """Copies the workspace to a new folder. Other work may go on meanwhile."""
    return back_up(folder_of(workspace), directory)


def folder_of(workspace: Workspace | str | Path) -> str | Path:
    """For work that also takes a folder, since opening a workspace may change or refuse it."""
    return workspace.path if isinstance(workspace, Workspace) else workspace


@dataclass(frozen=True)
class RaterList:
    raters: list[ListedRater]


def rater_list(workspace: Workspace) -> RaterList:
    """Every person and every version of a judge, with its count of labels; the retired last."""
    return RaterList(workspace.store.roster.all())


def rater_rename(workspace: Workspace, old: str, new: str) -> Renamed:
    """Renames a rater. If `new` exists, the two are merged, and the later of two answers stands."""
    return workspace.store.roster.rename(old, as_name(new, "name"))


def rater_retire(workspace: Workspace, name: str) -> Retired:
    """Withdraws all of a rater's labels, so that it counts nowhere. `gpt@1` is one version."""
    return workspace.store.roster.retire(name)


@dataclass(frozen=True)
class Log:
    operations: list[Operation]
    withdrawals: list[Withdrawal]


def log(workspace: Workspace) -> Log:
    """What changed the workspace, and what was undone; both newest first."""
    operations = workspace.store.operations
    return Log(operations.all(), operations.withdrawals())


def undo(workspace: Workspace, operation: int | None = None, *, yes: bool = False) -> Undone:
    """Withdraws the operation with this id in the log; by default the latest that stands.

    Figures and exports are then as if it had never run. Cached replies, spending and the record of
    who has seen what stay. If later work rests on it, an `InputError` lists that work, and `yes`
    withdraws it too.
    """
    return workspace.store.history.undo(operation, with_later_work=yes)


def redo(workspace: Workspace, operation: int) -> Redone:
    """Restores what an undo withdrew, unless its names have been used again."""
    return workspace.store.history.redo(operation)
