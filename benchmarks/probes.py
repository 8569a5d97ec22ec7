"""Times activation extraction and the probe trainer against their plain versions.

python -m benchmarks.probes extraction [TRACES]   on ../shared/data/reasoning-spans, SmolLM2
python -m benchmarks.probes memory                peak memory at 2,000 and 8,000 sequences
python -m benchmarks.probes trainer [LAYERS]      65 layers of 990 x 5,120
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

from benchmarks.reasoning_spans import tagged_traces
from benchmarks.targets import check, finish
from tests.support.paper_probe import plain_sgd
from tests.support.spans import tiny
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.models.local.transcripts import transcript_of
from tracejury.probing.activations import ActivationCache
from tracejury.probing.linear import BATCH, EPOCHS, fit
from tracejury.probing.pooling import TokenRanges
from tracejury.probing.positions import extract
from tracejury.probing.probe import open_checkpoint


def timed(work, clock=time.perf_counter):
    start = clock()
    work()
    return clock() - start


def cpu_timed(work):
    return timed(work, time.process_time)


@torch.inference_mode()
def extraction(count=8):
    traces = tagged_traces()
    traces = traces[:: len(traces) // count][:count]
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        checkpoint = open_checkpoint(workspace, "smol")
        decoder = checkpoint.network.get_decoder()

        def forward(ids):
            decoder(input_ids=torch.tensor([ids]), use_cache=False)

        forward([1] * 64)
        ours = bare = per_span = spans = 0
        for trace, tagged in traces:  # in turns, so that a busy spell slows all three alike
            gold = {"split": "train", "gold": "", "quality": "", "by_people": False}
            examples = [LabelledSpan(trace=trace, span=s, positive=p, **gold) for s, p in tagged]
            transcript = transcript_of(checkpoint, trace)
            ends = [transcript.tokens_of("reasoning", s.start, s.end)[1] for s, _ in tagged]
            cache = ActivationCache(workspace.artifacts, checkpoint)
            ours += cpu_timed(lambda: extract(cache, checkpoint, examples, ["span_mean"]))  # noqa: B023
            bare += cpu_timed(lambda: forward(transcript.ids[: max(ends)]))  # noqa: B023
            per_span += cpu_timed(lambda: [forward(transcript.ids[:end]) for end in ends])  # noqa: B023
            spans += len(ends)
    print(f"{count} traces, {spans} spans: {ours:.1f} s of CPU")
    check(f"speed against a bare forward pass ({bare:.1f} s)", bare / ours, least=0.9)
    check(f"speed against a prefix pass a span ({per_span:.1f} s)", per_span / ours, least=8)


def _peak_megabytes(count):
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        tiny(workspace, hidden_size=256, num_hidden_layers=3)
        cache = ActivationCache(Path(folder), open_checkpoint(workspace, "tiny"))
        rng, ranges = np.random.default_rng(0), [(n, n + 4) for n in range(20)]
        cache.fill(
            (TokenRanges(rng.integers(400, size=24).tolist(), ranges) for _ in range(count)), count
        )
        written = sum(file.stat().st_size for file in Path(folder).glob("activations/*/*"))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, written / 2**20


def memory():
    peaks = []
    for count in (2000, 8000):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            peak, written = pool.submit(_peak_megabytes, count).result()
        peaks.append(peak)
        print(f"{count:,} sequences: {written:,.0f} MB of activations, peak memory {peak:,.0f} MB")
    check("times the memory for 4 times the data", peaks[1] / peaks[0], most=1.2)


def trainer(layers=65):
    rng, ours, plain = np.random.default_rng(0), 0, 0
    positive = np.arange(990) % 2 == 0
    for _ in range(layers):
        states = rng.standard_normal((990, 5120), dtype=np.float32)
        start = rng.uniform(-0.014, 0.014, (2, 5121)).astype(np.float32)
        # The paper's loader shuffles the rows in every epoch.
        batches = (batch for _ in range(EPOCHS) for batch in torch.randperm(990).split(BATCH))
        ours += timed(lambda: fit("paper", states, positive))  # noqa: B023
        plain += timed(lambda: plain_sgd(states, positive, start, batches))  # noqa: B023
    print(f"{layers} layers: {ours:.1f} s, and the paper's loop {plain:.1f} s")
    check("times as fast", plain / ours, least=6)


if __name__ == "__main__":
    named = {"extraction": extraction, "memory": memory, "trainer": trainer}
    for name in sys.argv[1:2] or named:
        named[name](*map(int, sys.argv[2:]))
    finish()
