"""Commands on two real Ray nodes, against the same commands in one process."""

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path

import numpy as np
import psutil
import pytest
from safetensors import safe_open

from tests.support.judging import (
    JUDGE,
    add_answers,
    configure,
    labels,
    mixed_answers,
    right_labels,
    verdicts,
)
from tests.support.ray_nodes import ENVIRONMENT, Nodes
from tests.support.spans import QUESTION, SPANS, suspicious_set, tiny
from tests.support.tiny_models import save_entailment
from tests.support.vllm_stand_in import ends, install_as
from tracejury import Workspace
from tracejury.cli.main import run
from tracejury.core.records import EVERYTHING

LOADING = re.compile(r"worker (\d+) on .*: loading")
FATES = pytest.mark.parametrize("kill", [False, True], ids=["both live", "one is killed"])


class Pair:
    def __init__(self, nodes):
        self.nodes, self.second = nodes, nodes.add()

    def start(self, workspace, *arguments):
        if not any(p.status() != psutil.STATUS_ZOMBIE for p in self.second.processes()):
            self.second = self.nodes.add()
        command = [sys.executable, "-m", "tracejury", "-C", workspace.path, *arguments, "--json"]
        return subprocess.Popen(
            [*command, "--ray", self.nodes.address],
            env=os.environ | ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, workspace, *arguments, code=0):
        with self.start(workspace, *arguments) as command:
            out, err = command.communicate()
        assert command.returncode == code, err
        return json.loads(out)

    def share(self, workspace, *arguments, kill):
        """The worker that answers first is held until the other has, so that both take part."""
        workers, said = [], ""
        with self.start(workspace, *arguments) as command:
            for line in command.stderr:
                said += line
                if found := LOADING.match(line):
                    workers.append(psutil.Process(int(found[1])))
                    if len(workers) == 1:
                        workers[0].suspend()
                    elif len(workers) == 2:
                        assert len(set(workers) & set(self.second.processes())) == 1
                        workers[0].resume()
                        if kill:
                            self.second.kill()
            result = command.stdout.read()
        assert command.returncode == 0, said
        assert len(workers) == 2, "each worker loads the model once"
        assert ("lost a worker" in said) == kill, said
        assert all(ends(worker.pid) for worker in workers)
        return json.loads(result)


@pytest.fixture(scope="module")
def pair():
    with Nodes() as nodes:
        yield Pair(nodes)


def alone(workspace, capsys, *arguments):
    """A copy of the workspace in which the command has run without Ray, and what it printed."""
    copy = workspace.path.with_name("alone")
    # In this process, closing the store's files after copying them would drop SQLite's locks.
    subprocess.run(["cp", "-a", workspace.path, copy], check=True)
    capsys.readouterr()
    assert run(["-C", str(copy), *map(str, arguments), "--json"]) == 0
    return Workspace(copy), json.loads(capsys.readouterr().out)


def assert_same_verdicts(ours, theirs):
    """Batches differ, and so do the last digits of probabilities."""
    assert ours.keys() == theirs.keys()
    for name, verdict in theirs.items():
        assert ours[name].probability == pytest.approx(verdict.probability, abs=1e-5)
        assert (ours[name].label, ours[name].spans) == (verdict.label, verdict.spans)
    assert len({round(verdict.probability, 4) for verdict in theirs.values()}) > 20


@FATES
def test_judge(pair, workspace, cli, capsys, kill):
    tiny(workspace)
    add_answers(workspace, *mixed_answers(900))
    command = ("judge", "--rubric", "refusal", "--judge", "tiny")
    single, expected = alone(workspace, capsys, *command)
    assert pair.share(workspace, *command, kill=kill) == expected
    assert_same_verdicts(verdicts(workspace, judge="tiny"), verdicts(single, judge="tiny"))
    assert workspace.store.labels.next_key() == 901
    assert cli.json(*command)["judges"][0]["already_done"] == 900


def traces_of(workspace):
    keys = (row.key for row in workspace.store.traces.rows(EVERYTHING))
    return {trace.id: replace(trace, key=0) for trace in workspace.store.traces.read(keys)}


@FATES
def test_generate(pair, workspace, capsys, tmp_path, kill):
    tiny(workspace)
    prompts = tmp_path / "asks.jsonl"
    prompts.write_text("\n".join(json.dumps({"prompt": f"Say {n}."}) for n in range(300)))
    command = ("generate", prompts, "--model", "tiny", "--rollouts", "3", "--max-tokens", "4")
    single, expected = alone(workspace, capsys, *command)
    assert pair.share(workspace, *command, kill=kill) == expected
    ours, theirs = traces_of(workspace), traces_of(single)
    assert ours == theirs
    assert len({tuple(trace.token_ids) for trace in ours.values()}) > 800


def activations_of(workspace):
    found = {}
    for shard in workspace.artifacts.glob("activations/*/*"):
        with safe_open(shard, "np") as file:
            keys = json.loads(file.metadata()["keys"])
            found |= zip(keys, file.get_tensor("means").swapaxes(0, 1), strict=True)
    return found


