"""Opt-in: `TRACEJURY_TEST_VLLM=/path/to/vllm pytest -m vllm`. Each test starts a real server."""

import json
import os
import socket
import subprocess
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.support.judging import JUDGE, add_answers, configure, labels, mixed_answers, verdicts
from tests.support.tiny_models import save_decoder
from tracejury import Request
from tracejury.models.backends import open_model
from tracejury.models.tasks import run_to_end

pytestmark = pytest.mark.vllm

SMOL = {"backend": "vllm", "model": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_tokens": 200}
# So small a model rambles until it is cut off, unless it is kept from repeating itself.
SMOL["extra_body"] = {"repetition_penalty": 1.3}
HELLO = [{"role": "user", "content": "Name three rivers."}]


@pytest.fixture
def executable():
    return os.environ.get("TRACEJURY_TEST_VLLM") or pytest.skip("needs TRACEJURY_TEST_VLLM")


def replies(workspace, name, *makers):
    """Each maker gets the replies so far, and returns the next request."""
    model, found = open_model(workspace, name), []

    async def ask():
        try:
            for make in makers:
                found.append(await model.ask(make(found)))
        finally:
            await model.close()

    run_to_end(ask())
    return found


def check_judged(workspace, result, count):
    """The schema is enforced, so a reply is valid unless it is cut off."""
    print(json.dumps(result))
    found = list(labels(workspace).values())
    assert len(found) == count
    assert set(found) <= {"Yes", "No", "truncated"}
    assert found.count("truncated") <= count / 2
    assert result["judges"][0]["input_tokens"] > 200 * count


def test_judging_through_a_server_that_tracejury_starts(workspace, cli, executable):
    configure(workspace, gpt=SMOL | {"executable": executable, "context": 1024})
    long = " ".join(f"Step {n} is to stir the pot." for n in range(80))
    add_answers(workspace, *mixed_answers(8), long)
    result = json.loads(cli(*JUDGE, "--json").out)
    check_judged(workspace, result, 9)
    log = (workspace.artifacts / "logs" / "vllm-gpt.log").read_text()
    assert "400 Bad Request" in log  # the long trace, which was then judged in windows
    assert not [p for p in psutil.Process().children(recursive=True) if "vllm" in p.name().lower()]


def test_judging_through_a_server_that_is_running(workspace, cli, executable, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    configure(workspace, gpt=SMOL | {"executable": executable, "context": 1024})
    command = open_model(workspace, "gpt").command(port)
    attached = SMOL | {"base_url": f"http://127.0.0.1:{port}/v1", "api_key_env": "VLLM_API_KEY"}
    configure(workspace, gpt=attached, other=attached | {"model": "absent"})
    add_answers(workspace, *mixed_answers(8))
    monkeypatch.setenv("VLLM_API_KEY", "a-key-for-this-test")
    monkeypatch.setenv("VLLM_NO_USAGE_STATS", "1")
    with (workspace.path / "log").open("wb") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        while not is_up(port):
            assert server.poll() is None, (workspace.path / "log").read_text()
            time.sleep(1)
        check_judged(workspace, json.loads(cli(*JUDGE, "--json").out), 8)
        assert any(verdict.rationale for verdict in verdicts(workspace).values())

        first, rest = replies(
            workspace,
            "gpt",
            lambda _: Request(messages=HELLO, greedy=True, max_tokens=4),
            lambda found: Request(
                continue_ids=found[0].prompt_token_ids, greedy=True, max_tokens=4
            ),
        )
        assert (first.failure, len(first.token_ids)) == ("truncated", 4)
        assert (rest.text, rest.token_ids) == (first.text, first.token_ids)

        assert 'the model name "absent"' in cli.error(*JUDGE[:-1], "other", code=3)
        monkeypatch.setenv("VLLM_API_KEY", "the-wrong-key")
        assert "check VLLM_API_KEY" in cli("doctor", "gpt").out
    finally:
        server.terminate()
        server.wait()


def is_up(port):
    with suppress(httpx.HTTPError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    return False


def test_a_reasoning_parser_and_an_adapter_take_effect(workspace, executable):
    import torch
    from safetensors.torch import save_file

    layout = {"hidden_size": 128, "intermediate_size": 128, "head_dim": 64}
    save_decoder(workspace.path / "qwen3", template="always-thinks", **layout)
    (adapter := workspace.path / "adapter").mkdir()
    settings = {"peft_type": "LORA", "r": 1, "lora_alpha": 1, "target_modules": ["down_proj"]}
    (adapter / "adapter_config.json").write_text(json.dumps(settings))
    torch.manual_seed(0)
    name = "base_model.model.model.layers.1.mlp.down_proj.lora_{}.weight"
    weights = {name.format("A"): torch.randn(1, 128), name.format("B"): torch.randn(128, 1)}
    save_file(weights, adapter / "adapter_model.safetensors")
    plain = {"backend": "transformers", "model": "qwen3", "max_tokens": 2}
    served = {"backend": "vllm", "executable": executable, "context": 256, "adapter": "adapter"}
    configure(workspace, plain=plain, local=plain | {"adapter": "adapter"}, served=plain | served)

    plain, local, served = (
        replies(workspace, name, lambda _: Request(messages=HELLO, greedy=True))[0]
        for name in ("plain", "local", "served")
    )
    assert served.prompt_token_ids == local.prompt_token_ids
    assert served.token_ids[0] == local.token_ids[0] != plain.token_ids[0]
    assert (served.text, bool(served.reasoning)) == ("", True)
