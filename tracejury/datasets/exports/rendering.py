"""What a span export needs of a model: the tokens of its rows, and their activations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from tracejury.datasets.exports.span_classes import TraceSpan

LAYER_CONVENTION = (
    "layer_N is the mean of hidden_states[N] over the row's tokens: 0 is the embeddings, N the "
    "output of block N, and the last is after the final norm"
)


class Tokens(NamedTuple):
    """The span is `input_ids[token_start:token_end]`, and nothing follows it."""

    input_ids: list[int]
    token_start: int
    token_end: int


@dataclass(frozen=True)
class RenderedBy:
    model: str
    revision: str | None
    """None for a folder."""
    adapter: str | None
    depth: int
    activations: list[int]
    """The layers that are exported."""


class Rendering(Protocol):
    @property
    def by(self) -> RenderedBy: ...

    def tokens_of(self, span: TraceSpan) -> Tokens | str:
        """Or why the model cannot read it."""

    def write_activations(self, spans: Sequence[TraceSpan], path: Path) -> None: ...
