"""Joins a Ray cluster, and works out how many workers of a model it has room for."""

import logging
import math
import socket
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from urllib.parse import urlsplit

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError, MachineryError
from tracejury.core.extras import require

Resources = Mapping[str, float]

_SECONDS_TO_CONNECT = 5
_MOST_CPUS = 4  # beyond a few threads, more copies of a model are faster than wider ones


@dataclass(frozen=True)
class Layout:
    """How many workers to start, and what each reserves."""

    workers: int
    cpus: float
    gpus: float

    def __str__(self) -> str:
        return f"CPUs: {self.cpus:g}, GPUs: {self.gpus:g}"


@dataclass(frozen=True)
class Cluster:
    """The live nodes' resources, as they were when the command began."""

    nodes: Sequence[Resources]

    def layout(self, name: str, config: ModelConfig) -> Layout:
        gpus = config.ray_gpus
        if gpus is None:
            wanted = config.device != "cpu" and any(node.get("GPU") for node in self.nodes)
            gpus = config.tensor_parallel if wanted else 0
        sizes = [int(node["CPU"]) for node in self.nodes if node.get("CPU", 0) >= 1]
        share = sum(sizes) // config.ray_workers if config.ray_workers else _MOST_CPUS
        cpus = 1 if gpus else max(1, min(share, _MOST_CPUS, *sizes))
        room = sum(
            # A worker cannot span nodes, nor a share of a GPU two GPUs.
            int(min(node.get("CPU", 0) // cpus, _fitting(node.get("GPU", 0), gpus)))
            for node in self.nodes
        )
        if not (room or config.ray_workers):
            raise MachineryError(
                f"{name}: no Ray node has a CPU and {gpus:g} GPUs. Add one; or in tracejury.toml "
                "lower ray_gpus, or set ray_workers for a cluster that grows on demand"
            )
        return Layout(config.ray_workers or room, cpus, gpus)


def _fitting(present: float, wanted: float) -> float:
    if not wanted:
        return math.inf
    return present // wanted if wanted >= 1 else present * math.floor(1 / wanted)


@contextmanager
def joined(address: str | None) -> Iterator[Cluster | None]:
    """The cluster at `address`, or None without one. A notebook's own connection is kept."""
    if address is None:
        yield None
        return
    require("ray", "--ray")
    if address != "auto":
        _knock(address)
    import ray

    ours = not ray.is_initialized()
    with redirect_stdout(sys.stderr):  # Ray prints the news of a lost node where the JSON goes
        if ours:
            _connect(address)
        try:
            nodes = ray.nodes()  # type: ignore[no-untyped-call]
            yield Cluster([node["Resources"] for node in nodes if node["Alive"]])
        finally:
            if ours:
                ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(
            f'--ray takes the HOST:PORT that `ray start` printed, or auto, not "{address}"; '
            "run the command on one of the cluster's machines"
        )
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise MachineryError(f"no Ray cluster answers at {address}: {error}") from None


def _connect(address: str) -> None:
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())
        raise MachineryError(f"cannot join the Ray cluster {address}: {cause:.400}") from None
