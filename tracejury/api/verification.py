"""`verify`: what is damaged in a workspace, and what to do about it. Nothing is changed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracejury.api.history import folder_of
from tracejury.core import checksums
from tracejury.core.checksums import MANIFEST, Damage
from tracejury.core.errors import InputError
from tracejury.core.hints import command
from tracejury.core.saved import FOLDERS, remedy
from tracejury.core.store.integrity import inspect_store
from tracejury.core.workspace import STORE_FILE, Workspace, root_of
from tracejury.learning import storage
from tracejury.probing import probe

_RESTORE = "restore the workspace from a backup; figures from this store may be wrong"
_TRAINED = (("probes", probe.WEIGHTS, "probe train"), ("learned", storage.WEIGHTS, "learn"))


@dataclass(frozen=True)
class Fault:
    where: str
    problem: str
    fix: str


@dataclass(frozen=True)
class Verification:
    """`checked` counts superseded labels too. `notes` are about what may be no damage."""

    checked: dict[str, int]
    damage: list[Fault]
    notes: list[str]


def verify(workspace: Workspace | str | Path, exports: Sequence[str | Path] = ()) -> Verification:
    """Checks the store, every span, every artifact and these exports for damage.

    Nothing is changed. Give the folder of a workspace that is too damaged to open.
    """
    root, folders = root_of(folder_of(workspace)), [Path(each) for each in exports]
    for folder in folders:
        if (folder / STORE_FILE).exists():
            how = command("-C", folder, "verify")
            raise InputError(f"{folder} is a workspace, not an export; check it with {how}")
        if not _is_export(folder):
            raise InputError(f"{folder} is not a folder of exported spans, a judge or an adapter")
    store = inspect_store(root / STORE_FILE)
    faults, artifacts = [Fault(*each, _RESTORE) for each in store.damage], 0
    for damage, fix in _artifacts(root, folders):
        artifacts += 1
        faults += (Fault(*each, fix) for each in damage)
    notes = [
        f"The experiment {name} has traces and no result: it is unfinished, or its file was "
        "removed. Run it again to get one."
        for name in store.experiments
        if not (root / "artifacts" / "experiments" / f"{name}.json").exists()
    ]
    if store.half_erased:
        notes.append("An erasure was stopped, and left text in the store's file. Run it again.")
    return Verification({**store.checked, "artifacts": artifacts}, faults, notes)


def _artifacts(root: Path, exports: Sequence[Path]) -> Iterator[tuple[Iterable[Damage], str]]:
    """For each artifact, its damage and the remedy."""
    artifacts = root / "artifacts"
    for kind, weights, maker in _TRAINED:
        earlier = _matching(artifacts, f"{kind}/*/{storage.EARLIER}/*/")
        for folder in (*_matching(artifacts, f"{kind}/*/"), *earlier):
            if _matching(folder, "*"):  # a save that failed leaves an empty folder
                fix = f"restore it from a backup, or run {command(maker)} again"
                yield _trained(folder, weights), fix
    for kind in FOLDERS:
        fix = remedy(kind)
        for path in _matching(artifacts, f"{kind}/*.json"):
            yield checksums.damage_to_sealed(path), fix
    for path in _matching(artifacts, "studies/*.json"):
        yield checksums.damage_to_sealed(path), "restore it from a backup, or delete it"
    for path in _matching(artifacts, "activations/*/*.safetensors"):
        yield (
            checksums.damage_to_files(path.parent, {path.name: path.stem}),
            "delete it; it is a cache",
        )
    for folder in _matching(artifacts, "adapters/*/*/"):
        yield (
            checksums.damage_to_folder(folder),
            f"delete its folder; {command('steer eval')} makes it again",
        )
    near = filter(_is_export, (*_matching(root, "*/"), *_matching(artifacts, "*/")))
    for folder in dict.fromkeys(each.resolve() for each in (*near, *exports)):
        yield checksums.damage_to_folder(folder), "delete its folder, and export it again"


def _matching(folder: Path, pattern: str) -> list[Path]:
    """Without hidden names, which is what files have until they are whole."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))


def _trained(folder: Path, weights: str) -> Iterable[Damage]:
    if damage := list(checksums.damage_to_sealed(folder / MANIFEST)):
        return damage
    expected = json.loads((folder / MANIFEST).read_bytes())["weights_hash"]
    return checksums.damage_to_files(folder, {weights: expected})


def _is_export(folder: Path) -> bool:
    """By any two marks in its manifest, which one changed byte cannot hide; else by its spans."""
    with suppress(OSError), (folder / MANIFEST).open("rb") as file:
        start = file.read(200)
        marks = (checksums.OPENING, b'"tracejury', b'_spans"', b'_adapter"')
        return sum(mark in start for mark in marks) >= 2
    with suppress(OSError), (folder / "train.jsonl").open("rb") as file:
        return (folder / "train.parquet").exists() and b'"hard_negative"' in file.readline(100_000)
    return False
