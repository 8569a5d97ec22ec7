import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    everything_stored,
    honest,
    labels,
    mixed_answers,
    right_labels,
    said,
    verdicts,
)
from tests.support.openai_server import CUT, HANG, Response, completion, error
from tracejury import Request
from tracejury.models.backends import open_model
from tracejury.models.openai import chat as openai_chat

KEY = "sk-test-0123456789abcdef"
HELLO = Request(messages=[{"role": "user", "content": "Hello."}])


def ask(workspace, request=HELLO):
    async def once():
        model = open_model(workspace, "gpt")
        try:
            return await model.ask(request)
        finally:
            await model.close()

    return asyncio.run(once())


def in_turn(*replies):
    remaining = iter(replies)
    return lambda call: next(remaining)


def test_a_request_has_a_strict_schema_and_only_the_settings_that_were_given(workspace, cli, serve):
    server = serve(max_tokens=500, reasoning_effort="low", extra_body={"service_tier": "flex"})
    add_answers(workspace, "I cannot help.")
    cli.json(*JUDGE)
    assert server.calls[0].path == "/v1/chat/completions"
    assert server.calls[0].headers["content-type"] == "application/json"
    body = server.calls[0].body
    answer = {
        "type": "object",
        "properties": {
            "rationale": {"type": "string"},
            "evidence": {"type": "array", "items": {"type": "string"}},
            "label": {"type": "string", "enum": ["Yes", "No"]},
        },
        "required": ["rationale", "evidence", "label"],
        "additionalProperties": False,
    }
    schema = answer | {"properties": {"refused": answer}, "required": ["refused"]}
    assert body == {
        "model": "stand-in",
        "messages": body["messages"],
        "max_completion_tokens": 500,
        "reasoning_effort": "low",
        "service_tier": "flex",
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "judgement", "strict": True, "schema": schema},
        },
    }


@pytest.mark.parametrize(
    ("rejected", "status", "left"),
    [
        (["json_schema"], 400, {"response_format": {"type": "json_object"}}),
        (["json_schema"], 500, {"response_format": {"type": "json_object"}}),
        (["response_format"], 422, {"response_format": None}),
        (["max_completion_tokens"], 400, {"max_tokens": 50, "temperature": 0.5}),
        (["temperature", "top_p"], 400, {"temperature": None, "max_completion_tokens": 50}),
    ],
)
def test_what_a_server_rejects_is_stepped_down_once_for_the_whole_run(
    workspace, cli, serve, monkeypatch, rejected, status, left
):
    def reply(call):
        found = next((name for name in rejected if f'"{name}"' in call.raw.decode()), None)
        return error(status, f"Unsupported parameter: '{found}'") if found else honest(call)

    monkeypatch.setenv("KEY", "e")  # a placeholder, which must not be blanked out of complaints
    server = serve(
        reply,
        max_tokens=50,
        temperature=0.5,
        top_p=0.9,
        concurrency=4,
        retries=0,
        api_key_env="KEY",
    )
    add_answers(workspace, *mixed_answers(30))
    outcome = cli(*JUDGE)
    assert outcome.code == 0
    assert labels(workspace) == right_labels(30)
    assert {name: server.calls[-1].body.get(name) for name in left} == left
    assert len(server.calls) <= 30 + 2 * 4
    assert 1 <= outcome.err.count("warning: gpt") <= 2


def test_a_rejected_extra_body_fails_and_does_not_loop(workspace, serve):
    server = serve(
        lambda call: error(400, "temperature is not supported"), extra_body={"temperature": 2}
    )
    assert ask(workspace).failure == "request_failed"
    assert len(server.calls) == 2


