import asyncio
import os
import pickle
import socket
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from tests.support.judging import JUDGE, add_answers, configure, everything_stored
from tracejury import MachineryError
from tracejury.core.config import Config
from tracejury.core.progress import counting_tokens, log, tokens_written
from tracejury.models.backends import open_model
from tracejury.models.cluster.layout import Cluster, Layout
from tracejury.models.cluster.remote import spread
from tracejury.models.cluster.worker import JobResult, Worker

GPUS = [{}, {"CPU": 32, "GPU": 4}, {"CPU": 32, "GPU": 3}]


def config_of(**keys):
    return Config(models={"m": {"model": "m"} | keys}).model("m")


@pytest.mark.parametrize(
    ("nodes", "keys", "expected"),
    [
        ([{"CPU": 1}, {"CPU": 1}], {}, Layout(2, 1, 0)),
        ([{}, {"CPU": 16}, {"CPU": 6}], {}, Layout(5, 4, 0)),
        ([{"CPU": 8}], {"ray_workers": 4}, Layout(4, 2, 0)),
        (GPUS, {}, Layout(7, 1, 1)),
        (GPUS, {"device": "cpu"}, Layout(16, 4, 0)),
        (GPUS, {"ray_gpus": 0.4}, Layout(14, 1, 0.4)),
        (GPUS, {"backend": "vllm", "tensor_parallel": 2}, Layout(3, 1, 2)),
        ([{}], {"ray_workers": 8, "ray_gpus": 1}, Layout(8, 1, 1)),
        ([{}], {"ray_workers": 8}, Layout(8, 1, 0)),
    ],
)
def test_workers_fill_the_cluster(nodes, keys, expected):
    config = config_of(**{"backend": "transformers"} | keys)
    assert Cluster(nodes).layout("m", config) == expected


@pytest.mark.parametrize(("nodes", "gpus"), [(GPUS, 5), ([{}], None)])
def test_a_model_that_fits_on_no_node(nodes, gpus):
    with pytest.raises(MachineryError, match="no Ray node has"):
        Cluster(nodes).layout("m", config_of(backend="vllm", ray_gpus=gpus))


@pytest.mark.parametrize("backend", ["openai", "vllm"])
def test_an_api_is_called_from_the_command(workspace, caplog, backend):
    configure(workspace, gpt={"backend": backend, "model": "m", "base_url": "http://127.0.0.1:1"})
    model = open_model(workspace, "gpt")
    assert spread(model, Cluster(GPUS)) is model
    assert "not from Ray" in caplog.text


def test_the_device_of_its_probes_does_not_take_gpus_from_vllm(workspace):
    configure(workspace, gpt={"backend": "vllm", "model": "m", "device": "cpu"})
    assert spread(open_model(workspace, "gpt"), Cluster(GPUS))._pool._layout == Layout(7, 1, 1)


def test_a_wrong_address_is_refused_at_once(workspace, cli):
    add_answers(workspace, "No.")
    before = everything_stored(workspace)
    for address in ("", "local", "127.0.0.1", "ray://127.0.0.1:10001", "127.0.0.1:port"):
        assert "HOST:PORT" in cli.error(*JUDGE, "--ray", address)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert f"no Ray cluster answers at {address}" in cli.error(*JUDGE, "--ray", address, code=3)
    assert everything_stored(workspace) == before


@pytest.mark.parametrize("backend", ["transformers", "vllm"])
def test_a_worker_refuses_other_weights_or_another_release(workspace, monkeypatch, backend):
    monkeypatch.setattr(log, "handlers", [])
    (workspace.path / "m").mkdir()
    weights = workspace.path / "m" / "model.safetensors"
    weights.write_text("weights")
    configure(workspace, m={"backend": backend, "model": "m"})
    model = open_model(workspace, "m")
    packed, release = pickle.dumps(model), version("tracejury")

    def error(release):
        return asyncio.run(Worker(gpus=1).start(packed, release, model.fingerprint)).error

    assert error(release) is None
    assert "install tracejury 0.0.1" in str(error("0.0.1"))
    os.utime(weights, (0, 0))
    assert "its files differ" in str(error(release))


def test_idle_workers_of_a_lost_node_do_not_use_up_a_jobs_attempts(monkeypatch):
    """With stand-in actors, since it takes more workers than the test nodes have room for."""
    from ray.exceptions import RayError

    from tracejury.models.cluster import pool

    class Actor:
        def __init__(self, alive):
            self.alive, self.run = alive, self

        async def remote(self, job):
            if not self.alive:
                raise RayError("The node died.")
            return JobResult(await job(None), None, [])

    async def job(_):
        return "done"

    monkeypatch.setattr(pool.ray, "kill", lambda actor: None)
    monkeypatch.setattr(pool.Pool, "_add", lambda self: None)
    workers = pool.Pool("m", None, Layout(9, 1, 0))
    workers._running = {Actor(alive): 0 for alive in [False] * 8 + [True]}
    assert asyncio.run(workers.call(job)) == "done"


def test_a_workers_tokens_are_counted_before_its_job_ends(monkeypatch):
    from tracejury.models.cluster import pool

    monkeypatch.setattr(log, "handlers", [])
    monkeypatch.setattr(pool, "_SECONDS_BETWEEN_REPORTS", 0)
    worker, counts = Worker(gpus=1), []

    class Actor:
        run = SimpleNamespace(remote=worker.run)

    async def job(_):
        tokens_written(7)
        while not any(counts):
            await asyncio.sleep(0)

    async def call():
        workers = pool.Pool("m", None, Layout(1, 1, 0))
        workers._running = {(actor := Actor()): 0}
        workers._listening.append(asyncio.create_task(workers._listen(actor)))
        await asyncio.wait_for(workers.call(job), 30)

    with counting_tokens(counts.append):
        asyncio.run(call())
    assert sum(counts) == 7
