"""Says which optional extra is missing, before an import fails."""

from importlib.util import find_spec
from typing import Literal

from tracejury.core.errors import MachineryError

Extra = Literal["inspect", "local", "ray"]

_MODULES = {
    "inspect": ("inspect_ai",),
    "local": ("accelerate", "torch", "transformers"),
    "ray": ("ray",),
}


def is_installed(extra: Extra) -> bool:
    return all(find_spec(name) for name in _MODULES[extra])


def require(extra: Extra, what: str) -> None:
    if not is_installed(extra):
        wanted = " ".join(f'"{each}"' for each in _requirements(extra))
        raise MachineryError(f"{what} needs the `{extra}` extra; add it with: pip install {wanted}")


def _requirements(extra: Extra) -> list[str]:
    """The extra's own packages: that is right whether we came from a clone, a wheel or a URL."""
    from importlib import metadata

    try:
        declared = metadata.requires("tracejury") or []
    except metadata.PackageNotFoundError:  # a clone that is only on the path
        declared = []
    parts = (line.replace('"', "'").partition(";") for line in declared)
    found = [package.strip() for package, _, marker in parts if f"extra == '{extra}'" in marker]
    return found or list(_MODULES[extra])