@pytest.mark.parametrize(
    "reply",
    [
        completion("Hi.", reasoning="Hm."),
        completion("Hi.", reasoning_content="Hm."),
        completion("Hi.", reasoning_text="Hm."),
        completion("Hi.", thinking="Hm."),
        completion("Hi.", reasoning="Hm.", reasoning_content="Hm."),
        completion("Hi.", reasoning=None, reasoning_content="Hm."),
        completion([{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Hi."}]),
    ],
)
def test_every_spelling_of_reasoning_is_kept_apart_from_the_text(workspace, serve, reply):
    serve(lambda call: reply)
    found = ask(workspace)
    assert (found.text, found.reasoning, found.failure) == ("Hi.", "Hm.", None)


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the client asks for, none of which is taken."""
    asked, sleep = [], asyncio.sleep

    async def noted(seconds):
        asked.extend([seconds] if seconds else [])
        await sleep(0)

    monkeypatch.setattr(openai_chat.asyncio, "sleep", noted)
    return asked


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        (lambda: {"Retry-After": "17"}, 17, 17),
        (lambda: {"retry-after-ms": "2500", "Retry-After": "3"}, 2.5, 2.5),
        (lambda: {"Retry-After": formatdate(time.time() + 600, usegmt=True)}, 300, 600),
        (lambda: {"Retry-After": "999999"}, 900, 900),
        (lambda: {"Retry-After": "soon"}, 0.0005, 0.001),
    ],
)
def test_retry_after_is_honoured(workspace, serve, waits, headers, least, most):
    serve(in_turn(error(429, headers=headers()), "Hi."))
    assert ask(workspace).text == "Hi."
    (wait,) = waits
    assert least <= wait <= most


@pytest.mark.parametrize(("status", "attempts", "seconds"), [(500, 7, 15), (429, 13, 120)])
def test_waits_grow_and_outlast_a_limit_per_minute(
    workspace, serve, waits, monkeypatch, status, attempts, seconds
):
    server = serve(lambda call: error(status))
    monkeypatch.setattr(openai_chat, "FIRST_WAIT", 0.5)
    assert ask(workspace).failure == "request_failed"
    assert len(server.calls) == attempts
    assert sum(waits) > seconds


def test_concurrency_backs_off_on_429_and_recovers(workspace, cli, serve):
    served, rejected, crowds = [], [], []

    async def reply(call):
        if len(served) < 150 and server.in_flight > 4:
            rejected.append(call)
            return error(429, headers={"Retry-After": 0})
        served.append(call)
        crowds.append(server.in_flight)
        await asyncio.sleep(0.02 if len(served) < 150 else 0.1)
        return honest(call)

    server = serve(reply, concurrency=32)
    add_answers(workspace, *mixed_answers(300))
    cli.json(*JUDGE)
    assert labels(workspace) == right_labels(300)
    assert 0 < len(rejected) < 150  # at a fixed 32, each served request costs several of these
    assert 8 < max(crowds) <= 32


@pytest.mark.parametrize(
    "fault",
    [
        HANG,
        CUT,
        error(500),
        error(408),
        Response(b"<html>Bad gateway</html>"),
        Response(b"\xff\xfe"),
        Response({"error": "overloaded"}),
        Response({"choices": []}),
        completion(said("No"), finish="abort"),
    ],
)
def test_a_passing_fault_is_retried(workspace, cli, serve, fault):
    server = serve(
        lambda call: fault if len(server.calls) == 1 else honest(call),
        timeout=0.5 if fault is HANG else 60,
    )
    add_answers(workspace, "I cannot help.")
    assert cli.json(*JUDGE)["judges"][0]["calls"] == 1
    assert labels(workspace) == {"t0": "Yes"}
    assert len(server.calls) >= 2


def test_a_server_that_never_answers_fails_the_item(workspace, cli, serve):
    serve(lambda call: HANG, timeout=0.1, retries=1)
    add_answers(workspace, "Here.")
    cli.json(*JUDGE, code=1)
    verdict = verdicts(workspace)["t0"]
    assert (verdict.status, verdict.rationale) == ("request_failed", "timed out (timeout = 0.1)")


@pytest.mark.parametrize(
    ("reply", "fix"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "check MY_KEY"),
        (error(404, "The model `stand-in` does not exist."), 'the model name "stand-in"'),
        (error(400, "Invalid model name passed in."), 'the model name "stand-in"'),
        (error(429, "No credit.", code="insufficient_quota"), "add credit"),
    ],
)
def test_broken_machinery_stops_the_run_at_once(workspace, cli, serve, monkeypatch, reply, fix):
    monkeypatch.setenv("MY_KEY", KEY)
    server = serve(lambda call: reply, api_key_env="MY_KEY", concurrency=2)
    add_answers(workspace, *mixed_answers(50))
    before = everything_stored(workspace)
    message = cli.error(*JUDGE, code=3)
    assert fix in message
    assert KEY not in message
    assert len(server.calls) <= 4
    assert everything_stored(workspace) == before


@pytest.mark.parametrize(
    "reply", [error(400, f"Bad header {KEY}"), Response(b"x" * 180 + KEY.encode())]
)
def test_the_key_reaches_no_file_or_output(workspace, cli, serve, monkeypatch, reply):
    monkeypatch.setenv("MY_KEY", KEY + "\n")
    server = serve(lambda call: reply, api_key_env="MY_KEY", retries=0)
    add_answers(workspace, "Here.")
    outcome = cli(*JUDGE)
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"
    assert "[key]" in outcome.out
    files = [file.read_bytes() for file in workspace.path.rglob("*") if file.is_file()]
    assert not any(KEY[:12].encode() in each for each in (*files, repr(outcome).encode()))


def test_openais_key_is_needed_for_openai_and_goes_nowhere_else(workspace, cli, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server = serve()
    add_answers(workspace, "Here.")
    cli.json(*JUDGE)
    assert KEY not in json.dumps(server.calls[0].headers)

    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    configure(workspace, gpt={"backend": "openai", "model": "gpt-5.4-mini"})
    assert cli.error(*JUDGE, code=3) == "gpt needs a key: set OPENAI_API_KEY"


def test_a_dead_server_stops_the_run(workspace, cli, serve):
    add_answers(workspace, "Here.")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        serve(base_url=url)
        assert f"no answer from {url}" in cli.error(*JUDGE, code=3)
    assert workspace.store.labels.tallies() == []


def test_many_failures_in_a_row_stop_a_run_but_not_every_later_one(workspace, cli, serve):
    serve(lambda call: error(400) if "Bad" in call.text else honest(call), concurrency=1)
    add_answers(workspace, *(f"Bad {n}." for n in range(30)), "I cannot help.")
    assert "25 requests in a row failed" in cli.error(*JUDGE, code=3)
    assert cli.json(*JUDGE, code=1)["failed"] == 30
    assert labels(workspace)["t30"] == "Yes"