@FATES
def test_probe_train(pair, workspace, capsys, kill):
    tiny(workspace, config={"batch_tokens": 1})
    suspicious_set(workspace)
    command = ("probe", "train", "--model", "tiny", *SPANS)
    single, expected = alone(workspace, capsys, *command)
    probe = pair.share(workspace, *command, kill=kill)
    for key in ("layer", "spans", "dataset_hash", "auroc", "verdict"):
        assert probe[key] == expected[key]
    ours, theirs = activations_of(workspace), activations_of(single)
    assert ours.keys() == theirs.keys()
    assert len(ours) > 50
    for key, means in theirs.items():
        np.testing.assert_allclose(ours[key], means, atol=1e-5)


def test_an_entailment_model_and_a_probe_judge_in_turn(pair, workspace, cli, capsys):
    nli = {"backend": "entailment", "model": save_entailment(workspace.path / "nli").name}
    one = {"ray_workers": 1}
    tiny(workspace, config=one, more={"nli": nli | one})
    suspicious_set(workspace)
    cli.json("probe", "train", "--model", "tiny", *SPANS)
    judges = ("nli", f"probe:{QUESTION}")
    command = ("judge", *SPANS, "--judge", judges[0], "--judge", judges[1])
    single, _ = alone(workspace, capsys, *command)
    pair.run(workspace, *command)
    for judge in judges:
        which = {"question": QUESTION, "rubric": "awareness", "judge": judge}
        assert_same_verdicts(verdicts(workspace, **which), verdicts(single, **which))


def test_a_worker_starts_vllm_and_stops_it(pair, workspace, tmp_path):
    add_answers(workspace, *mixed_answers(40))
    (workspace.path / "qwen").mkdir()
    notes = install_as(tmp_path / "vllm")
    keys = {"backend": "vllm", "model": "qwen", "executable": tmp_path / "vllm", "ray_workers": 1}
    configure(workspace, gpt=keys)
    pair.run(workspace, *JUDGE)
    noted = json.loads(notes.read_text())
    assert (labels(workspace), len(noted["bodies"])) == (right_labels(40), 40)
    assert all(map(ends, noted["pids"]))
    assert not (workspace.artifacts / "logs").exists(), "it ran in the command's own process"


def test_a_model_that_a_worker_cannot_load_stops_the_run(pair, workspace):
    folder = tiny(workspace, config={"ray_workers": 1})
    Path(folder, "model.safetensors").write_bytes(b"half a download")
    add_answers(workspace, "No.")
    error = pair.run(workspace, "judge", "--rubric", "refusal", "--judge", "tiny", code=3)["error"]
    assert re.match(r'worker \d+ on .*: cannot load the model "tiny-qwen3"', error["message"])
    assert workspace.store.raters.all() == {}


CRASH = """
import asyncio, os, sys
from types import SimpleNamespace
from tracejury.models.cluster import connection, layout, pool

async def crash(hosted):
    os._exit(1)

pool.SECONDS_WITHOUT_A_WORKER = float(sys.argv[3])
with connection.joined(sys.argv[1]):
    size = layout.Layout(1, cpus=int(sys.argv[2]), gpus=0)
    asyncio.run(pool.Pool("m", SimpleNamespace(fingerprint={}), size).call(crash))
"""


@pytest.mark.parametrize(
    ("cpus", "seconds", "message"),
    [(1, 600, "4 workers were lost on one job"), (2, 1, "no room for a worker (CPUs: 2, GPUs: 0)")],
)
def test_a_job_that_can_never_be_done_ends_the_run(pair, cpus, seconds, message):
    command = [sys.executable, "-c", CRASH, pair.nodes.address, str(cpus), str(seconds)]
    done = subprocess.run(command, env=os.environ | ENVIRONMENT, capture_output=True, text=True)
    assert "MachineryError: m: " in done.stderr
    assert message in done.stderr


def test_without_its_head_a_run_stops_and_can_be_resumed(workspace, cli):
    tiny(workspace)
    add_answers(workspace, *mixed_answers(2000))
    command = ("judge", "--rubric", "refusal", "--judge", "tiny")
    with Nodes() as nodes:
        environment = os.environ | ENVIRONMENT | {"RAY_ADDRESS": nodes.address}
        environment["RAY_gcs_rpc_server_reconnect_timeout_s"] = "20"
        words = [sys.executable, "-m", "tracejury", "-C", workspace.path, *command, "--ray", "auto"]
        with subprocess.Popen(words, env=environment, stderr=subprocess.PIPE, text=True) as running:
            while not cli.json("status")["labels"]:
                assert running.poll() is None, running.stderr.read()
                time.sleep(0.1)
            nodes.head.kill()
            said = running.stderr.read()
    gone = f"error: no Ray cluster answers at {nodes.address}"
    assert (running.returncode, gone in said) == (3, True), said
    again = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120)
    assert (again.returncode, gone in again.stderr) == (3, True), again.stderr
    summary = cli.json(*command)["judges"][0]
    assert 0 < summary["already_done"] == 2000 - summary["labelled"] < 2000


def test_the_nodes_keep_to_loopback(pair):
    processes = [*pair.nodes.head.processes(), *pair.second.processes()]
    hosts = {c.laddr.ip for p in processes if p.is_running() for c in p.net_connections()}
    assert hosts
    assert all(ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
