"""Layer numbers, defined once, as in `hidden_states` of transformers.

Layer 0 is the input of the first block: the embeddings. Layer n is the output of block n, counted
from 1. The last layer is read after the final norm.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tracejury.core.errors import InputError

Visit = Callable[[int, torch.Tensor], torch.Tensor | None]
"""Gets a layer's number and its (batch, token, width) states. It may return their replacement."""


def decoder_of(network: Any) -> Any:
    """The stack of blocks, without the output head or any vision tower."""
    decoder = network.get_decoder()
    if network.config.is_encoder_decoder or not all(
        hasattr(decoder, n) for n in ("layers", "norm")
    ):
        raise InputError(
            f"{type(network).__name__} cannot be probed or steered: that takes a decoder laid out "
            "like Llama, Qwen or Gemma"
        )
    return decoder


@contextmanager
def visiting(network: Any, visit: Visit) -> Iterator[None]:
    """Calls `visit` at every layer of every forward pass inside the block."""
    decoder = decoder_of(network)

    def before(_: object, given: tuple[Any, ...]) -> tuple[Any, ...] | None:
        states = visit(0, given[0])
        return None if states is None else (states, *given[1:])

    def after(layer: int) -> Callable[[object, object, Any], Any]:
        def hook(_: object, __: object, output: Any) -> Any:
            # Some blocks return the states, and others a tuple that begins with them.
            packed = isinstance(output, tuple)
            states = visit(layer, output[0] if packed else output)
            return (states, *output[1:]) if packed and states is not None else states

        return hook

    with ExitStack() as hooks:
        hooks.enter_context(decoder.layers[0].register_forward_pre_hook(before))
        for layer, module in enumerate([*decoder.layers[:-1], decoder.norm], 1):
            hooks.enter_context(module.register_forward_hook(after(layer)))
        yield
