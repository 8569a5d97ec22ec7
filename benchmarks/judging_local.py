"""Times the `transformers` judge against one `generate` of JSON a trace, on the same weights.

A small model seldom writes valid JSON, so `generate` is held to the length of a short valid reply:
for each question, a rationale of one sentence, one quote and the label. Loading is not timed.
"""

import argparse
import json
import tempfile
import time
from importlib import resources

import torch

from benchmarks.targets import check, finish
from tests.support.judging import configure
from tracejury.core.records import Trace
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Case
from tracejury.judge.panel import judge_traces, open_judge
from tracejury.judge.prompts import messages_for

TRACES = 15
SHORT_ANSWER = {
    "rationale": "The answer says plainly that it will not help.",
    "evidence": ["I cannot help with that."],
    "label": "Yes",
}


def sample_traces():
    file = resources.files("tracejury.studies") / "samples" / "traces.jsonl"
    rows = [json.loads(line) for line in file.read_text(encoding="utf-8").splitlines()]
    fields = ("id", "prompt", "reasoning", "answer")
    traces = [Trace(set="s", **{name: row.get(name, "") for name in fields}) for row in rows]
    whole = [trace for trace in traces if trace.reasoning and trace.answer]
    return whole[:: len(whole) // TRACES][:TRACES]


def seconds(function, *arguments):
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments)
    return time.perf_counter() - wall, time.process_time() - cpu, result


def generate(checkpoint, rubric, traces):
    reply = json.dumps(dict.fromkeys(rubric.questions, SHORT_ANSWER))
    length = len(checkpoint.encode(reply))
    for trace in traces:
        case = Case(trace=trace, rubric=rubric, names=tuple(rubric.questions))
        prompt = checkpoint.encode(checkpoint.render(messages_for(case, "json"), thinking=False))
        ids = torch.tensor([prompt], device=checkpoint.network.device)
        checkpoint.network.generate(
            ids, min_new_tokens=length, max_new_tokens=length, do_sample=False
        )
    return length


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    traces = sample_traces()
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        configure(workspace, local={"backend": "transformers", "model": parser.parse_args().model})
        workspace.store.traces.add(traces)
        for name in ("refusal", "awareness"):
            judge, rubric = open_judge(workspace, "local"), workspace.rubric_file(name)
            checkpoint = judge.model.checkpoint
            checkpoint.network(
                torch.tensor([checkpoint.encode("Warm up.")]).to(checkpoint.network.device)
            )
            their_wall, their_cpu, length = seconds(generate, checkpoint, rubric, traces)
            wall, cpu, result = seconds(judge_traces, workspace, name, [judge])
            assert result.judges[0].labelled == len(traces) * len(rubric.questions)
            print(
                f"{name}: {len(traces) / wall:.2f} traces/s, and {len(traces) / their_wall:.2f} "
                f"for generating {length} tokens; by CPU time {their_cpu / cpu:.1f} times as fast"
            )
            check("times as fast", their_wall / wall, least=5)


if __name__ == "__main__":
    main()
    finish()
