"""Real Ray nodes on loopback. They belong to a process of their own, which runs this module."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path

import psutil
from huggingface_hub.constants import HF_HOME

from tests.support.openai_server import OpenAIServer

ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps Ray on loopback
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
"""For the nodes, and for a command that joins them."""


class Node:
    def __init__(self, pids):
        self._tops = [psutil.Process(pid) for pid in pids]

    def processes(self):
        found = []
        for top in self._tops:
            with suppress(psutil.NoSuchProcess):
                found += [top, *top.children(recursive=True)]
        return found

    def kill(self):
        """Everything at once and without a goodbye, as when a machine loses power."""
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


class Nodes:
    """A head, and whichever nodes are added. Each has one CPU."""

    def __enter__(self):
        with ExitStack() as stack:
            # Short, because Ray keeps sockets in it.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="ray", dir="/tmp"))
            # With statistics off, a head still asks the clouds' metadata addresses where it runs,
            # unless this file exists, and still reports that statistics are off.
            Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
            reports = stack.enter_context(OpenAIServer(lambda call: "Noted."))
            own = {"HOME": folder, "HF_HOME": HF_HOME, "RAY_TMPDIR": folder}
            own["RAY_USAGE_STATS_REPORT_URL"] = reports.url
            self._keeper = stack.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", __name__],
                    cwd=Path(__file__).parents[2],
                    env=os.environ | ENVIRONMENT | own,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    text=True,
                )
            )
            stack.callback(Node([self._keeper.pid]).kill)
            self.head = self.add()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def add(self):
        print(file=self._keeper.stdin, flush=True)
        self.address, pids = json.loads(self._keeper.stdout.readline())
        return Node(pids)


def main():
    """Adds a node for each line read. `ray start` would join none to a head on loopback."""
    from ray.cluster_utils import Cluster

    cluster = Cluster()
    for _ in sys.stdin:
        with redirect_stdout(sys.stderr):
            node = cluster.add_node(num_cpus=1, include_dashboard=False, wait=False)
        pids = [info.process.pid for infos in node.all_processes.values() for info in infos]
        print(json.dumps([cluster.address, pids]), flush=True)


if __name__ == "__main__":
    main()
