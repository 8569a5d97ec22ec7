"""`artifacts/index`, where all that is derived from the traces' text is kept, and its locks."""

import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from tracejury.core.locks import turn
from tracejury.core.workspace import Workspace


def index_folder(workspace: Workspace) -> Path:
    return workspace.artifacts / "index"


def writing_segments(workspace: Workspace) -> AbstractContextManager[None]:
    return turn(workspace.path, "writing the search index")


def writing_words(workspace: Workspace) -> AbstractContextManager[None]:
    return turn(workspace.path, "keeping the traces' hashed words")


def clear_index(workspace: Workspace) -> None:
    with writing_segments(workspace), writing_words(workspace):
        if (folder := index_folder(workspace)).exists():
            shutil.rmtree(folder)
