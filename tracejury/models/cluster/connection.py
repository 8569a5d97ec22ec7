"""Joins a Ray cluster, and leaves it when the work is done or its head is gone."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from urllib.parse import urlsplit

from tracejury.core.errors import InputError, MachineryError, TracejuryError
from tracejury.core.extras import require
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.models.cluster.layout import Cluster

_SECONDS_TO_CONNECT = 5


@contextmanager
def joined(address: str | None) -> Iterator[Cluster | None]:
    """The cluster at `address`, or None without one. A notebook's own connection is kept."""
    if address is None:
        yield None
        return
    require("ray", str(flag("--ray")))
    if address != "auto":
        _knock(address)
    import ray

    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(sys.stderr))  # where Ray prints news of a lost node
        if not ray.is_initialized():
            head = _connect(address)
            stack.callback(ray.shutdown)
            left = threading.Event()
            stack.callback(left.set)
            threading.Thread(target=_watch, args=(head, left), daemon=True).start()
        nodes = ray.nodes()  # type: ignore[no-untyped-call]
        yield Cluster([node["Resources"] for node in nodes if node["Alive"]])


def _knock(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not (host and port):
        raise InputError(
            f"{flag('--ray')} takes the HOST:PORT that `ray start` printed, or auto, "
            f'not "{address}"; '
            "run the command on one of the cluster's machines"
        )
    try:
        socket.create_connection((host, port), _SECONDS_TO_CONNECT).close()
    except OSError as error:
        raise MachineryError(f"no Ray cluster answers at {address}: {error}") from None


def _connect(address: str) -> str:
    """Returns the head's address."""
    import ray
    from ray._private import services

    try:
        # Ray has no public way to say what `auto` stands for, which may be a head that has died.
        if address == "auto" and hasattr(services, "get_ray_address_from_environment"):
            _knock(services.get_ray_address_from_environment(address, None))
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        cause = " ".join(str(error).split())
        raise MachineryError(f"cannot join the Ray cluster {address}: {cause:.400}") from None
    return str(ray.get_runtime_context().gcs_address)


def _watch(head: str, left: threading.Event) -> None:
    """Without its head, Ray ends this process with exit code 1, which here would mean "done".

    Its calls block until then, so no exception could be raised, and the process is ended first.
    """
    patience = 0.6 * float(os.environ.get("RAY_gcs_rpc_server_reconnect_timeout_s", 60))  # noqa: SIM112
    answered = time.monotonic()
    while not left.wait(patience / 10):
        try:
            _knock(head)
            answered = time.monotonic()
        except TracejuryError as error:
            if time.monotonic() - answered > patience:
                log.error("%s. Finished work is kept; run this again to resume", error)
                os._exit(MachineryError.exit_code)
