"""Finds what packages register under an entry-point group. tracejury's own parts are among them."""

from functools import cache
from typing import TYPE_CHECKING, Any

from tracejury.core.errors import MachineryError, first_line

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

BACKENDS = "tracejury.backends"
LOG_FORMATS = "tracejury.log_formats"


def plugin_names(group: str) -> list[str]:
    return sorted(_entry_points(group).names)


@cache
def load_plugin(group: str, name: str) -> Any:
    """Imports only this plugin's module. Raises a LookupError if none has the name."""
    targets = {each.value: each for each in _entry_points(group).select(name=name)}
    if not targets:
        raise LookupError(name)
    if len(targets) > 1:
        rivals = " and ".join(sorted(targets))
        raise MachineryError(f"{rivals} are both registered as {name} in {group}; uninstall one")
    (entry_point,) = targets.values()
    try:
        return entry_point.load()
    except Exception as error:  # importing a plugin can raise anything
        raise MachineryError(
            f"the plugin {name} ({entry_point.value}) cannot be loaded: "
            f"{type(error).__name__}: {first_line(error)}. Mend it, or uninstall it"
        ) from error


@cache
def _entry_points(group: str) -> "EntryPoints":
    from importlib.metadata import entry_points  # slow to import

    installed = entry_points(group=group)
    if not installed:
        raise MachineryError("tracejury's own plugins are not registered; `pip install` it again")
    return installed
