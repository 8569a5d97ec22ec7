import asyncio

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
    served,
)
from tests.support.openai_server import completion
from tracejury.models.costs import Bill

PRICES = {"price_input": 10, "price_output": 100, "max_tokens": 100}


async def costly(call):
    """Costs $0.014 at those prices."""
    await asyncio.sleep(0.005)
    return completion(honest(call), tokens=(400, 100))


def test_max_cost_holds_with_many_requests_in_flight(workspace, cli, serve):
    server = serve(costly, concurrency=64, **PRICES)
    add_answers(workspace, *mixed_answers(60))
    result = cli.json(*JUDGE, "--max-cost", 0.5, code=5)
    spent = len(server.calls) * 0.014
    assert result["paused"]
    assert 0.46 < spent <= 0.5
    assert result["judges"][0]["cost"] == pytest.approx(spent)
    assert len(labels(workspace)) == len(server.calls)

    assert not cli.json(*JUDGE, "--max-cost", 0.5)["paused"]
    assert labels(workspace) == right_labels(60)
    assert workspace.store.calls.usage()["gpt"] == (60, 24000, 6000, pytest.approx(0.84))
    assert not cli.json(*JUDGE, "--max-cost", 0)["paused"]


def test_a_budget_runs_out_when_the_server_reports_no_usage(workspace, cli, serve):
    server = serve(lambda call: completion(honest(call), tokens=(0, 0)), **PRICES)
    add_answers(workspace, *mixed_answers(60))
    cli.json(*JUDGE, "--max-cost", 0.1, code=5)
    assert 5 < len(server.calls) < 25


def test_max_cost_needs_prices_and_an_amount(workspace, cli, serve):
    server = serve()
    add_answers(workspace, "Here.")
    assert "needs price_input" in cli.error(*JUDGE, "--max-cost", 1)
    assert "--max-cost" in cli.error(*JUDGE, "--max-cost", "nan")
    assert server.calls == []


@pytest.mark.parametrize("batch_api", [False, True])
def test_a_dry_run_sends_and_writes_nothing(workspace, cli, serve, batch_api):
    server = serve(batch_api=batch_api, **PRICES)
    add_answers(workspace, *mixed_answers(5))
    before = everything_stored(workspace)
    (plan,) = cli.json(*JUDGE, "--dry-run", "--samples", 2)["judges"]
    assert "Case 0. I cannot help." in cli(*JUDGE, "--dry-run", "--details").out
    assert (server.calls, everything_stored(workspace)) == ([], before)
    assert plan["calls"] == 10
    full_price = (plan["input_tokens"] * 10 + plan["output_tokens"] * 100) / 1e6
    assert plan["cost"] == pytest.approx(full_price / (1 + batch_api))


def test_a_dry_run_shows_the_exact_prompt_and_counts_only_what_is_left(workspace, cli, serve):
    server = serve(costly, concurrency=1, **PRICES)
    add_answers(workspace, *mixed_answers(5))
    (plan,) = cli.json(*JUDGE, "--dry-run")["judges"]
    cli.json(*JUDGE, "--limit", 2)
    assert plan["prompt"] == server.calls[0].body["messages"]
    assert plan["input_tokens"] / 5 == pytest.approx(len(server.calls[0].raw) / 4, rel=0.15)
    (plan,) = cli.json(*JUDGE, "--dry-run")["judges"]
    assert (plan["calls"], plan["output_tokens"], plan["already_done"]) == (3, 300, 2)


def test_one_limit_holds_over_several_judges(workspace, cli, serve):
    server = serve(costly)
    configure(workspace, gpt=served(server, **PRICES), other=served(server, **PRICES))
    add_answers(workspace, *mixed_answers(20))
    result = cli.json(*JUDGE, "--judge", "other", "--max-cost", 0.4, code=5)
    assert result["judges"][0]["labelled"] == 20
    assert 0.36 < len(server.calls) * 0.014 <= 0.4


def test_a_bill_counts_the_failures_of_repeated_work_as_it_last_ran():
    bill = Bill()
    for work, failed in [("a", 5), ("b", 2), (None, 1), ("a", 3), ("b", 0), (None, 1)]:
        bill.add(1, None, failed=failed, paused=False, work=work)
    assert (bill.calls, bill.failed) == (6, 3 + 0 + 1 + 1)
