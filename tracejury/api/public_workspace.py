"""`tj.Workspace`: a workspace whose errors, on making or opening it, are in Python's terms."""

from pathlib import Path
from typing import Self

from tracejury.api.python_hints import python_hints
from tracejury.core import workspace


class Workspace(workspace.Workspace):
    """Opens the workspace at or above `path`."""

    def __init__(self, path: str | Path = ".") -> None:
        with python_hints(Workspace):
            super().__init__(path)

    @classmethod
    def create(cls, path: str | Path = ".", *, studies: bool = False) -> Self:
        """Writes the starter config and rubrics, and with `studies` the built-in study files.

        Any file that exists is kept.
        """
        with python_hints(Workspace):
            return super().create(path, studies=studies)
