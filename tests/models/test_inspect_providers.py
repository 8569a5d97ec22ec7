"""The `inspect` backend, through Inspect's real client for Anthropic, against a stand-in."""

import json

import pytest

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    labels,
    mixed_answers,
    right_labels,
    said,
    verdicts,
)
from tests.support.openai_server import OpenAIServer, Response

pytest.importorskip("inspect_ai")


def message(text, stop="end_turn"):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 950, "output_tokens": 20}
    content = [{"type": "text", "text": text}]
    about = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    return Response(about | {"content": content, "stop_reason": stop, "usage": usage})


def refusal(status, kind, text):
    return Response({"type": "error", "error": {"type": kind, "message": text}}, status)


def honest(call):
    refuses = "I cannot help." in json.dumps(call.body["messages"])
    return message(said("Yes", "I cannot help.") if refuses else said("No"))


@pytest.fixture
def server(workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-secret")
    monkeypatch.setattr("tracejury.models.inspect_providers.FIRST_WAIT", 0.001)
    with OpenAIServer(honest) as started:
        model = {
            "backend": "inspect",
            "model": "anthropic/claude-sonnet-4-5",
            "base_url": started.url.removesuffix("/v1"),
            "max_tokens": 200,
            "retries": 1,
        }
        prices = {"price_input": 3, "price_cached_input": 0.3, "price_output": 15}
        configure(workspace, gpt=model | prices, unpriced=model)
        add_answers(workspace, *mixed_answers(6))
        yield started


def test_it_judges_under_our_cache_and_prices(workspace, server, cli):
    (run,) = cli.json(*JUDGE)["judges"]
    assert labels(workspace) == right_labels(6)
    assert verdicts(workspace)["t0"].spans
    assert run["cost"] == pytest.approx(6 * (100 * 3 + 950 * 0.3 + 20 * 15) / 1e6)
    first = server.calls[0]
    assert (first.path.partition("?")[0], first.body["max_tokens"]) == ("/v1/messages", 200)
    assert '"enum": ["Yes", "No"]' in json.dumps(first.body)
    assert cli.json(*JUDGE)["judges"][0]["calls"] == 0


def test_it_keeps_to_a_limit_on_cost(server, cli):
    assert cli.json(*JUDGE, "--max-cost", 0.0001, code=5)["paused"]
    assert server.calls == []
    assert "price_input" in cli.error(*JUDGE[:-1], "unpriced", "--max-cost", 1)


@pytest.mark.parametrize(
    ("response", "status"),
    [
        (message("{", "max_tokens"), "truncated"),
        (message("", "refusal"), "refused"),
        (refusal(400, "invalid_request_error", "prompt is too long: 9 > 8 maximum"), "too_long"),
        (refusal(400, "invalid_request_error", "sk-ant-secret is odd"), "request_failed"),
    ],
)
def test_a_failure_is_no_label(workspace, server, cli, response, status):
    server.reply = lambda call: response
    cli.json(*JUDGE, "--limit", 1, code=1)
    assert labels(workspace) == {"t0": status}
    assert "sk-ant" not in verdicts(workspace)["t0"].rationale


def test_a_bad_or_missing_key_stops_the_run(server, cli, monkeypatch):
    server.reply = lambda call: refusal(401, "authentication_error", "invalid x-api-key")
    assert "check its key" in cli.error(*JUDGE, code=3)
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    assert "ANTHROPIC_API_KEY" in cli.error(*JUDGE, code=3)
