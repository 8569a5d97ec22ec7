"""`review invite`, `revoke` and `links`: who may open the review page."""

from dataclasses import dataclass

from tracejury.annotate.review import links
from tracejury.api.server import settle_port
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
