"""A layer as users name it: a number, or several at once as `10-20`. It imports no torch."""

import re

from tracejury.core.errors import InputError

Layers = int | str


def layers_in(given: Layers, depth: int) -> range:
    """Both ends count. A model of `depth` blocks has the layers 0 to `depth`."""
    found = re.fullmatch(r"([0-9]{1,4})(?:-([0-9]{1,4}))?", str(given).strip())
    if not found or int(found[2] or found[1]) < int(found[1]):
        raise InputError(f'"{given}" is no layer; give a number, or several as in 10-20')
    layers = range(int(found[1]), int(found[2] or found[1]) + 1)
    if layers[-1] > depth:
        raise InputError(f"the model has layers 0 to {depth}, and not {layers[-1]}")
    return layers
