"""Opt-in: `TRACEJURY_TEST_VLLM=/path/to/vllm pytest -m vllm`. One real server runs a sweep."""

import json

import pytest

from tests.models.test_real_vllm import executable  # noqa: F401
from tests.steering.test_evaluation import judge
from tests.support.judging import served
from tests.support.openai_server import OpenAIServer
from tests.support.spans import SPANS, suspicious_set, tiny
from tracejury import Selection

pytestmark = pytest.mark.vllm


def test_adapters_on_vllm_write_what_the_edited_weights_write(cli, workspace, tmp_path, executable):  # noqa: F811
    prompts = tmp_path / "asks.jsonl"
    prompts.write_text("\n".join(json.dumps({"prompt": f"Task {n * 37}."}) for n in range(12)))
    on_vllm = {"backend": "vllm", "model": "tiny-qwen3", "executable": executable, "context": 256}
    with OpenAIServer(judge) as server:
        more = {"judge": served(server), "served": on_vllm | {"temperature": 0}}
        layout = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 64}
        tiny(workspace, template="always-thinks", config={"temperature": 0}, more=more, **layout)
        suspicious_set(workspace, 90)
        cli.json("probe", "train", "--model", "tiny", *SPANS)
        options = ("--judge", "judge", "--prompts", prompts, "--rows", 100, "--max-tokens", 2)
        for model in ("tiny", "served"):
            sweep = (
                "--alpha",
                -4,
                "--alpha",
                4,
                "--controls",
                1,
                "--model",
                model,
                "--name",
                model,
            )
            cli.json("steer", "eval", *options, *sweep)

    def written(name):
        keys = [row.key for row in workspace.store.traces.rows(Selection((name,)))]
        return {trace.id: trace.token_ids for trace in workspace.store.traces.read(keys)}

    local, remote = written("tiny"), written("served")
    steered = [name for name in local if not name.startswith("none/")]
    equal = sum(remote[name] == local[name] for name in steered)
    unmoved = sum(remote[name] == local[f"none/{name.split('/', 1)[1]}"] for name in steered)
    print(f"of {len(steered)} steered replies, {equal} equal the edit's and {unmoved} the base's")
    # vLLM computes adapters in half precision, which can tip a near tie between tokens.
    assert equal >= 0.8 * len(steered) > 2 * unmoved
