"""A workspace: a folder with a config, rubrics, one store and artifacts."""

from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tracejury.core.errors import InputError, listing
from tracejury.core.store import Store

if TYPE_CHECKING:  # pydantic is imported on first use, so that `status` starts quickly
    from tracejury.core.config import Config
    from tracejury.core.rubric import Rubric, RubricVersion

CONFIG_FILE = "tracejury.toml"
STORE_FILE = "tracejury.db"


class Workspace:
    """Opens the workspace at or above `path`."""

    def __init__(self, path: str | Path = ".") -> None:
        start = Path(path).resolve()
        above = (start, *start.parents) if start.is_dir() else ()
        root = next((folder for folder in above if (folder / CONFIG_FILE).is_file()), None)
        if root is None:
            raise InputError(f"{start} is not in a workspace; make one with `tracejury init`")
        self.path = root
        self.artifacts = root / "artifacts"
        self.store = Store(root / STORE_FILE)

    @classmethod
    def create(cls, path: str | Path = ".") -> Self:
        """Writes the starter config and the built-in rubrics, keeping any file that exists."""
        root, starter = Path(path), resources.files("tracejury.core") / "starter"
        rubrics = [f"rubrics/{file.name}" for file in (starter / "rubrics").iterdir()]
        try:
            for folder in ("rubrics", "artifacts"):
                (root / folder).mkdir(parents=True, exist_ok=True)
            for name in (*rubrics, CONFIG_FILE):
                if not (root / name).exists():
                    (root / name).write_bytes(starter.joinpath(name).read_bytes())
        except OSError as error:
            raise InputError(f"cannot make a workspace in {root}: {error.strerror}") from None
        return cls(root)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def config(self) -> "Config":
        from tracejury.core.config import Config
        from tracejury.core.toml import read_toml

        return read_toml(self.path / CONFIG_FILE, Config)

    def rubric_names(self) -> list[str]:
        return sorted(file.stem for file in (self.path / "rubrics").glob("*.toml"))

    def rubric_file(self, name: str) -> "Rubric":
        """The rubric as its file is now. Nothing is recorded."""
        from tracejury.core.rubric import Rubric
        from tracejury.core.toml import read_toml

        if name not in self.rubric_names():
            raise InputError(f"there is no rubrics/{name}.toml ({listing(self.rubric_names())})")
        path = self.path / "rubrics" / f"{name}.toml"
        rubric = read_toml(path, Rubric)
        if rubric.name != name:
            raise InputError(f'{path}: name is "{rubric.name}"; make it "{name}", like the file')
        return rubric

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
