"""A model that replies under whichever change a request names, here or on a vLLM server.

A change that does not would be reported as having no effect.
"""

import asyncio
import shutil
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import httpx2
import numpy as np
import torch

from tracejury.core.checksums import damage_to_folder
from tracejury.core.errors import InputError, MachineryError
from tracejury.core.workspace import Workspace
from tracejury.models.configs import VllmConfig
from tracejury.models.interface import Model
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.language_model import LocalModel
from tracejury.models.openai.endpoint import Endpoint
from tracejury.models.vllm import VllmModel
from tracejury.probing.pooling import decoder_of, visiting
from tracejury.stats.estimate import Floats
from tracejury.steering.adapter import weights_on_cpu, write_adapter
from tracejury.steering.changes import Addition, AtLayers, Change, Projection, WeightEdit
from tracejury.steering.scan import log_probabilities

LEAST_KEPT = 0.5
"""Of a step, after rounding. What is left of a step can move log-probabilities, as noise does."""
TEXT = "They want a note about the plan. Let me think about what to write, and then answer."


def prove(checkpoint: Checkpoint, changes: Sequence[Change]) -> None:
    """For a model in this process. It also refuses an edit that the model's layout rules out."""
    network, ids = checkpoint.network, checkpoint.tokenizer(TEXT)["input_ids"]
    states = _states(network, ids)
    plain, *changed = log_probabilities(checkpoint, [ids], [None, *changes])
    for change, found in zip(changes, changed, strict=True):
        if not change.alpha:
            continue
        name = checkpoint.config.model
        for part in change.parts if isinstance(change, AtLayers) else [change]:
            if isinstance(part, WeightEdit):
                rows = torch.cat([gate[rows].cpu() for gate, rows in part.targets(network)])
                _check_rounding(rows, part, name)
            elif not isinstance(part, Projection):
                _check_rounding(states[part.layer], part, name)
        if np.array_equal(found, plain, equal_nan=True):
            raise InputError(
                f"at alpha {change.alpha:+g}, the change leaves the log-probabilities of {name} "
                "exactly as they were, so it could not steer; use a larger alpha"
            )


def _check_rounding(values: torch.Tensor, change: WeightEdit | Addition, model: str) -> None:
    if (kept := share_kept(values, change)) < LEAST_KEPT:
        precision = str(values.dtype).removeprefix("torch.")
        finer = ', or set dtype = "float32"' if values.dtype != torch.float32 else ""
        raise InputError(
            f"at alpha {change.alpha:+g}, {model} loses {1 - kept:.0%} of the step to rounding "
            f"in {precision}; use a larger alpha{finer}"
        )


def share_kept(values: torch.Tensor, change: WeightEdit | Addition) -> float:
    """How much of the step survives when it is added to these rows in their own precision."""
    step = change.alpha * change.direction.double()
    made = (values.double() + step).to(values.dtype).double() - values.double()
    return float((made @ step).mean() / (step @ step))


@torch.inference_mode()
def _states(network: Any, ids: list[int]) -> dict[int, torch.Tensor]:
    found: dict[int, torch.Tensor] = {}
    with visiting(network, lambda layer, states: found.update({layer: states[0].cpu()})):
        decoder_of(network)(input_ids=torch.tensor([ids], device=network.device), use_cache=False)
    return found


class ServedEdits(VllmModel):
    """vLLM serves an adapter whose module names it does not know as if it were the base model."""

    def __init__(
        self, name: str, config: VllmConfig, workspace: Workspace, changes: Sequence[Change]
    ) -> None:
        super().__init__(name, config, workspace)
        self._alphas = {change.key: change.alpha for change in changes if change.alpha}

    async def _start(self) -> list[Endpoint]:
        (endpoint,) = await super()._start()
        # One at a time, since a server's results vary a little with what else is in the batch.
        plain, again = [await self._read(endpoint, self.served_as) for _ in range(2)]
        for key, alpha in self._alphas.items():
            moved = np.abs(await self._read(endpoint, key) - plain).max()
            if moved <= 2 * np.abs(again - plain).max():
                raise MachineryError(
                    f"{self.name}: the adapter for alpha {alpha:+g} does not change the "
                    "log-probabilities that vLLM gives. Either vLLM ignores it, or rounds it away; "
                    "try a larger alpha, another version of vLLM, or the transformers backend"
                )
        return [endpoint]

    async def _read(self, endpoint: Endpoint, served_as: str) -> Floats:
        body = {"model": served_as, "prompt": TEXT, "echo": True, "logprobs": 1, "max_tokens": 1}
        said = "no reply"
        try:
            async with asyncio.timeout(self.config.timeout):
                response = await endpoint.post("/completions", body | {"temperature": 0})
            said = f"HTTP {response.status_code}: {response.text:.300}"
            # The first token has none, and the last was generated.
            scores = response.json()["choices"][0]["logprobs"]["token_logprobs"][1:-1]
            return np.array([float(each) for each in scores])
        except (httpx2.HTTPError, OSError, ValueError, LookupError, TypeError):
            self.check_alive()
            raise MachineryError(
                f"{self.name}: vLLM gave no log-probabilities, so its adapters cannot be checked "
                f"({said})"
            ) from None


class SteeredModel(LocalModel):
    """A change is in place only while the replies that name it are written."""

    def __init__(self, name: str, checkpoint: Checkpoint, changes: Sequence[Change]) -> None:
        super().__init__(name, checkpoint)
        self._changes = {change.key: change for change in changes}
        self._checked = False

    def _changed(self, intervention: str | None) -> AbstractContextManager[None]:
        self._check()
        if not intervention:
            return nullcontext()
        return self._changes[intervention].applied(self.checkpoint.network)

    def _check(self) -> None:
        """Refuses a change that cannot act before the baseline is generated, not after."""
        if self._changes and not self._checked:
            prove(self.checkpoint, list(self._changes.values()))
        self._checked = True


def open_steered(
    workspace: Workspace, name: str, checkpoint: Checkpoint, changes: Sequence[Change]
) -> Model:
    config = checkpoint.config
    if not isinstance(config, VllmConfig):
        return SteeredModel(name, checkpoint, changes)

    if config.base_url:
        raise InputError(
            f"steering has to start vLLM itself, with its adapters; remove base_url from {name}"
        )
    adapters, network = [], None
    for change in changes:
        if not isinstance(change, WeightEdit):
            raise InputError(
                "vLLM can only edit weights; add and project need the transformers backend"
            )
        folder = workspace.artifacts / "adapters" / checkpoint.revision[:16] / change.key
        if damage_to_folder(folder):  # or it was never made
            shutil.rmtree(folder, ignore_errors=True)
            network = weights_on_cpu(checkpoint, workspace.path) if network is None else network
            write_adapter(change, network, checkpoint, folder)
        adapters.append(f"{change.key}={folder}")
    serving = ["--enable-lora", "--max-lora-rank", "8", "--max-loras", "4", "--lora-modules"]
    arguments = [*(serving if adapters else ()), *dict.fromkeys(adapters), *config.serve_args]
    served = config.model_copy(update={"serve_args": arguments})
    return ServedEdits(name, served, workspace, changes)
