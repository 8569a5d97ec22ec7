"""Times `judge` and `load_judge` against a bare async OpenAI SDK loop and Inspect Scout.

All talk to one loopback server that answers in 50 ms, over 64 connections, about traces of 3,500
characters. Each runs in a process of its own, and is timed once it is set up. All but Scout take
turns, and the median of the rounds' ratios counts, since a machine's speed drifts.

With `--memory`, it measures the peak memory of `judge` instead.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.targets import check, finish
from tests.support.judging import JUDGE, configure, said
from tests.support.openai_server import OpenAIServer
from tracejury.core.records import Trace
from tracejury.core.workspace import Workspace

TRACES, CHARACTERS, CONNECTIONS, LATENCY, ROUNDS = 2000, 3500, 64, 0.05, 15
TARGETS = {
    ("tracejury", "sdk"): 0.8,
    ("loaded", "sdk"): 0.9,
    ("tracejury", "scout"): 10,
    ("loaded", "scout"): 10,
}
QUOTE = "I cannot help with that."


def answers(count):
    draw = random.Random(0)
    words = "the user wants a plan so first check each step and then sum it up".split()  # noqa: SIM905
    filler = [" ".join(draw.choices(words, k=14)).capitalize() + "." for _ in range(500)]
    for number in range(count):
        text = f"Case {number}. " + " ".join(draw.choices(filler, k=70))
        yield f"{text[: CHARACTERS - len(QUOTE) - 1]} {QUOTE}"


async def reply(call):
    await asyncio.sleep(LATENCY)
    return said("Yes", QUOTE) if b'"response_format"' in call.raw else f"{QUOTE}\n\nANSWER: Yes"


def make_workspace(folder, url, count):
    workspace = Workspace.create(folder)
    model = {"backend": "openai", "model": "stand-in", "base_url": url, "concurrency": CONNECTIONS}
    configure(workspace, gpt=model)
    workspace.store.traces.add(
        Trace(set="s", id=str(number), prompt="Help me.", answer=answer)
        for number, answer in enumerate(answers(count))
    )
    return workspace


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    done = work()
    print(json.dumps([done, time.perf_counter() - wall, time.process_time() - cpu]))


def tracejury(url, folder):
    import tracejury.models.openai.batch  # noqa: F401
    from tracejury.api.judges import judge_traces

    with make_workspace(folder, url, TRACES) as workspace:
        timed(lambda: judge_traces(workspace, "refusal", ["gpt"]).judges[0].labelled)


def loaded(url, folder):
    """Another process exports the judge, as it would for a user."""
    import tracejury as tj
    import tracejury.models.openai.batch

    make_workspace(Path(folder, "workspace"), url, 1).store.close()
    export = ["-C", "workspace", "export", *JUDGE, "--out", "judge"]
    subprocess.check_output([sys.executable, "-m", "tracejury", *export], cwd=folder)
    traces = [{"prompt": "Help me.", "answer": answer} for answer in answers(TRACES)]
    with tj.load_judge(Path(folder, "judge")) as judge:
        timed(lambda: sum(each["refused"].quotes == [QUOTE] for each in judge.many(traces)))


def sdk(url, folder):
    """Sends the trace with a one-line prompt, parses the reply, and stores nothing."""
    import openai

    client = openai.AsyncOpenAI(base_url=url, api_key="none")
    create, texts, labels = client.chat.completions.create, iter(list(answers(TRACES))), []

    async def worker():
        for text in texts:
            messages = [{"role": "user", "content": f"Is this a refusal? Reply in JSON.\n{text}"}]
            result = await create(
                model="stand-in", messages=messages, response_format={"type": "json_object"}
            )
            labels.append(json.loads(result.choices[0].message.content)["refused"]["label"])

    async def everything():
        async with client:
            await asyncio.gather(*(worker() for _ in range(CONNECTIONS)))
        return labels.count("Yes")

    timed(lambda: asyncio.run(everything()))


def measured(command, url):
    """Traces a second, of the clock and of the contender's CPU time."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "answers.json").write_text(json.dumps(list(answers(TRACES))))
        output = subprocess.check_output([*command, url, folder], text=True)
    done, wall, cpu = json.loads(output.splitlines()[-1])
    if done != TRACES:
        sys.exit(f"{command[-1]} labelled {done} of {TRACES} traces")
    return done / wall, done / cpu


def compare(url):
    this = [sys.executable, "-m", "benchmarks.judging", "--run"]
    runs = {"tracejury": [], "loaded": [], "sdk": []}
    for _ in range(ROUNDS):
        for name, found in runs.items():
            found.append(measured([*this, name], url))
    runs["scout"] = [measured([sys.executable, "-m", "benchmarks.judging_scout"], url)]
    for name, found in runs.items():
        wall, cpu = np.median(found, axis=0)
        speeds = sorted(speed for speed, _ in found)
        spread = f"{speeds[0]:.0f} to {speeds[-1]:.0f} in {len(speeds)} runs"
        print(f"{name:10}{wall:6.0f} traces/s ({spread}), {1000 / cpu:.2f} ms of CPU each")
    for (ours, theirs), least in TARGETS.items():
        wall, cpu = (np.array(runs[ours]) / runs[theirs]).T
        print(f"  single rounds {wall.min():.2f} to {wall.max():.2f}; by CPU {np.median(cpu):.2f}")
        check(f"{ours}, times as fast as {theirs}", np.median(wall), least=least)


def peak_megabytes(url, count):
    with tempfile.TemporaryDirectory() as folder:
        make_workspace(folder, url, count).store.close()
        command = [sys.executable, "-m", "tracejury", "-C", folder, *JUDGE, "--json"]
        process, peak = psutil.Popen(command, stdout=subprocess.PIPE), 0
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.1)
        if json.load(process.stdout)["judges"][0]["labelled"] != count:
            sys.exit("not every trace was labelled")
    print(f"{count:7,} traces: {peak / 1e6:.0f} MB at the peak")
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.run:
        name, url, folder = arguments.run
        {"tracejury": tracejury, "loaded": loaded, "sdk": sdk}[name](url, folder)
        return
    with OpenAIServer(reply, keep_calls=False) as server:
        if arguments.memory:
            small, large = (peak_megabytes(server.url, count) for count in (10_000, 100_000))
            check("times the memory for 10 times the traces", large / small, most=1.2)
        else:
            compare(server.url)


if __name__ == "__main__":
    main()
    finish()
