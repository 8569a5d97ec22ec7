"""A trained probe on disk: one safetensors file for all layers, and a manifest beside it."""

import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import load, save

from tracejury.core.checksums import MANIFEST, read_sealed, sealed
from tracejury.core.errors import InputError, listing
from tracejury.core.extras import require
from tracejury.core.files import replacing
from tracejury.core.hints import command
from tracejury.core.locks import SAVING_PROBES, turn
from tracejury.core.workspace import Workspace
from tracejury.models.interface import backend_of
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.linear import LinearProbe, Method
from tracejury.stats.estimate import Estimate

FORMAT = 2
"""Format 2 has a threshold, without which a probe would give other labels."""
WEIGHTS = "probe.safetensors"


@dataclass(frozen=True)
class LayerScore:
    """On the dev split, which chooses the layer."""

    layer: int
    auroc: float
    accuracy: float
    length: float | None = None
    """The median length of the train spans' states, of which a relative alpha is a share."""


@dataclass(frozen=True, kw_only=True)
class Control:
    """Another way to score `n` test spans. `lead` is the probe's AUROC less this one's."""

    name: str
    n: int
    auroc: Estimate
    accuracy: Estimate | None = None
    lead: Estimate | None = None


@dataclass(frozen=True, kw_only=True)
class MonitorScore:
    """A way to label `n` whole test traces, at a threshold that was fitted on dev traces."""

    name: str
    n: int
    auroc: Estimate
    kappa: Estimate
    recall: Estimate
    """At the cut that flags 1% of these negatives, which need not be the threshold."""


@dataclass(frozen=True, kw_only=True)
class Unvoiced:
    """The probe's AUROC on test text that does not voice what it looks for, beside the words'."""

    name: str
    n: int
    auroc: Estimate
    words: Estimate
    lead: Estimate
    sees_more: bool
    verdict: str


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """Accuracies are balanced: the mean of the two classes' recalls."""

    format: int = FORMAT
    name: str
    model: str
    """Its name in `tracejury.toml`."""
    checkpoint: str
    revision: str
    adapter: str | None
    layer: int
    position: str
    method: Method
    rubric: str
    """Empty for a probe of a contrast, whose `question` is that contrast."""
    question: str
    dataset_hash: str
    weights_hash: str = ""
    spans: dict[str, dict[str, int]]
    from_people: int
    left_out: dict[str, int]
    auroc: Estimate
    accuracy: Estimate
    layers: list[LayerScore]
    controls: list[Control]
    positions: list[Control]
    judges_only: Control | None
    conclusive: bool
    verdict: str
    notes: list[str]
    train_groups: list[str]
    selection: str | None = None
    """Of the spans' traces. Empty for all, and None where it is not on record."""
    reviewed_spans: int = 0
    """The reviewed test spans that `auroc` and `accuracy` are of. If 0, they are of all."""
    all_test: Control | None = None
    """Beside a score on reviewed spans: that on all test spans, as the controls have it."""
    threshold: float = 0.5
    """As a judge, it flags a trace that has a sentence of this probability or more."""
    traces: list[MonitorScore] = field(default_factory=list)
    unvoiced: list[Unvoiced] = field(default_factory=list)

    @property
    def scored_spans(self) -> int:
        return self.reviewed_spans or sum(self.spans["test"].values())

    @property
    def findings(self) -> list[str]:
        """What it does on whole traces, and where nothing is voiced."""
        said = [each.verdict for each in self.unvoiced]
        if not self.traces:
            return said
        own, *words = self.traces
        beside = "".join(f" A judge of words gets {each.kappa.text()}." for each in words)
        monitor = (
            f"On {own.n} whole test traces its kappa is {own.kappa.text()}, and its recall at 1% "
            f"false alarms {own.recall.text(percent=True)}.{beside}"
        )
        return [monitor, *said]

    @property
    def others(self) -> list[Control]:
        """The rows below the probe's own."""
        rows = [self.all_test, *self.controls, *self.positions, self.judges_only]
        return list(filter(None, rows))


