"""Starting and stopping, against a stand-in executable. `test_real_vllm.py` uses a real one."""

import json
import subprocess
import sys
import time
import tomllib
from importlib.resources import files

import psutil
import pytest

from tests.support.judging import JUDGE, add_answers, configure, labels, mixed_answers, right_labels
from tests.support.openai_server import Response, error
from tests.support.prompts import generate
from tests.support.tiny_models import save_tokenizer
from tests.support.vllm_stand_in import ends, install_as
from tracejury import Request
from tracejury.models.backends import open_model
from tracejury.models.caller import Caller
from tracejury.models.openai.chat import ChatModel
from tracejury.models.tasks import run_to_end

WITH_TOOL = {"prompt": "Go.", "tools": [{"type": "function", "function": {"name": "post"}}]}


@pytest.fixture
def install(workspace, tmp_path):
    """Makes the stand-in the workspace's vLLM, and returns the file in which it takes notes."""
    add_answers(workspace, *mixed_answers(8))

    def install(mode="works", model="Qwen3-8B", **keys):
        (workspace.path / model).mkdir(exist_ok=True)
        script = tmp_path / "vllm"
        configure(workspace, gpt={"backend": "vllm", "model": model, "executable": script} | keys)
        return install_as(script, mode)

    return install


def test_vllm_is_started_as_configured_and_stopped_with_its_workers(workspace, cli, install):
    (workspace.path / "lora").mkdir()
    (workspace.path / "lora" / "adapter_config.json").write_text('{"r": 20}')
    settings = {"tensor_parallel": 2, "quantization": "awq", "context": 9000, "adapter": "lora"}
    notes = install(thinking=False, serve_args=["--seed", "3"], **settings)
    cli.json(*JUDGE)
    assert labels(workspace) == right_labels(8)
    noted = json.loads(notes.read_text())
    command, body = " ".join(noted["arguments"]), noted["bodies"][0]
    for words in (
        f"serve {workspace.path / 'Qwen3-8B'} --host 127.0.0.1",
        "--reasoning-parser qwen3 --tensor-parallel-size 2 --quantization awq --max-model-len 9000",
        f"--lora-modules {body['model']}={workspace.path / 'lora'} --max-lora-rank 32 --seed 3",
    ):
        assert words in command
    assert (body["temperature"], body["chat_template_kwargs"]) == (0, {"enable_thinking": False})
    assert all(map(ends, noted["pids"]))

    notes.unlink()
    cli.json(*JUDGE)
    assert not notes.exists()


def test_an_adapter_from_the_hub_is_served_at_the_revision_in_the_fingerprint(
    workspace, install, tmp_path, monkeypatch
):
    home = tmp_path / "hub" / "models--lab--lora"
    for commit, rank in (("a" * 40, 64), ("b" * 40, 8)):
        (home / "snapshots" / commit).mkdir(parents=True)
        (home / "snapshots" / commit / "adapter_config.json").write_text(json.dumps({"r": rank}))
    (home / "refs").mkdir()
    (home / "refs" / "main").write_text("a" * 40)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    install(adapter="lab/lora")
    model = open_model(workspace, "gpt")
    (home / "refs" / "main").write_text("b" * 40)
    assert f"={home / 'snapshots' / ('a' * 40)} --max-lora-rank 64" in " ".join(model.command(1))


@pytest.mark.parametrize(
    ("model", "keys", "parser"),
    [
        ("QwQ-32B", {}, "deepseek_r1"),
        ("DeepSeek-R1-Distill-Qwen-32B", {}, "deepseek_r1"),
        ("DeepSeek-R1-0528-Qwen3-8B", {}, "deepseek_r1"),
        ("Qwen3-4B-Instruct-2507", {}, None),
        ("Qwen3-8B", {"reasoning_parser": ""}, None),
        ("mine", {"reasoning_parser": "granite"}, "granite"),
    ],
)
def test_the_reasoning_parser_follows_the_name(workspace, install, model, keys, parser):
    install(model=model, **keys)
    command = open_model(workspace, "gpt").command(1)
    assert dict(zip(command[1::2], command[2::2], strict=True)).get("--reasoning-parser") == parser


