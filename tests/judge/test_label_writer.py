import asyncio

import pytest

import tracejury as tj
from tracejury.core.errors import MachineryError
from tracejury.core.records import Trace
from tracejury.core.store.labels import Labels
from tracejury.judge import label_writer


@pytest.fixture
def traces(workspace, monkeypatch):
    monkeypatch.setattr(label_writer, "_SHARE_WAITING", 10)
    each = (Trace(set="main", id=str(n), prompt="Hi", answer=f"No. {n}") for n in range(5))
    workspace.store.traces.add(each)


def stored(workspace):
    return sum(tally.labels for tally in workspace.store.labels.tallies())


def judge(workspace, function):
    function.version = 1
    return tj.judge_traces(workspace, "refusal", [function], questions=["refused"])


def test_labels_that_wait_are_stored_when_the_run_is_stopped(workspace, traces, monkeypatch):
    monkeypatch.setattr(label_writer, "_LONGEST_WAIT", 3600)
    seen = []

    def stopped(trace, question):
        seen.append(stored(workspace))
        if trace.id == "4":
            raise KeyboardInterrupt
        return "Yes"

    with pytest.raises(KeyboardInterrupt):
        judge(workspace, stopped)
    assert (seen, stored(workspace)) == ([0, 1, 1, 1, 1], 4)


def test_they_do_not_wait_for_a_slow_reply(workspace, traces):
    async def slow(trace, question):
        while trace.id == "4" and stored(workspace) < 4:
            await asyncio.sleep(0.01)
        return "Yes"

    judge(workspace, slow)
    assert stored(workspace) == 5


def test_a_failed_commit_stops_the_run_and_no_reply_is_lost(workspace, traces, monkeypatch):
    add, failures = Labels.add, []

    def failing_once(self, labels):
        if stored(workspace) and not failures:
            failures.append(MachineryError("the disk is full"))
            raise failures[0]
        return add(self, labels)

    async def slow(trace, question):
        while trace.id == "4" and not failures:
            await asyncio.sleep(0.01)
        return "Yes"

    monkeypatch.setattr(Labels, "add", failing_once)
    with pytest.raises(MachineryError, match="the disk is full"):
        judge(workspace, slow)
    judge(workspace, slow)
    assert stored(workspace) == workspace.store.calls.usage()["slow"].calls == 5
