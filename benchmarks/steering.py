"""A sweep over 7 alphas against plain generation at the same batch size, on SmolLM2.

Run as `python -m benchmarks.steering`. Each side is a process of its own, and both go through the
product's generation loop, store included. Loading the weights is in neither time, which is
CPU time on one thread. The sides take turns, and the median of the rounds' ratios counts.
"""

import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import torch

from benchmarks.targets import check, finish
from tracejury.core.workspace import Workspace
from tracejury.datasets.prompts.sources import DEMO_PROMPTS, read_prompts
from tracejury.datasets.rollouts import roll_out, rollouts_of
from tracejury.models.local.language_model import LocalModel
from tracejury.probing.probe import open_checkpoint
from tracejury.steering.changes import WeightEdit
from tracejury.steering.steered_model import SteeredModel

ALPHAS = (-1.5, -1.0, -0.5, 0.25, 0.5, 1.0, 1.5)
BATCH, TOKENS, ROUNDS = 8, 32, 5


def run(steered):
    torch.set_num_threads(1)
    prompts = read_prompts(DEMO_PROMPTS).prompts[:BATCH]
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        checkpoint = open_checkpoint(workspace, "smol")
        width = checkpoint.network.config.hidden_size
        checkpoint.unload = lambda: None  # one load serves all seven runs
        direction = torch.randn(width, generator=torch.Generator().manual_seed(0)) / width**0.5
        edits = [WeightEdit(direction, alpha, 800) for alpha in ALPHAS]
        model = (
            SteeredModel("smol", checkpoint, edits) if steered else LocalModel("smol", checkpoint)
        )
        start, tokens = time.process_time(), 0
        for seed, edit in enumerate(edits):
            options = {"set_name": str(seed), "rollouts": 1, "seed": seed, "max_tokens": TOKENS}
            planned = [
                replace(
                    each, request=replace(each.request, intervention=edit.key if steered else None)
                )
                for each in rollouts_of(prompts, **options)
            ]
            tokens += roll_out(workspace, model, planned.copy).output_tokens
        seconds = time.process_time() - start
    return tokens / seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(steered):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return np.array(pool.submit(run, steered).result())


if __name__ == "__main__":
    speed, memory = np.transpose([apart(True) / apart(False) for _ in range(ROUNDS)])
    print(f"{ROUNDS} rounds, at {speed.min():.2f} to {speed.max():.2f} times the plain speed")
    check("speed against plain generation", np.median(speed), least=0.9)
    check("memory against plain generation", np.median(memory), most=1.15)
    finish()
