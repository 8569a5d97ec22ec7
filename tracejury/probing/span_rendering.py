"""Exported spans as a model reads them: the very tokens and means that `probe train` uses."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.numpy import save_file

from tracejury.core.reading import step_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.rendering import LAYER_CONVENTION, RenderedBy, Tokens
from tracejury.datasets.exports.span_classes import TraceSpan
from tracejury.models.local.turns import turns_of
from tracejury.probing.activations import ActivationCache
from tracejury.probing.layers import Layers, layers_in
from tracejury.probing.positions import extract, ranges_of
from tracejury.probing.probe import open_checkpoint


class SpanRendering:
    def __init__(self, workspace: Workspace, model: str, activations: Sequence[Layers]) -> None:
        self._artifacts = workspace.artifacts
        self.checkpoint = checkpoint = open_checkpoint(workspace, model)
        depth = checkpoint.layout.get_text_config().num_hidden_layers
        name, adapter = checkpoint.config.model, checkpoint.config.adapter
        is_folder = (workspace.path / Path(name).expanduser()).is_dir()
        self.by = RenderedBy(
            model=Path(name).name if is_folder else name,
            revision=None if is_folder else checkpoint.revision,
            adapter=adapter and Path(adapter).name,
            depth=depth,
            activations=sorted({n for each in activations for n in layers_in(each, depth)}),
        )

    def tokens_of(self, span: TraceSpan) -> Tokens | str:
        step = step_of(span.trace, span.span)
        (turn,) = turns_of(self.checkpoint, span.trace, [step])
        ranges = ranges_of(self.checkpoint, turn, step, span, ["span_mean"])
        if isinstance(ranges, str):
            return ranges
        start, end = ranges["span_mean"]
        return Tokens(turn.ids[:end], start, end)

    def write_activations(self, spans: Sequence[TraceSpan], path: Path) -> None:
        cache = ActivationCache(self._artifacts, self.checkpoint)
        found = extract(cache, self.checkpoint, spans, ["span_mean"])
        keys = [each["span_mean"] for each in found.keys if each]
        assert len(keys) == len(spans), "spans without tokens were left out"
        tensors = {f"layer_{layer}": cache.layer(keys, layer) for layer in self.by.activations}
        save_file(tensors, path, metadata={"layers": LAYER_CONVENTION})
