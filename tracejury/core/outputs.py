"""Keeps what a command writes for its user away from the files that make up a workspace."""

import glob
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from tracejury.core.errors import InputError
from tracejury.core.locks import LOCKS
from tracejury.core.saved import FOLDERS
from tracejury.core.workspace import CONFIG_FILE, EDITOR_FILES, IGNORE_FILE, STORE_FILE

OUTPUTS = f"{STORE_FILE}.outputs"
"""Lists the outputs outside the workspace, so that `erase` can name them."""

_OWN = (
    *(CONFIG_FILE, IGNORE_FILE, *EDITOR_FILES, f"{STORE_FILE}*", LOCKS, ".argilla"),
    *("rubrics/*.toml", "rubrics/drafts/*.toml", "studies/*.toml"),
    *("artifacts/probes/*/manifest.json", "artifacts/probes/*/probe.safetensors"),
    *("artifacts/learned/*/manifest.json", "artifacts/learned/*/judge.safetensors"),
    "artifacts/learned/*/earlier",
    *(f"artifacts/{folder}/*.json" for folder in (*FOLDERS, "studies")),
    *(
        "artifacts/activations",
        "artifacts/logs",
        "artifacts/index",
        "artifacts/adapters/" + "[0-9a-f]" * 16,
    ),
)
"""A workspace's own names, whether or not a file has them yet."""


def checked_output(out: str | Path, workspace: Path | None = None) -> Path:
    """`out`, unless it is, lies in or must hold a file of this workspace, or of one around it.

    Every function that writes where its caller says begins with this.
    """
    out = Path(out)
    try:
        root = _owner(out, workspace)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
    if root:
        raise InputError(
            f"cannot write {out}: the workspace keeps its own files there ({root}); "
            "choose another place"
        )
    if workspace and not _real(out).is_relative_to(workspace):
        with suppress(OSError), (workspace / OUTPUTS).open("a") as file:  # it may be read-only
            file.write(json.dumps(str(_real(out))) + "\n")
    return out


def past_outputs(workspace: Path) -> list[Path]:
    """Where commands have written outside the workspace, or begun to."""
    lines = (workspace / OUTPUTS).read_text().splitlines() if (workspace / OUTPUTS).exists() else []
    paths = []
    for line in dict.fromkeys(lines):
        with suppress(ValueError):  # a full disk may have cut it short
            paths.append(Path(json.loads(line)))
    return paths


def _owner(out: Path, workspace: Path | None) -> Path | None:
    # Writing replaces a link, so the link's own place counts as well as where it leads.
    places = (_real(out), _real(out.parent) / out.name) if out.is_symlink() else (_real(out),)
    around = (above for place in places for above in place.parents)
    roots = [folder for folder in around if (folder / CONFIG_FILE).is_file()]
    for root in dict.fromkeys(filter(None, [workspace, *roots])):
        if any(_meets(place, *own) for own in _own(root) for place in places):
            return root
    return None


def _real(path: Path) -> Path:
    """Unlike `resolve`, it bears a link that leads to itself."""
    return Path(os.path.realpath(path))


def _own(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Real places, each with the pattern of what is ours below it. Any step may be a link."""
    store = _real(root / STORE_FILE)
    yield store.parent, [f"{glob.escape(store.name)}-*"]  # SQLite keeps its log by the real file
    for parts in (name.split("/") for name in _OWN):
        yield _real(root), parts
        for depth in range(1, len(parts) + 1):
            yield from ((_real(at), parts[depth:]) for at in root.glob("/".join(parts[:depth])))


def _meets(place: Path, base: Path, pattern: list[str]) -> bool:
    """Letter case is ignored, as some file systems do."""
    if not place.is_relative_to(base):
        return place.exists() and base.exists() and place.samefile(base)  # a hard link
    steps = zip(place.relative_to(base).parts, pattern, strict=False)
    return all(fnmatchcase(step.lower(), wanted.lower()) for step, wanted in steps)
