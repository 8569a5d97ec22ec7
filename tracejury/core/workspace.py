"""A workspace: a folder with a config, rubrics, one store and artifacts."""

from pathlib import Path
from typing import TYPE_CHECKING, Self

from tracejury.core.errors import InputError, listing
from tracejury.core.files import make_folder, write_bytes
from tracejury.core.hints import command
from tracejury.core.progress import log
from tracejury.core.starter_files import STARTER, starter_rubrics, starter_studies
from tracejury.core.store import Store
from tracejury.core.store.database import refuse_newer

if TYPE_CHECKING:  # pydantic is imported on first use, so that `status` starts quickly
    from tracejury.core.config import Config, ConfigOutline
    from tracejury.core.rubric import Rubric, RubricVersion

CONFIG_FILE = "tracejury.toml"
STORE_FILE = "tracejury.db"
IGNORE_FILE = ".gitignore"
TAPLO_FILE = ".taplo.toml"
SCHEMAS = ".schemas"
EDITOR_FILES = (TAPLO_FILE, SCHEMAS)
"""With these, an editor checks the config and the rubrics."""


def root_above(path: str | Path) -> Path | None:
    """The folder of the workspace at or above `path`."""
    start = Path(path).resolve()
    above = (start, *start.parents) if start.is_dir() else ()
    return next((folder for folder in above if (folder / CONFIG_FILE).is_file()), None)


def root_of(path: str | Path) -> Path:
    if root := root_above(path):
        return root
    start = Path(path).resolve()
    raise InputError(f"{start} is not in a workspace; make one with {command('init')}")


def _starter_files(studies: bool) -> dict[str, Path]:
    """By their names in a workspace. The config is last, since it makes the folder a workspace."""
    files = starter_rubrics() + starter_studies() if studies else starter_rubrics()
    named = {f"{file.parent.name}/{file.name}": file for file in files}
    named[TAPLO_FILE] = STARTER / "taplo.toml"
    return named | {IGNORE_FILE: STARTER / "gitignore", CONFIG_FILE: STARTER / CONFIG_FILE}


def _refresh_schemas(root: Path) -> None:
    """They belong to the release, so an earlier one's are replaced."""
    for source in (STARTER / "schemas").glob("*.json"):
        target, current = root / SCHEMAS / source.name, source.read_bytes()
        if not target.is_file() or target.read_bytes() != current:
            write_bytes(target, current)


class Workspace:
    """Opens the workspace at or above `path`."""

    def __init__(self, path: str | Path = ".") -> None:
        self.path = root_of(path)
        self.artifacts = self.path / "artifacts"
        self.store = Store(self.path / STORE_FILE)

    @classmethod
    def create(cls, path: str | Path = ".", *, studies: bool = False) -> Self:
        """Writes a config, rubrics and a `.gitignore`, keeping any file that exists.

        With `studies`, it also writes the built-in study files, to be edited. The schemas for
        editors are always brought up to date.
        """
        root = Path(path)
        refuse_newer(root / STORE_FILE)
        make_folder(root / "artifacts")
        Store(root / STORE_FILE).close()
        _refresh_schemas(root)
        for name, source in _starter_files(studies).items():
            if not (root / name).exists():
                write_bytes(root / name, source.read_bytes())
        if STORE_FILE.encode() not in (root / IGNORE_FILE).read_bytes():
            log.warning(
                "%s is yours, and was kept. Add /%s* and /artifacts/ to it, or git will take every "
                "trace",
                root / IGNORE_FILE,
                STORE_FILE,
            )
        return cls(root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def config(self) -> "Config":
        from tracejury.core.config import Config
        from tracejury.core.toml import read_toml

        return read_toml(self.path / CONFIG_FILE, Config)

    def config_outline(self) -> "ConfigOutline":
        """The default reference and the models' names, without loading any backend."""
        from tracejury.core.config import ConfigOutline
        from tracejury.core.toml import read_toml

        return read_toml(self.path / CONFIG_FILE, ConfigOutline)

    def rubric_names(self) -> list[str]:
        return sorted(file.stem for file in (self.path / "rubrics").glob("*.toml"))

    def rubric_file(self, name: str) -> "Rubric":
        """The rubric as its file is now. Nothing is recorded."""
        from tracejury.core.rubric import parse_rubric
        from tracejury.core.toml import read_text

        if name not in self.rubric_names():
            raise InputError(f"there is no rubrics/{name}.toml ({listing(self.rubric_names())})")
        path = self.path / "rubrics" / f"{name}.toml"
        return parse_rubric(read_text(path), name, source=str(path))

    def rubric(self, reference: str, *, record: bool = True) -> "RubricVersion":
        """`refusal` is the file as it is now, recorded on first use; `refusal@2` is a version."""
        name, at, number = reference.partition("@")
        if not at:
            rubric, rubrics = self.rubric_file(name), self.store.rubrics
            return rubrics.record(rubric) if record else rubrics.preview(rubric)
        versions = self.store.rubrics.versions(name)
        for version in versions:
            if str(version.number) == number:
                return version
        known = listing([str(version) for version in versions])
        raise InputError(f"there is no rubric {reference}; its recorded versions are: {known}")
