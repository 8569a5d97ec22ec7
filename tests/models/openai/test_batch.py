from collections import Counter

import pytest

from tests.support.judging import (
    JUDGE,
    add_answers,
    honest,
    labels,
    mixed_answers,
    part,
    right_labels,
    said,
)
from tests.support.openai_batches import BatchApi
from tests.support.openai_server import CUT, completion, error
from tracejury import Request
from tracejury.models.backends import open_model
from tracejury.models.caller import Caller
from tracejury.models.openai import batch as openai_batch

PRICES = {"price_input": 10, "price_output": 50}  # $0.001 for a reply of the stand-in, in a batch


@pytest.fixture(autouse=True)
def _traces(workspace):
    add_answers(workspace, *mixed_answers(10))


@pytest.mark.parametrize(
    ("limit", "value", "sizes"), [("MAX_REQUESTS", 4, [4, 4, 2]), ("MAX_BYTES", 1, [1] * 10)]
)
def test_requests_are_split_at_the_limits_and_cost_half(
    workspace, cli, serve, monkeypatch, limit, value, sizes
):
    monkeypatch.setattr(openai_batch, limit, value)
    server = serve(api := BatchApi(honest), batch_api=True, **PRICES)
    (summary,) = cli.json(*JUDGE)["judges"]
    assert api.sizes() == sizes
    assert labels(workspace) == right_labels(10)
    assert (summary["labelled"], summary["calls"]) == (10, 10)
    assert summary["cost"] == pytest.approx(0.01)
    server.calls.clear()
    assert cli.json(*JUDGE)["judges"][0]["already_done"] == 10
    assert server.calls == []


@pytest.mark.parametrize("lost", ["GET /v1/batches/", "GET /v1/files/", "POST /v1/batches"])
def test_a_restart_picks_up_the_same_batch(workspace, cli, serve, lost):
    api, broken = BatchApi(honest), True

    def reply(call):
        response = api(call)
        return CUT if broken and f"{call.method} {call.path}".startswith(lost) else response

    serve(reply, batch_api=True, retries=0)
    assert "pick up the same batches" in cli.error(*JUDGE, code=3)
    broken = False
    cli.json(*JUDGE)
    assert api.sizes() == [10]
    assert labels(workspace) == right_labels(10)


def test_a_restart_during_a_repair_pays_for_nothing_twice(workspace, cli, serve):
    api = BatchApi(lambda call: honest(call) if "unusable" in call.text else "Hm.")
    broken = True
    serve(
        lambda call: CUT if broken and call.path.endswith("batch_1") else api(call),
        batch_api=True,
        retries=0,
    )
    cli.error(*JUDGE, code=3)
    broken = False
    cli.json(*JUDGE)
    assert api.sizes() == [10, 10]
    assert labels(workspace) == right_labels(10)
    assert workspace.store.calls.usage()["gpt"].calls == 20


def test_only_what_an_expired_or_partial_batch_lacks_is_sent_again(workspace, cli, serve):
    seen = Counter()

    def reply(call):
        seen[case := part(call.text)[:6]] += 1
        first = {"Case 0": None, "Case 1": error(500), "Case 2": "Hm."}
        always = {"Case 3": None, "Case 4": error(400, "Odd."), "Case 5": said("No", "a\u2028b")}
        always["Case 5"] = always["Case 5"].replace("\\u2028", "\u2028")
        return ((first if seen[case] == 1 else {}) | always).get(case, honest(call))

    serve(api := BatchApi(reply), batch_api=True)
    assert cli.json(*JUDGE, code=1)["judges"][0]["failures"] == {"request_failed": 2}
    assert labels(workspace) == right_labels(10) | dict.fromkeys(["t3", "t4"], "request_failed")
    assert api.sizes() == [10, 3, 1, 1]

    api.reply = honest
    cli.json(*JUDGE)
    assert api.sizes()[4:] == [2]
    assert labels(workspace) == right_labels(10)


def test_batches_shrink_to_fit_the_limit_on_queued_tokens(workspace, cli, serve):
    serve(api := BatchApi(honest, queue_limit=3), batch_api=True)
    cli.json(*JUDGE)
    assert labels(workspace) == right_labels(10)
    assert (api.sizes("failed"), api.sizes("completed")) == ([10, 5], [2] * 5)


def test_a_queue_that_others_have_filled_stops_the_run(cli, serve):
    serve(api := BatchApi(honest, queue_limit=0), batch_api=True)
    assert "token_limit_exceeded" in cli.error(*JUDGE, code=3)
    assert api.sizes() == [10, 5, 2, 1]


def test_rejected_parameters_are_stepped_down_across_several_batches(
    workspace, cli, serve, monkeypatch
):
    def reply(call):
        names = ("temperature", "top_p", "max_completion_tokens")
        found = next((name for name in names if name in call.body), None)
        return error(400, f"Unsupported parameter: {found}") if found else honest(call)

    monkeypatch.setattr(openai_batch, "MAX_REQUESTS", 4)
    serve(BatchApi(reply), batch_api=True, temperature=0.5, top_p=0.5, max_tokens=50)
    cli.json(*JUDGE)
    assert labels(workspace) == right_labels(10)


def test_a_fatal_error_in_the_results_keeps_the_rest_and_can_be_mended(workspace, cli, serve):
    broke = error(429, code="insufficient_quota")
    api = BatchApi(lambda call: broke if "Case 9" in call.text else honest(call))
    serve(api, batch_api=True)
    assert "add credit" in cli.error(*JUDGE, code=3)
    api.reply = honest
    cli.json(*JUDGE)
    assert api.sizes() == [10, 1]
    assert labels(workspace) == right_labels(10)


def test_a_budget_holds_over_batches_and_a_later_run_goes_on(workspace, cli, serve):
    api = BatchApi(lambda call: completion(honest(call), tokens=(400, 100)))
    serve(api, batch_api=True, max_tokens=100, **PRICES)
    result = cli.json(*JUDGE, "--max-cost", 0.035, code=5)
    assert 0.02 < len(api.answered) * 0.0045 <= 0.035
    assert result["judges"][0]["cost"] == pytest.approx(len(api.answered) * 0.0045)
    assert len(labels(workspace)) == len(api.answered)
    cli.json(*JUDGE)
    assert len(api.answered) == 10
    assert labels(workspace) == right_labels(10)


def test_the_windows_of_a_long_trace_go_in_one_batch(workspace, cli, serve):
    serve(api := BatchApi(honest), batch_api=True, context=2000)
    add_answers(workspace, "".join(f"Step {n}. " for n in range(900)) + "I cannot help.", id="long")
    cli.json(*JUDGE)
    assert labels(workspace)["long"] == "Yes"
    (size,) = api.sizes()
    assert size > 12


def test_a_request_has_the_name_that_it_had_in_the_batches_of_release_0_1_0(workspace, serve):
    serve(api := BatchApi(lambda call: "Hi."), batch_api=True)
    hello = [{"role": "user", "content": "Hello."}]
    request = Request(messages=hello, schema={"type": "object"}, greedy=True, sample=1)
    caller = Caller(open_model(workspace, "gpt"), workspace.store)
    caller.work_through(lambda: [request], caller.ask, what="asking", total=1)
    assert api.files["file-0"][0]["custom_id"] == "f9b62b1b869cf6e55db20c59cbe097f1"