@dataclass(frozen=True)
class Probe:
    manifest: Manifest
    layers: list[LinearProbe]

    def at(self, layer: int | None = None) -> LinearProbe:
        """By default, the layer that the dev split chose."""
        if layer is not None and not 0 <= layer < len(self.layers):
            raise InputError(f"{self.manifest.name} has layers 0 to {len(self.layers) - 1}")
        return self.layers[self.manifest.layer if layer is None else layer]

    def checkpoint(self, workspace: Workspace, model: str | None = None) -> Checkpoint:
        """The model that the probe was trained on, under this or its original name."""
        return self.checked(open_checkpoint(workspace, model or self.manifest.model))

    def checked(self, checkpoint: Checkpoint) -> Checkpoint:
        """Refuses other weights than those that it was trained on."""
        manifest = self.manifest
        theirs = (checkpoint.revision, checkpoint.weights.get("adapter"))
        if theirs != (manifest.revision, manifest.adapter):
            adapter = " with its adapter" if theirs[1] else ""
            raise InputError(
                f"the probe {manifest.name} was trained on {manifest.checkpoint} at "
                f"{manifest.revision:.12}, and means nothing to {checkpoint.config.model} at "
                f"{checkpoint.revision:.12}{adapter}; "
                "train one on that model"
            )
        return checkpoint


def open_checkpoint(workspace: Workspace, model: str) -> Checkpoint:
    config = workspace.config().model(model)
    if not backend_of(config).has_weights:
        raise InputError(
            f"{model} has the {config.backend} backend; probing and steering need a language "
            "model's weights, so use one with the transformers or vllm backend"
        )
    require("local", "probing and steering")
    return Checkpoint(config, workspace.path)


def folder_of(workspace: Workspace, name: str) -> Path:
    if not re.fullmatch(r"\w[\w.-]{0,99}", name):
        raise InputError(f'"{name}" cannot name a probe: use letters, digits, ".", "_" and "-"')
    return workspace.artifacts / "probes" / name


def probe_names(workspace: Workspace) -> list[str]:
    return sorted(file.parent.name for file in workspace.artifacts.glob("probes/*/manifest.json"))


def save_probe(workspace: Workspace, probe: Probe) -> Manifest:
    folder = folder_of(workspace, probe.manifest.name)
    tensors = {
        part: np.array([getattr(layer, part) for layer in probe.layers], dtype=np.float32)
        for part in LinearProbe._fields
    }
    packed = save(tensors)
    manifest = replace(probe.manifest, weights_hash=hashlib.sha256(packed).hexdigest())
    # Both files are on the disk before either takes an earlier probe's place.
    with (
        turn(workspace.path, SAVING_PROBES),
        replacing(folder / MANIFEST) as text,
        replacing(folder / WEIGHTS) as file,
    ):
        file.write_bytes(packed)
        text.write_bytes(sealed(TypeAdapter(Manifest).dump_json(manifest, indent=2)))
    return manifest


def load_probe(workspace: Workspace, name: str | None) -> Probe:
    """Without a name, the workspace's only probe."""
    names = probe_names(workspace)
    if not names:
        raise InputError(f"there is no probe yet; make one with {command('probe train')}")
    if name not in names and (name or len(names) > 1):
        raise InputError(f"name one of the probes: {listing(names)}")
    return probe_in(folder_of(workspace, name or names[0]))


def probe_in(folder: Path) -> Probe:
    if not (folder / WEIGHTS).is_file():
        raise InputError(f"the probe in {folder} is damaged; train it again")
    content, packed = (
        read_sealed(folder / MANIFEST, "train it again"),
        (folder / WEIGHTS).read_bytes(),
    )
    if json.loads(content)["format"] > FORMAT:
        raise InputError(f"the probe in {folder} was made by a newer tracejury; upgrade to use it")
    manifest = TypeAdapter(Manifest).validate_json(content)
    if hashlib.sha256(packed).hexdigest() != manifest.weights_hash:
        raise InputError(f"the weights in {folder} do not match their manifest; train it again")
    tensors = load(packed)
    parts = zip(tensors["weight"], tensors["bias"].tolist(), tensors["direction"], strict=True)
    return Probe(manifest, [LinearProbe(*part) for part in parts])
