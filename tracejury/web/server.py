"""`serve` and `review serve`: listens, says where, and answers until it is interrupted."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from threading import Thread

import uvicorn

from tracejury.annotate.review.links import LOOPBACK
from tracejury.api.server import ServerInfo, begin_serving, listen, running
from tracejury.core.progress import log
from tracejury.core.records import Batch
from tracejury.core.workspace import Workspace
from tracejury.web.app import make_app
from tracejury.web.browse import read_ahead
from tracejury.web.context import Site


def serve(
    workspace: Workspace,
    batch: Batch | None,
    *,
    ready: Callable[[ServerInfo], None],
    name: str | None = None,
    answers: float | None = None,
    max_cost: float | None = None,
    host: str | None = None,
    port: int | None = None,
) -> None:
    """Calls `ready` once the page can be opened. Without a `batch`, annotators may answer any."""
    site = Site(workspace.path, batch, max_cost)
    host = LOOPBACK if host is None else host
    with listen(workspace, host, port) as listener:
        # Accepted sockets inherit this. Without it, each reply waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, bound = listener.getsockname()[:2]
        place = ipaddress.ip_address(address)
        names = set()
        if not place.is_loopback:
            log.warning("the page is open on %s over plain HTTP; prefer an SSH tunnel", host)
            names = {host.lower(), socket.gethostname().lower()}
        shown = socket.gethostname() if place.is_unspecified else host if names else address
        serving = begin_serving(
            workspace, batch, host=shown, port=bound, name=name, answers=answers
        )
        config = uvicorn.Config(
            make_app(site, names),
            log_level="warning",
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        with running(workspace, shown, bound), site.closing, suppress(KeyboardInterrupt):
            if batch is None:  # reviewers of one batch may never open a list
                Thread(target=read_ahead, args=(site,), daemon=True).start()
            ready(serving)
            uvicorn.Server(config).run(sockets=[listener])
