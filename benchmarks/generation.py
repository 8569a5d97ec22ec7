"""Rollouts against one batched `generate` of the same tokens, on SmolLM2, by CPU time.

Run as `python -m benchmarks.generation uneven|natural|base`. The product's side includes the store.
The baseline draws with the same seeds, and pads each row that has ended until the last has.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import torch

from benchmarks.targets import check, finish
from tracejury.core.records import Trace
from tracejury.core.workspace import Workspace
from tracejury.datasets.prompts.sources import DEMO_PROMPTS, read_prompts
from tracejury.datasets.rollouts import Rollout, roll_out
from tracejury.models.configs import CheckpointConfig
from tracejury.models.interface import Request, conversation
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.language_model import LocalModel
from tracejury.models.request_batches import padded

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPERATURE = 0.7
DATA = Path(__file__).resolve().parents[2] / "shared/data/reasoning-spans"


def real_lengths(count, longest):
    """Quantiles of the lengths of R1's reasoning, scaled down."""
    rows = [row for file in DATA.glob("*.json") for row in json.loads(file.read_bytes())]
    lengths = sorted(len(row["thinking_process"]) for row in rows)
    picked = [lengths[int((n + 0.5) / count * len(lengths))] for n in range(count)]
    return [round(longest * length / picked[-1]) for length in picked]


@torch.inference_mode()
def batched(checkpoint, prompts, caps):
    network, end = checkpoint.network, checkpoint.tokenizer.eos_token_id
    generators = [torch.Generator().manual_seed(seed) for seed in range(len(prompts))]
    ids, mask = padded(prompts, network.device, fill=end, left=True)

    def draw(so_far, scores):
        cumulative = (scores / TEMPERATURE).softmax(-1).cumsum(-1)
        draws = torch.stack([torch.rand(1, generator=each) for each in generators])
        tokens = torch.searchsorted(cumulative, (1 - draws) * cumulative[:, -1:])
        tokens[torch.tensor(caps) <= so_far.shape[1] - ids.shape[1]] = end
        return torch.full_like(scores, -torch.inf).scatter(1, tokens, 0.0)

    output = network.generate(
        ids, attention_mask=mask, max_new_tokens=max(caps), do_sample=False, logits_processor=[draw]
    )
    return [[token for token in row if token != end] for row in output[:, ids.shape[1] :].tolist()]


@torch.inference_mode()
def rounding(network, prompt, written, seed):
    """How far any draw is from its token's share of the probability, by one plain forward pass."""
    logits = network(torch.tensor([prompt + written])).logits[0, len(prompt) - 1 : -1]
    chances = (logits.double() / TEMPERATURE).softmax(-1)
    generator = torch.Generator().manual_seed(seed)
    targets = 1 - torch.cat([torch.rand(1, generator=generator) for _ in written])
    above = targets - chances.cumsum(-1)[range(len(written)), written]
    below = -above - chances[range(len(written)), written]
    return max(0.0, float(above.max()), float(below.max()))


def compare(workspace, checkpoint, prompts, caps):
    """Returns how many times as fast the product is."""
    planned = [
        Rollout(
            Trace(set="rollouts", id=str(seed), prompt=""),
            Request(continue_ids=prompt, max_tokens=cap, seed=seed),
        )
        for seed, (prompt, cap) in enumerate(zip(prompts, caps, strict=True))
    ]
    start = time.process_time()
    roll_out(workspace, LocalModel("smol", checkpoint), planned.copy)
    middle = time.process_time()
    expected = batched(checkpoint, prompts, caps)
    ours, theirs = middle - start, time.process_time() - middle
    traces = workspace.store.traces
    written = [traces.get(traces.find("rollouts", each.trace.id)).token_ids for each in planned]
    lengths = [len(tokens) for tokens in written]
    print(f"{len(lengths)} of {min(lengths)} to {max(lengths)} tokens, {sum(lengths):,} in all")
    print(f"{ours:.1f} s against {theirs:.1f} s: {theirs / ours:.2f} times as fast")
    differing = [n for n, tokens in enumerate(written) if tokens != expected[n]]
    print(f"{len(differing)} differ from the baseline's, which only rounding may cause")
    errors = [rounding(checkpoint.network, prompts[n], written[n], n) for n in differing]
    check("largest error of their draws", max(errors, default=0), most=1e-4, form=".0e")
    return theirs / ours


def main(case):
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        keys = {"model": MODEL, "temperature": TEMPERATURE, "device": "cpu"}
        checkpoint = Checkpoint(CheckpointConfig(backend="transformers", **keys), workspace.path)
        checkpoint.unload = lambda: None  # loading is in neither time
        asked = [each.as_trace() for each in read_prompts(DEMO_PROMPTS).prompts]
        prompts = [checkpoint.encode(checkpoint.render(conversation(each))) for each in asked]
        base = [token for prompt in prompts for token in prompt][:768]
        batched(checkpoint, prompts[:2], [2, 2])
        rows, caps, least = {
            "uneven": ((3 * prompts)[:64], real_lengths(64, longest=100), 1.5),
            "natural": (prompts, [256] * len(prompts), None),
            "base": ([base] * 8, [24] * 8, 3),
        }[case]
        speed = compare(workspace, checkpoint, rows, caps)
        if least:
            check("times as fast", speed, least=least)


if __name__ == "__main__":
    main(sys.argv[1])
    finish()
