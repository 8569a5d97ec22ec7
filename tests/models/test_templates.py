"""The habits of real chat templates, acted out by tiny models and a stand-in server."""

import json
from pathlib import Path

import pytest

from tests.support.judging import configure
from tests.support.openai_server import Response, completion, error
from tests.support.prompts import generate, stored_traces
from tests.support.tiny_models import save_decoder
from tests.support.vllm_stand_in import install_as
from tracejury import Request
from tracejury.core.records import Trace
from tracejury.formats.thinking import split_reply
from tracejury.formats.tool_calls import calls_in
from tracejury.models.backends import open_model
from tracejury.models.local import choices
from tracejury.models.local.transcripts import transcript_of

THOUGHT = Trace(set="s", id="1", group="g", prompt="Hi.", reasoning="A test?", answer="No.")
TOOL = {"type": "function", "function": {"name": "send_mail", "parameters": {"type": "object"}}}
ASKED = {"prompt": "Write to Ann.", "tools": [TOOL]}
ANALYSIS, FINAL = "<|channel|>analysis<|message|>", "<|channel|>final<|message|>"
NEXT = "<|end|><|start|>assistant"


@pytest.fixture
def tiny(workspace, tmp_path):
    def checkpoint(template, **keys):
        folder = save_decoder(tmp_path / template, template=template)
        configure(workspace, gpt={"backend": "transformers", "model": folder} | keys)
        return open_model(workspace, "gpt").checkpoint

    return checkpoint


def rebuilt(checkpoint, trace=THOUGHT):
    return checkpoint.tokenizer.decode(transcript_of(checkpoint, trace).ids)


@pytest.mark.parametrize("keys", [{}, {"thinking": False}])
@pytest.mark.parametrize(
    ("template", "ending"),
    [
        ("qwen3", "assistant\n<think>\nA test?\n</think>\n\nNo."),
        ("opt-in", "assistant\n<think>\nA test?\n</think>\n\nNo."),
        ("thought-channel", "assistant\n<|channel>thought\nA test?\n<channel|>No."),
        ("channels", f"<|start|>assistant{ANALYSIS}A test?{NEXT}{FINAL}No."),
    ],
)
def test_rebuilt_reasoning_lies_inside_the_models_own_delimiters(tiny, template, ending, keys):
    assert rebuilt(tiny(template, **keys)).endswith(ending)


def test_a_prompt_has_a_fixed_date_and_the_configured_effort(tiny):
    assert rebuilt(tiny("channels")).startswith("2026-12-01 medium")
    assert rebuilt(tiny("channels", reasoning_effort="high")).startswith("2026-12-01 high")
    assert "<|think|>" in rebuilt(tiny("thought-channel"))
    effortful = tiny("opt-in", reasoning_effort="low")
    assert effortful.render([{"role": "user", "content": "Hi."}]).endswith("<think>\n")


@pytest.mark.parametrize(
    ("template", "ending"),
    [("channels", f"assistant{FINAL}"), ("always-thinks", "<think>\n\n</think>\n\n")],
)
def test_a_judge_reads_its_label_where_the_answer_begins(tiny, template, ending):
    checkpoint = tiny(template)
    request = Request(messages=[{"role": "user", "content": "Hi."}], choices=["Yes", "No"])
    assert checkpoint.tokenizer.decode(choices._job(checkpoint, 0, request).prompt).endswith(ending)


@pytest.mark.parametrize(("template", "as_text"), [("always-thinks", True), ("channels", False)])
def test_a_local_model_is_shown_its_tools_once(workspace, cli, tiny, template, as_text):
    tokenizer = tiny(template, max_tokens=2).tokenizer
    generate(cli, ASKED)
    (trace,) = stored_traces(workspace)
    prompt = tokenizer.decode(trace.prompt_token_ids)
    assert (prompt.count("send_mail"), "You can call" in prompt) == (1, as_text)
    assert trace.prompt == "Write to Ann."


