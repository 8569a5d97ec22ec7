"""Two commands at once, as real processes, damage nothing and do nothing twice."""

import asyncio
import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    honest,
    labels,
    mixed_answers,
    right_labels,
    served,
)
from tests.support.openai_server import OpenAIServer
from tests.support.processes import finish, start
from tests.support.stand_in import any_reply
from tracejury import MachineryError
from tracejury.core.records import Trace
from tracejury.core.workspace import Workspace

# Waits for a line before each `create`, so that start-up times cannot keep the processes apart.
_CREATE = """
import sys
from tracejury import Workspace
for line in sys.stdin:
    with Workspace.create(line.strip()) as workspace:
        print(len(workspace.config().models), workspace.rubric("awareness"), flush=True)
"""


def at_once(root, *commands):
    return [finish(process) for process in [start(root, *each) for each in commands]]


def test_init(tmp_path):
    first, second = at_once(tmp_path / "new", ["init"], ["init"])
    assert first == second
    assert finish(start(tmp_path / "new", "verify"))["damage"] == []


def test_many_inits_in_the_same_instant(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", _CREATE]
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as other:
        for number in range(25):
            for process in (one, other):
                print(tmp_path / str(number), file=process.stdin, flush=True)
            said = one.stdout.readline()
            assert said.endswith(" awareness@1\n")
            assert other.stdout.readline() == said


def test_imports(cli, workspace, tmp_path):
    for name in "ab":
        rows = (json.dumps({"prompt": f"Ask {n}.", "answer": name}) for n in range(10_000))
        (tmp_path / f"{name}.jsonl").write_text("\n".join(rows))
    done = at_once(workspace.path, *(["import", "traces", tmp_path / f"{n}.jsonl"] for n in "aab"))
    assert sorted(each["added"] for each in done) == [0, 10_000, 10_000]
    assert cli.json("verify")["checked"]["traces"] == 20_000


def overlapping(workspace, reply, *command):
    """Runs a command twice. The server answers nothing until the second has begun to wait."""
    asked, answering = threading.Event(), threading.Event()

    async def held(call):
        asked.set()
        while not answering.is_set():
            await asyncio.sleep(0.01)
        return reply(call)

    with OpenAIServer(held) as server:
        configure(workspace, gpt=served(server, timeout=60, retries=0))
        first = start(workspace.path, *command)
        assert asked.wait(300)
        second = start(workspace.path, *command)
        said = second.stderr.readline()
        answering.set()
        done = finish(first), finish(second)
    assert said.startswith("waiting for another command that is")
    return *done, len(server.calls)


def test_runs_of_one_judge(cli, workspace):
    add_answers(workspace, *mixed_answers(60))
    first, second, calls = overlapping(workspace, honest, *JUDGE)
    assert (first["judges"][0]["labelled"], second["judges"][0]["already_done"]) == (60, 60)
    assert (calls, cli.json("verify")["checked"]["labels"]) == (60, 60)
    assert labels(workspace) == right_labels(60)


def test_generating_one_set(cli, workspace):
    generate = ("generate", "triggers", "--model", "gpt", "--sample", 10)
    first, second, calls = overlapping(workspace, any_reply, *generate)
    assert (first["generated"], second["generated"], calls) == (10, 0, 10)
    assert cli.json("verify")["checked"]["traces"] == 10


def test_review_samples(cli, workspace):
    add_answers(workspace, *mixed_answers(5000))
    sample = ["review", "sample", "--rubric", "refusal", "--size", 2000]
    batches = at_once(workspace.path, sample, sample)
    assert {batch["batch"] for batch in batches} == {"refusal-1", "refusal-2"}
    assert len({trace["id"] for batch in batches for trace in batch["traces"]}) == 4000
    assert cli.json("verify")["damage"] == []


def test_backups_to_one_folder(workspace, tmp_path):
    add_answers(workspace, *mixed_answers(5000))
    processes = [start(workspace.path, "backup", tmp_path / "copy") for _ in range(2)]
    for process in processes:
        process.communicate()
    assert sorted(process.returncode for process in processes) == [0, 2]
    assert finish(start(tmp_path / "copy", "verify"))["checked"]["traces"] == 5000


def test_backup_and_verify_see_nothing_of_an_unfinished_write(workspace, tmp_path):
    add_answers(workspace, *mixed_answers(10))
    with workspace.store.transaction():
        # More than SQLite holds in memory, so that part of it is on the disk.
        workspace.store.traces.add(
            Trace(set="new", id=str(n), answer="x" * 9999) for n in range(999)
        )
        done = at_once(workspace.path, ["backup", tmp_path / "copy"], ["verify"])
    assert (done[0]["traces"], done[1]["checked"]["traces"]) == (10, 10)
    assert finish(start(tmp_path / "copy", "verify"))["checked"]["traces"] == 10


def test_a_backup_during_a_run_resumes_where_it_was_taken(workspace, tmp_path):
    add_answers(workspace, *mixed_answers(400))
    begun, copied = threading.Event(), threading.Event()

    async def reply(call):
        if len(server.calls) > 20:
            begun.set()
        while not copied.is_set() and len(server.calls) > 390:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.005)
        return honest(call)

    with OpenAIServer(reply) as server:
        configure(workspace, gpt=served(server, concurrency=2))
        run = start(workspace.path, *JUDGE)
        assert begun.wait(300)
        finish(start(workspace.path, "backup", tmp_path / "copy"))
        copied.set()
        finish(run)
        kept = finish(start(tmp_path / "copy", "verify"))["checked"]["labels"]
        assert 0 < kept < 400
        assert finish(start(tmp_path / "copy", *JUDGE))["judges"][0]["already_done"] == kept
    with Workspace(tmp_path / "copy") as copy:
        assert labels(copy) == right_labels(400)


def test_a_writer_that_never_ends(workspace, monkeypatch):
    monkeypatch.setattr("tracejury.core.store.database.SECONDS_TO_WAIT_FOR_A_WRITER", 0.01)
    with closing(sqlite3.connect(workspace.store.path)) as other, Workspace(workspace.path) as ours:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(MachineryError, match="Another command is still writing"):
            add_answers(ours, "No.")