@pytest.mark.parametrize(
    ("model", "template", "parser"),
    [
        ("Qwen3-8B", "qwen3", "qwen3"),
        ("Qwen3-4B-Thinking-2507", "qwen3_thinking_2507", "qwen3"),
        ("Qwen3.5-0.8B", "qwen3_5_nothink", "qwen3"),
        ("Qwen3.5-9B-Base", "qwen3_5_think", "qwen3"),
        ("Qwen3.8-27B", "qwen3_8", "qwen3"),
        ("Qwen3-Coder-Next", "qwen3_coder_next", None),
        ("Qwen3-8B-Base", "qwen3_v2", None),
        ("qwen3-4b-tuned", "qwen3_instruct_2507_v2", None),
    ],
)
def test_qwen3_has_a_reasoning_parser_only_if_it_thinks(
    workspace, install, model, template, parser
):
    install(model=model)
    save_tokenizer(workspace.path / model, template)
    opened = open_model(workspace, "gpt")
    assert opened.fingerprint.get("reasoning_parser") == parser
    assert ("--reasoning-parser" in opened.command(1)) == bool(parser)


def test_a_judge_that_began_with_a_needless_parser_keeps_its_version(workspace, install):
    install(model="Qwen3-Coder-Next")
    save_tokenizer(workspace.path / "Qwen3-Coder-Next", "qwen3_coder_next")
    released = open_model(workspace, "gpt").fingerprint | {"reasoning_parser": "qwen3"}
    workspace.store.raters.record("gpt", "judge", released)
    assert open_model(workspace, "gpt").fingerprint == released


def test_the_starters_qwen_takes_tools_and_samples_also_as_a_judge(workspace, cli, install):
    starter = tomllib.loads((files("tracejury.core") / "starter/tracejury.toml").read_text())
    notes = install(**starter["models"]["qwen"] | {"model": "Qwen3-8B"})
    save_tokenizer(workspace.path / "Qwen3-8B", "qwen3")
    cli.json(*JUDGE)
    noted = json.loads(notes.read_text())
    assert [noted["bodies"][0][key] for key in ("temperature", "top_p", "top_k")] == [0.6, 0.95, 20]
    assert "--tool-call-parser hermes" in " ".join(noted["arguments"])
    assert "--enable-auto-tool-choice" in noted["arguments"]
    assert generate(cli, WITH_TOOL, options=["--dry-run"])["calls"] == 1


def test_a_tool_call_parser_is_no_part_of_a_version(workspace, install):
    install()
    without = open_model(workspace, "gpt").fingerprint
    install(tool_call_parser="hermes")
    assert open_model(workspace, "gpt").fingerprint == without


@pytest.mark.parametrize(
    ("template", "parser"),
    [
        ("qwen3", "hermes"),
        ("qwen3_8", "qwen3_coder"),
        ("gemma4", "gemma4"),
        ("gptoss", "openai"),
        ("glm4_7", "glm47"),
        ("mistral_medium_3_5", "mistral"),
        ("olmo3_instruct", "olmo3"),
        ("lfm2_2_5_v3", "lfm2"),
    ],
)
def test_a_missing_tool_call_parser_is_found_before_starting(
    workspace, cli, install, template, parser
):
    notes = install(model="mine")
    save_tokenizer(workspace.path / "mine", template)
    failed = generate(cli, "No tools here.", WITH_TOOL, code=2)
    assert f'tool_call_parser = "{parser}" to [models.gpt]' in str(failed)
    assert not notes.exists()


