"""`serve`, and `review invite`, `revoke` and `links`: the page, and who may open it.

It has no public function, since it runs a server.
"""

import socket
from contextlib import AbstractContextManager
from dataclasses import dataclass

from tracejury.annotate.review import links
from tracejury.annotate.review.links import LOOPBACK, USUAL_PORT, own_link
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.locks import is_taken, turn
from tracejury.core.processes import listen_on
from tracejury.core.progress import log
from tracejury.core.records import Batch
from tracejury.core.workspace import Workspace


@dataclass(frozen=True)
class LinkHolder:
    name: str
    lead: bool
    reads_all: bool


@dataclass(frozen=True)
class LinkList:
    links: list[LinkHolder]


@dataclass(frozen=True)
class Revoked:
    revoked: str


def review_invite(
    workspace: Workspace, name: str, *, lead: bool | None = None, read_all: bool | None = None
) -> links.Link:
    """A person's new link to the review page, in place of any other.

    A `lead` may adjudicate. An annotator reads only the batches that they may answer, or with
    `read_all` every trace. Left out, each stays as it was, and is off for a new person.
    """
    with workspace.store.transaction():
        settle_port(workspace)
        return links.invite(workspace, name, lead=lead, reads_all=read_all)


def review_revoke(workspace: Workspace, name: str) -> Revoked:
    """Ends a person's links at once. Their answers are kept; see also `argilla_remove_user`."""
    return Revoked(links.revoke(workspace, name))


def review_links(workspace: Workspace) -> LinkList:
    """Who has a link to the review page."""
    people = workspace.store.links.people()
    return LinkList([LinkHolder(each.name, each.lead, each.may_read_all) for each in people])


_SERVING = "serving the review page at {} on port {}"


@dataclass(frozen=True, kw_only=True)
class ServerInfo:
    batch: str | None
    """What an annotator's link opens. It is None, like the next three, until one is drawn."""
    rubric: str | None
    size: int | None
    answers: float | None
    name: str
    lead: bool
    url: str
    """The personal link of `name`."""


def _address(workspace: Workspace) -> tuple[str, int]:
    return workspace.store.links.address() or (LOOPBACK, USUAL_PORT)


def running(workspace: Workspace, host: str, port: int) -> AbstractContextManager[None]:
    """Held by the server, so that others can tell its port from one that a stranger has taken."""
    return turn(workspace.path, _SERVING.format(host, port))


def listen(workspace: Workspace, host: str, port: int | None = None) -> socket.socket:
    """Without a `port`, on the one that links name; failing that, on any."""
    return listen_on(host, (_address(workspace)[1], 0) if port is None else (port,))


def settle_port(workspace: Workspace) -> None:
    """Makes links name the port of the running server, or else one that the next can have."""
    host, port = _address(workspace)
    if not is_taken(workspace.path, _SERVING.format(host, port)):
        with listen(workspace, LOOPBACK) as listener:
            _move(workspace, host, listener.getsockname()[1])


def _move(workspace: Workspace, host: str, port: int) -> None:
    before = _address(workspace)[1]
    if port != before and workspace.store.links.people():
        log.warning("earlier links name port %d, and now need %d in its place", before, port)
    workspace.store.links.set_address(host, port)


def set_answers(workspace: Workspace, batch: Batch, answers: float) -> None:
    """How many people answer each trace. With 1.2, a fifth of the traces get a second person."""
    if not 1 <= answers <= 1000:
        raise InputError(f"{flag('--answers')} must be from 1 to 1000, not {answers}")
    workspace.store.reviews.set_overlap(batch, answers)


def begin_serving(
    workspace: Workspace,
    batch: Batch | None,
    *,
    host: str,
    port: int,
    name: str | None,
    answers: float | None,
) -> ServerInfo:
    """Notes the page's address for later links, and gives one to whoever runs it."""
    store = workspace.store
    chosen = batch or next(reversed(store.batches.all()), None)
    with store.transaction():
        if chosen and answers is not None:
            set_answers(workspace, chosen, answers)
        _move(workspace, host, port)
        link = own_link(store, name)
    store.copies.catch_up()
    return ServerInfo(
        batch=chosen.name if chosen else None,
        rubric=str(store.rubrics.get(chosen.rubric_version)) if chosen else None,
        size=chosen.size if chosen else None,
        answers=store.reviews.overlap(chosen) if chosen else None,
        name=link.name,
        lead=link.lead,
        url=link.url,
    )
