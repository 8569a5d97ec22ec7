"""`backup`: a copy of a workspace that is a workspace itself, made while other commands run."""

import shutil
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from tracejury.core.errors import InputError
from tracejury.core.files import PARTIAL, new_folder
from tracejury.core.locks import LOCKS, SAVING_PROBES, turn
from tracejury.core.outputs import OUTPUTS, checked_output
from tracejury.core.store.database import refuse_newer
from tracejury.core.store.integrity import copy_store
from tracejury.core.workspace import CONFIG_FILE, EDITOR_FILES, IGNORE_FILE, STORE_FILE, root_of

_MADE_AGAIN = ("artifacts/activations", "artifacts/logs", "artifacts/index")
_FOLDERS = ("rubrics", "artifacts")


@dataclass(frozen=True)
class Backup:
    path: Path
    traces: int
    bytes: int
    left_out: list[str]
    """The files and folders of the workspace that the backup lacks."""


def back_up(directory: str | Path, to: str | Path) -> Backup:
    """Copies only what it knows, so that a `.env` or Argilla's passwords never travel."""
    root, out = root_of(directory), Path(to).resolve()
    refuse_newer(root / STORE_FILE)
    if any(out.is_relative_to((root / name).resolve()) for name in _FOLDERS):
        raise InputError(f"{to} is in a folder that is itself backed up; choose another place")
    names = [name for entry in root.iterdir() for name in _parts(root, entry)]
    with new_folder(checked_output(to, root)) as copy:
        # The store comes last. It then has all that the other files refer to.
        (copy / "artifacts").mkdir()
        trained = any((root / "artifacts" / name).exists() for name in ("learned", "probes"))
        with turn(root, SAVING_PROBES) if trained else nullcontext():
            for name in filter(_is_copied, names):
                _copy(root / name, copy / name)
        traces = copy_store(root / STORE_FILE, copy / STORE_FILE)
        size = sum(file.stat().st_size for file in copy.rglob("*") if file.is_file())
    ours = (STORE_FILE, f"{STORE_FILE}-wal", f"{STORE_FILE}-shm", LOCKS, OUTPUTS)
    return Backup(out, traces, size, sorted(n for n in names if not (_is_copied(n) or n in ours)))


def _parts(root: Path, entry: Path) -> list[str]:
    """The entry's name, or for a folder of which only a part is copied, its entries' names."""
    split = entry.name in ("artifacts", "studies") and entry.is_dir()
    parts = entry.iterdir() if split else [entry]
    return [part.relative_to(root).as_posix() for part in parts if not part.name.endswith(PARTIAL)]


def _is_copied(name: str) -> bool:
    top = name.partition("/")[0]
    if top == "studies":
        return name.endswith(".toml")
    return top in (CONFIG_FILE, IGNORE_FILE, *EDITOR_FILES, *_FOLDERS) and name not in _MADE_AGAIN


def _copy(source: Path, target: Path) -> None:
    """Follows links. A file that a running command removes meanwhile is passed over."""
    with suppress(FileNotFoundError):
        if source.is_dir():
            target.mkdir(parents=True, exist_ok=True)
            for entry in list(source.iterdir()):
                if not entry.name.endswith(PARTIAL):
                    _copy(entry, target / entry.name)
        else:
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(source, target)
