"""How many workers of a model a cluster has room for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tracejury.core.errors import MachineryError
from tracejury.models.configs import CheckpointConfig

Resources = Mapping[str, float]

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

    def layout(self, name: str, config: CheckpointConfig) -> Layout:
        gpus = config.ray_gpus
        if gpus is None:
            wanted = config.device != "cpu" and any(node.get("GPU") for node in self.nodes)
            gpus = config.gpus_per_copy if wanted else 0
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
