"""The files that come with the package: a config, rubrics and studies."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
STARTER = _PACKAGE / "core" / "starter"


def starter_rubrics() -> list[Path]:
    return sorted((STARTER / "rubrics").glob("*.toml"))


def starter_studies() -> list[Path]:
    # A wheel has the studies inside the package, and a clone has them beside it.
    folder = STARTER / "studies" if (STARTER / "studies").is_dir() else _PACKAGE.parent / "studies"
    return sorted(folder.glob("*.toml"))


def study_file(path: Path) -> Path:
    """The built-in study for a `studies/NAME.toml` that does not exist, and else the path."""
    if path.exists() or path.parent.name != "studies":
        return path
    return next((file for file in starter_studies() if file.name == path.name), path)
