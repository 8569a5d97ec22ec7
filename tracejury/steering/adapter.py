"""The weight edit as a PEFT adapter.

In each layer the edit adds (an indicator of the chosen rows) times (alpha * direction)', which is
exactly a LoRA update B A of rank 1. So one vLLM server can hold the base model and every alpha.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from tracejury.core.checksums import MANIFEST, sealed
from tracejury.core.errors import InputError
from tracejury.core.files import check_free, json_bytes, new_folder
from tracejury.core.outputs import checked_output
from tracejury.core.workspace import Workspace
from tracejury.models.configs import VllmConfig
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.probing.probe import load_probe
from tracejury.steering.changes import WeightEdit, gates_of, top_rows
from tracejury.steering.defaults import ROWS
from tracejury.steering.settings import Steering

FORMAT = 1


def weights_on_cpu(checkpoint: Checkpoint, workspace: Path) -> Any:
    """The network, for choosing rows while the GPU is kept free for a server."""
    quantised = isinstance(checkpoint.config, VllmConfig) and checkpoint.config.quantization
    if quantised or checkpoint.config.adapter:
        raise InputError("the edit cannot be served on a quantised model, or on top of an adapter")
    stored = str(getattr(checkpoint.layout, "dtype", "")).removeprefix("torch.")
    dtype = stored if stored in ("bfloat16", "float16") else "float32"
    update = {"device": "cpu", "dtype": dtype, "revision": checkpoint.revision}
    return Checkpoint(checkpoint.config.model_copy(update=update), workspace).network


def write_adapter(edit: WeightEdit, network: Any, checkpoint: Checkpoint, folder: Path) -> int:
    """Makes the folder, and returns the number of layers that the edit touches."""
    tensors = {}
    chosen = top_rows(gates_of(network), edit.direction, edit.rows)
    for name, rows in chosen.items():
        indicator = torch.zeros(network.get_submodule(name).out_features, 1)
        indicator[rows] = 1
        tensors[f"base_model.model.{name}.lora_A.weight"] = (edit.alpha * edit.direction)[None]
        tensors[f"base_model.model.{name}.lora_B.weight"] = indicator
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": checkpoint.config.model,
        "r": 1,
        "lora_alpha": 1,
        "bias": "none",
        "inference_mode": True,
        "target_modules": list(chosen),
    }
    files = {
        "adapter_model.safetensors": save(tensors, metadata={"format": "pt"}),
        "adapter_config.json": json_bytes(config),
    }
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    files[MANIFEST] = sealed(json_bytes({"tracejury_adapter": FORMAT, "files": hashes}))
    with new_folder(folder) as partial:
        for name, content in files.items():
            (partial / name).write_bytes(content)
    return len(chosen)


@dataclass(frozen=True)
class AdapterExport:
    path: Path
    model: str
    revision: str
    condition: str
    layers_edited: int


def export_adapter(
    workspace: Workspace,
    out: str | Path,
    *,
    alpha: float,
    probe: str | None = None,
    model: str | None = None,
    layer: int | None = None,
    rows: int = ROWS,
    raw: bool = False,
) -> AdapterExport:
    out, loaded = checked_output(out, workspace.path), load_probe(workspace, probe)
    check_free(out)
    layers = () if layer is None else (layer,)
    steering = Steering(alphas=(alpha,), layers=layers, rows=(rows,), raw=raw)
    (condition,) = steering.candidates(loaded)
    edit, checkpoint = steering.change(condition, loaded), loaded.checkpoint(workspace, model)
    assert isinstance(edit, WeightEdit)
    edited = write_adapter(edit, weights_on_cpu(checkpoint, workspace.path), checkpoint, out)
    return AdapterExport(out, checkpoint.config.model, checkpoint.revision, condition.name, edited)
