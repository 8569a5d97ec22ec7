"""Finds the files that may hold a trace's text after the store has erased it.

Text may be escaped, compressed or drawn, so no file is searched. Every file in the workspace is
named, unless it is known to hold none.
"""

import glob
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

from tracejury.core.checksums import MANIFEST
from tracejury.core.files import PARTIAL, writer_of
from tracejury.core.locks import LOCKS
from tracejury.core.outputs import past_outputs
from tracejury.core.words import joined
from tracejury.core.workspace import CONFIG_FILE, EDITOR_FILES, IGNORE_FILE, STORE_FILE, Workspace

FileKind = Literal["export", "report", "figure", "log", "backup", "file"]

_KINDS: dict[str, FileKind] = {
    **dict.fromkeys((".jsonl", ".json", ".csv", ".tsv", ".parquet", ".xlsx", ".gz"), "export"),
    **dict.fromkeys((".pdf", ".svg", ".png"), "figure"),
    **dict.fromkeys((".log", ".out", ".err", ".eval", ".traj"), "log"),
    ".html": "report",
}
_WITHOUT_TEXT = (
    *(CONFIG_FILE, IGNORE_FILE, *EDITOR_FILES, LOCKS, ".git", "studies/*.toml"),
    *(f"{STORE_FILE}{ending}" for ending in ("", "-wal", "-shm", ".outputs")),
    *(f"artifacts/{folder}" for folder in ("adapters", "studies")),
)
_SEEN_TO_ELSEWHERE = (
    *("rubrics/**/*.toml", ".argilla"),
    *(f"artifacts/{folder}" for folder in ("activations", "learned", "probes", "logs", "index")),
)
"""`erase` empties these, or names the examples, datasets and weights that concern the traces."""


@dataclass(frozen=True)
class Remnant:
    kind: (
        FileKind
        | Literal["rubric example", "Argilla dataset", "traces", "learned judge", "probe"]
        | Literal["exported judge"]
    )
    where: str


class FileSurvey:
    """Of the workspace, and of what its commands wrote elsewhere."""

    def __init__(self, workspace: Workspace) -> None:
        root, self._artifacts = workspace.path, workspace.artifacts
        self.remnants: list[Remnant] = []
        self.abandoned: list[Path] = []
        """What a killed command left half written."""
        self.logs = sorted(filter(Path.is_file, (workspace.artifacts / "logs").rglob("*")))
        """Those of the model servers that tracejury starts."""

        patterns = (*_WITHOUT_TEXT, *_SEEN_TO_ELSEWHERE)
        self._seen = {path for pattern in patterns for path in root.glob(pattern)}
        for path in (*root.glob("*"), *sorted(root.glob(".argilla/*.log"))):
            self._context(path)
        for folder in ("learned", "probes"):
            for path in (workspace.artifacts / folder).rglob(f".*{PARTIAL}"):
                self._context(path)
        for output in past_outputs(root):
            self._context(output)
            for partial in output.parent.glob(f".{glob.escape(output.name)}.*{PARTIAL}"):
                self._context(partial)
        self.remnants.sort(key=lambda each: (each.kind, each.where))

    def _context(self, path: Path) -> None:
        if path in self._seen or not os.path.exists(path):  # noqa: PTH110
            return
        self._seen.add(path)
        writer = writer_of(path)
        if writer is not None and not psutil.pid_exists(writer):
            self.abandoned.append(path)
        elif os.path.exists(path / STORE_FILE):  # noqa: PTH110
            self.remnants.append(Remnant("backup", str(path)))
        elif (holds := _held_by_judge(path)) is not None:
            if holds:
                self.remnants.append(Remnant("exported judge", f"{path}, with {joined(holds)}"))
        elif not path.is_dir() or self._is_foreign_link(path):
            self.remnants.append(Remnant(_KINDS.get(path.suffix.lower(), "file"), str(path)))
        else:
            self._visit_folder(path)

    def _is_foreign_link(self, folder: Path) -> bool:
        """It may lead to a whole disk, so it is named as one. The artifacts' own are followed."""
        return folder.is_symlink() and self._artifacts not in (folder, folder.parent)

    def _visit_folder(self, folder: Path) -> None:
        try:
            entries = [] if _is_software(folder) else sorted(folder.iterdir())
        except OSError:
            self.remnants.append(Remnant("file", str(folder)))
            return
        for entry in entries:
            self._context(entry)


def _held_by_judge(folder: Path) -> list[str] | None:
    """What an exported judge has of the traces. None for any other path, or if a file was added."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((folder / MANIFEST).read_bytes())
        own = {folder / name for name in (MANIFEST, *manifest["files"])}
        if "tracejury_judge" in manifest and own >= set(filter(Path.is_file, folder.rglob("*"))):
            return list(manifest["holds"])
    return None


def _is_software(folder: Path) -> bool:
    """A Python environment, or a model's weights."""
    if folder.name == "__pycache__" or (folder / "pyvenv.cfg").exists():
        return True
    return any(folder.glob("*.safetensors")) and any(folder.glob("*config.json"))
