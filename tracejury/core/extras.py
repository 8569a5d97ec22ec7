"""Says which optional extra is missing, before an import fails."""

from importlib.util import find_spec
from typing import Literal

from tracejury.core.errors import MachineryError

_MODULES = {"local": ("torch", "transformers"), "ray": ("ray",)}


def require(extra: Literal["local", "ray"], what: str) -> None:
    if not all(find_spec(name) for name in _MODULES[extra]):
        raise MachineryError(f'{what} needs the `{extra}` extra: pip install ".[{extra}]"')