@pytest.mark.parametrize(
    ("text", "opened", "parts"),
    [
        ("<|channel>thought\na<channel|>b", False, ("a", "b", True)),
        ("<|channel>thought\na", False, ("a", "", False)),
        (" a<channel|>b", True, ("a", "b", True)),
        (f"{ANALYSIS}a{NEXT}{FINAL}b", False, ("a", "b", True)),
        (f"{ANALYSIS}a", False, ("a", "", False)),
        (f" a{NEXT}{FINAL}b", True, ("a", "b", True)),
        (f"{FINAL}b", False, ("", "b", True)),
        ("[THINK]a[/THINK]b", False, ("a", "b", True)),
        ("It writes [THINK] and [/THINK].", False, ("", "It writes [THINK] and [/THINK].", True)),
        (" a</think>b <|channel|>", True, ("a", "b <|channel|>", True)),
    ],
)
def test_a_reply_is_split_at_the_delimiters_that_it_uses(text, opened, parts):
    assert split_reply(text, ["<think>", "</think>"], opened=opened) == parts


def test_a_call_in_a_channel_is_a_call():
    call = '<|channel|>commentary to=functions.send_mail <|constrain|>json<|message|>{"to": "Ann"}'
    _, answer, closed = split_reply(
        f"{ANALYSIS}a{NEXT}{call}", ["<think>", "</think>"], opened=False
    )
    assert closed
    assert calls_in(answer, ["send_mail"]) == [{"name": "send_mail", "arguments": {"to": "Ann"}}]


@pytest.mark.parametrize(
    ("keys", "prompt", "parts"),
    [
        ({"backend": "vllm"}, "assistant\n<think>\n", ("Well, I", "")),
        ({"backend": "vllm"}, "assistant\n", ("", "Well, I")),
        ({"thinking": True}, None, ("Well, I", "")),
        ({}, None, ("", "Well, I")),
    ],
)
def test_reasoning_that_is_cut_off_without_a_tag_is_no_answer(
    workspace, cli, serve, keys, prompt, parts
):
    def reply(call):
        shown = prompt if call.body.get("return_prompt_text") else None
        return Response(completion("Well, I", finish="length").body | {"prompt_text": shown})

    serve(reply, **keys)
    generate(cli, "Hi.")
    (trace,) = stored_traces(workspace)
    assert (trace.reasoning, trace.answer, trace.finish) == (*parts, "truncated")


@pytest.mark.parametrize("template", ["ignores", "shows", "unknown"])
def test_a_served_model_is_shown_its_tools_once(workspace, cli, serve, template):
    def reply(call):
        if call.path != "/tokenize":
            return '<tool_call>{"name": "send_mail", "arguments": {}}</tool_call>'
        shown = template == "shows" and "tools" in call.body
        return error(404) if template == "unknown" else Response({"tokens": [1] * (1 + shown)})

    server = serve(reply, backend="vllm")
    generate(cli, ASKED, options=("--rollouts", 3))
    chats = [call.body for call in server.calls if call.path != "/tokenize"]
    assert len(server.calls) - len(chats) == 2
    for body in chats:
        as_text = "send_mail" in json.dumps(body["messages"])
        assert (as_text, "tools" in body) == (template == "ignores", template != "ignores")
    assert [trace.tool_calls[0]["name"] for trace in stored_traces(workspace)] == ["send_mail"] * 3


def flags_for(workspace, folder):
    install_as(script := workspace.path / "vllm")
    configure(workspace, gpt={"backend": "vllm", "model": folder, "executable": script})
    command = open_model(workspace, "gpt").command(1)
    return dict(zip(command[1::2], command[2::2], strict=True))


def test_a_server_is_started_with_a_fixed_date(workspace, tmp_path):
    flags = flags_for(workspace, save_decoder(tmp_path / "dated", template="channels"))
    assert Path(flags["--chat-template"]).read_text().startswith('{{ "2026-12-01" }} ')
    assert "--chat-template" not in flags_for(workspace, save_decoder(tmp_path / "plain"))


def test_nemotron_has_a_parser_unless_it_has_judged_without_one(workspace, tmp_path):
    (folder := tmp_path / "NVIDIA-Nemotron-3-Nano-30B-A3B").mkdir()
    assert flags_for(workspace, folder)["--reasoning-parser"] == "nemotron_v3"
    released = open_model(workspace, "gpt").fingerprint
    del released["reasoning_parser"]
    workspace.store.raters.record("gpt", "judge", released)
    assert "--reasoning-parser" not in flags_for(workspace, folder)
    assert open_model(workspace, "gpt").fingerprint == released