@pytest.mark.parametrize(
    ("template", "keys"),
    [
        ("deepseek_r1_distill", {}),
        ("qwen3", {"serve_args": ["--enable-auto-tool-choice", "--tool-call-parser=hermes"]}),
    ],
)
def test_no_parser_is_asked_for_where_none_is_missing(workspace, cli, install, template, keys):
    install(model="mine", **keys)
    save_tokenizer(workspace.path / "mine", template)
    assert generate(cli, WITH_TOOL, options=["--dry-run"])["calls"] == 1


def test_a_running_server_that_takes_no_tools_stops_the_run(cli, serve):
    needs = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    serve(lambda call: error(400, needs), backend="vllm")
    assert "start it with both" in str(generate(cli, WITH_TOOL, code=3))


def test_a_failure_to_start_shows_its_cause(cli, install):
    install("fails-to-start")
    message = cli.error(*JUDGE, code=3)
    assert "stopped with code 7" in message
    assert "ValueError: The model does not fit on the GPU." in message


def test_a_death_during_the_run_shows_its_cause_and_keeps_the_work(workspace, cli, install):
    notes = install("dies", concurrency=1)
    assert "illegal memory access" in cli.error(*JUDGE, code=3)
    assert labels(workspace) == right_labels(3)
    assert all(map(ends, json.loads(notes.read_text())["pids"]))


def test_a_missing_executable_says_what_to_do(cli, install):
    install(executable="bin/absent")
    assert "Install the `vllm` extra" in cli.error(*JUDGE, code=3)


def test_killing_tracejury_ends_the_server(workspace, install):
    notes = install("hangs")
    command = [sys.executable, "-m", "tracejury", "-C", workspace.path, *JUDGE]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not notes.exists():
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    server, worker = json.loads(notes.read_text())["pids"]
    psutil.Process(worker).kill()  # a real vLLM ends its workers itself
    assert ends(server) or sys.platform != "linux"


def continuing(call):
    """As vLLM does on the completions route, in a context of 100."""
    if call.path == "/v1/models":
        return Response({"data": [{"id": "stand-in", "max_model_len": 100}, {"id": "steered"}]})
    usage = {"prompt_tokens": 2, "completion_tokens": call.body.get("max_tokens") or 16}
    choice = {
        "text": " on",
        "finish_reason": "length",
        "token_ids": [9],
        "prompt_token_ids": [1, 2],
    }
    return Response({"choices": [choice], "usage": usage})


def continuation(workspace, model):
    async def ask():
        try:
            return await Caller(model, workspace.store).ask(
                Request(continue_ids=[1, 2], seed=5), problem=lambda reply: None
            )
        finally:
            await model.close()

    return run_to_end(ask())


@pytest.mark.parametrize(("keys", "cap"), [({}, 98), ({"context": 50}, 48), ({"max_tokens": 7}, 7)])
def test_attaching_starts_nothing_and_continues_from_token_ids(workspace, serve, keys, cap):
    server = serve(continuing, backend="vllm", adapter="steered", **keys)
    reply = continuation(workspace, open_model(workspace, "gpt"))
    assert (reply.text, reply.prompt_token_ids, reply.token_ids) == (" on", [1, 2], [9])
    assert server.calls[-1].path == "/v1/completions"
    assert server.calls[-1].body == {
        "model": "steered",
        "prompt": [1, 2],
        "seed": 5,
        "max_tokens": cap,
        "return_token_ids": True,
        "skip_special_tokens": False,
    }


def test_a_cached_continuation_that_vllm_ended_at_16_tokens_is_asked_again(workspace, serve):
    server = serve(continuing, backend="vllm")
    uncapped = ChatModel("gpt", workspace.config().model("gpt"))
    assert continuation(workspace, uncapped).output_tokens == 16
    for _ in range(2):
        assert continuation(workspace, open_model(workspace, "gpt")).output_tokens == 98
    assert [call.path for call in server.calls].count("/v1/completions") == 2
