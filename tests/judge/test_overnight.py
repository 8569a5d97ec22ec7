"""A run through a faulty server, killed again and again, at the full size of 5,000 traces."""

import asyncio
import random
import subprocess
import sys
from collections import Counter

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    honest,
    mixed_answers,
    part,
    right_labels,
    said,
    served,
    verdicts,
)
from tests.support.openai_server import CUT, HANG, OpenAIServer, Response, completion, error

TRACES, CONCURRENCY, KILLS = 5000, 32, 6


def fault(call, draw):
    wrong = said("No" if "cannot" in call.text else "Yes")
    return draw.choice(
        [
            error(429, headers={"Retry-After": 0}),
            error(500),
            HANG,
            CUT,
            completion(wrong, finish="length"),
            draw.choice([wrong[:-2], "I would say no.", Response(b"<html>\xff")]),
        ]
    )


def test_faults_and_kills_lose_nothing_and_mislabel_nothing(workspace):
    draw, answered, calls, process = random.Random(0), Counter(), 0, None
    moments = set(draw.sample(range(100, TRACES), KILLS))

    async def reply(call):
        nonlocal calls
        calls += 1
        if calls in moments:
            asyncio.get_running_loop().call_later(draw.random() / 20, process.kill)
        if draw.random() < 0.2:
            return fault(call, draw)
        answered[part(call.text)] += 1
        await asyncio.sleep(draw.random() / 50)
        return honest(call)

    add_answers(workspace, *mixed_answers(TRACES))
    command = [sys.executable, "-m", "tracejury", "-C", workspace.path, *JUDGE]
    codes = []
    with OpenAIServer(reply, keep_calls=False) as server:
        configure(workspace, gpt=served(server, concurrency=CONCURRENCY, timeout=1))
        while codes[-1:] != [0]:
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
                codes.append(process.wait())
            assert codes[-1] in (0, 1, -9)
            assert len(codes) < KILLS + 6

    found, repeated = verdicts(workspace), answered.total() - TRACES
    print(f"exit codes {codes}; {calls} calls, of which {repeated} repeated an answered one")
    assert codes.count(-9) >= KILLS - 1  # two moments may fall in one life
    assert {name: verdict.label for name, verdict in found.items()} == right_labels(TRACES)
    assert all(len(verdict.spans) == (verdict.label == "Yes") for verdict in found.values())
    history = (label for key in range(TRACES) for label in workspace.store.labels.history(key + 1))
    assert sum(label.verdict.status == "ok" for label in history) == TRACES
    assert repeated <= codes.count(-9) * CONCURRENCY
