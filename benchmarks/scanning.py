"""`steer scan` against the sweep that it replaces, by CPU time, on SmolLM2-135M.

Both try four alphas, each with three random directions, which is 17 conditions with the baseline.
The sweep writes a reply to every dev prompt of `triggers` in each. One full batch of one condition
is timed, and scaled up; its judging is left out. The scan is timed whole, on sentences from the
middle of those replies. Loading the weights counts only against the scan.
Run as `python -m benchmarks.scanning`.
"""

import time
from dataclasses import replace
from tempfile import TemporaryDirectory

from benchmarks.pretrained import probed
from benchmarks.targets import check, finish
from tracejury.core.records import Selection, Span
from tracejury.core.store.traces import group_of, split_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.datasets.exports.spans import Dataset
from tracejury.datasets.prompts.sources import read_prompts
from tracejury.datasets.rollouts import roll_out, rollouts_of
from tracejury.probing.probe import load_probe
from tracejury.steering.scan import scan_steering
from tracejury.steering.settings import Steering
from tracejury.steering.steered_model import SteeredModel

BATCH, TOKENS = 64, 256


def sweep_seconds(workspace, probe, steering):
    """For one condition. Its replies go in the set `swept`."""
    prompts = read_prompts("triggers").prompts
    dev = [each for each in prompts if split_of(group_of(each.as_trace())) == "dev"]
    edit = steering.change(steering.candidates(probe)[1], probe)
    options = {"set_name": "swept", "rollouts": 1, "seed": 0, "max_tokens": TOKENS}
    planned = [
        replace(each, request=replace(each.request, intervention=edit.key))
        for each in rollouts_of(dev[::2][:BATCH], **options)
    ]
    checkpoint = probe.checkpoint(workspace)
    checkpoint.network.eval()
    start = time.process_time()
    done = roll_out(workspace, SteeredModel("plain", checkpoint, [edit]), planned.copy)
    print(f"{len(dev)} dev prompts; a reply has {done.output_tokens / BATCH:.0f} tokens")
    return (time.process_time() - start) * len(dev) / BATCH


def middles(workspace):
    """Which class a span is given makes no difference to the time."""
    traces = workspace.store.traces
    for n, trace in enumerate(traces.read(row.key for row in traces.rows(Selection(("swept",))))):
        start = len(trace.answer) // 2
        span = Span("answer", start, min(start + 100, len(trace.answer)))
        facts = {"split": "dev", "gold": "", "quality": "", "by_people": False}
        yield LabelledSpan(trace=trace, span=span, positive=bool(n % 2), **facts)


def compare(workspace):
    probe = load_probe(workspace, None)
    steering = Steering(alphas=[-1, -0.5, 0.5, 1], layers=[probe.manifest.layer])
    each = sweep_seconds(workspace, probe, steering)
    dataset = Dataset(probe.manifest.rubric, probe.manifest.question, list(middles(workspace)))
    start = time.process_time()
    scan = scan_steering(workspace, probe, dataset, steering, name="timed")
    seconds, conditions = time.process_time() - start, 1 + len(scan.doses)
    print(f"{conditions} conditions: the sweep {each * conditions:.0f} s, the scan {seconds:.0f} s")
    print(f"spans read: {scan.spans}")
    check("the scan's speed against the sweep's", each * conditions / seconds, least=20)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        probed(workspace)
        compare(workspace)
    finish()
