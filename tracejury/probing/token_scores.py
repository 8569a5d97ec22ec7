"""A probe's view of a trace: token by token."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import torch
from scipy.special import expit

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import flag
from tracejury.core.reading import Piece, pieces_of
from tracejury.core.steps import Part
from tracejury.core.workspace import Workspace
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.turns import TokenSequence, turns_of
from tracejury.probing.linear import LinearProbe
from tracejury.probing.pooling import decoder_of, visiting
from tracejury.probing.probe import load_probe
from tracejury.stats.estimate import Floats


@torch.inference_mode()
def margins_of(checkpoint: Checkpoint, ids: list[int], linear: LinearProbe, layer: int) -> Floats:
    """The probe's logit at each token. It is linear, so a span's is the mean of its tokens'."""
    network, found = checkpoint.network, []

    def read(number: int, states: torch.Tensor) -> None:
        if number == layer:
            found.append(linear.scores(states[0].float().cpu().numpy()))

    with visiting(network, read):
        decoder_of(network)(input_ids=torch.tensor([ids], device=network.device), use_cache=False)
    return found[0]


def margins_of_each(
    checkpoint: Checkpoint, sequences: Sequence[list[int]], linear: LinearProbe, layer: int
) -> list[Floats]:
    """For an episode's turns. One that begins a later one needs no pass of its own."""
    found: list[Floats] = []
    longer: list[int] = []
    for ids in reversed(sequences):
        if longer[: len(ids)] == ids:
            found.append(found[-1])
        else:
            found.append(margins_of(checkpoint, longer := ids, linear, layer))
    return found[::-1]


@dataclass(frozen=True)
class Token:
    field: Part
    start: int
    end: int
    text: str
    probability: float


@dataclass(frozen=True)
class StepToken(Token):
    """A token outside a single turn's reasoning and answer."""

    step: int


@dataclass(frozen=True)
class TokenScores:
    probe: str
    layer: int
    set: str
    trace: str
    tokens: list[Token]

    @property
    def passages(self) -> list[tuple[str, list[Token]]]:
        """The tokens of each step, under a title."""

        def title(token: Token) -> str:
            return (
                f"step {token.step}: {token.field}" if isinstance(token, StepToken) else token.field
            )

        return [(name, list(tokens)) for name, tokens in groupby(self.tokens, title)]


def colour_trace(
    workspace: Workspace,
    trace_id: str,
    *,
    probe: str | None = None,
    set_name: str | None = None,
    model: str | None = None,
    layer: int | None = None,
) -> TokenScores:
    loaded, homes = load_probe(workspace, probe), workspace.store.traces.with_id(trace_id)
    keys = [key for home, key in homes.items() if set_name in (None, home)]
    if len(keys) != 1:
        sets = (
            f"; it is in the sets {listing(list(homes))}, so name one with {flag('--set')}"
            if homes
            else ""
        )
        raise InputError(f'there is no single trace "{trace_id}"{sets}')
    trace, linear = workspace.store.traces.get(keys[0]), loaded.at(layer)
    checkpoint, layer = (
        loaded.checkpoint(workspace, model),
        loaded.manifest.layer if layer is None else layer,
    )
    pieces = {piece.number: piece for piece in pieces_of(trace) if piece.text}
    if trace.is_single_turn:
        pieces = {n: piece for n, piece in pieces.items() if piece.part not in ("system", "user")}
    turns = list(turns_of(checkpoint, trace, pieces))
    if any(len(turn.ids) > checkpoint.context for turn in turns):
        raise InputError(f"{trace_id} is longer than the model's {checkpoint.context} tokens")
    each = margins_of_each(checkpoint, [turn.ids for turn in turns], linear, layer)
    read = {n: pair for pair in zip(turns, each, strict=True) for n in pair[0].places}
    tokens = [token for number, piece in pieces.items() for token in _tokens(piece, *read[number])]
    return TokenScores(loaded.manifest.name, layer, trace.set, trace.id, tokens)


def _tokens(piece: Piece, turn: TokenSequence, margins: Floats) -> Iterator[Token]:
    """Pieces that tile the step. Tokens that share a character are one piece.

    A character that the template does not write goes with the one before it.
    """
    places = turn.places[piece.number]
    there = np.flatnonzero(places[:, 0] >= 0)
    firsts = np.searchsorted(turn.ends, places[there, 0], "right").tolist()
    lasts = np.searchsorted(turn.starts, places[there, 1], "left").tolist()
    runs: list[list[int]] = []  # the first character, the first token, and the end of the tokens
    for character, first, last in zip(there.tolist(), firsts, lasts, strict=True):
        first = min(first, last - 1)  # some tokenizers give a space no token
        if runs and runs[-1][1] <= first < runs[-1][2]:
            runs[-1][2] = max(last, runs[-1][2])
        else:
            runs.append([character if runs else 0, first, last])
    ends = [*(run[0] for run in runs[1:]), len(piece.text)]
    for (start, first, last), end in zip(runs, ends, strict=False):
        values = (
            piece.part,
            start,
            end,
            piece.text[start:end],
            float(expit(margins[first:last].mean())),
        )
        yield Token(*values) if piece.step is None else StepToken(*values, piece.step)
