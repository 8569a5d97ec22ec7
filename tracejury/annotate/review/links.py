"""Personal links to the review page. A link is shown once, when it is made."""

import getpass
from dataclasses import dataclass

from tracejury.core.errors import InputError, listing
from tracejury.core.store import Store
from tracejury.core.store.links import Person
from tracejury.core.workspace import Workspace
from tracejury.formats.cells import as_name, caseless

LOOPBACK, USUAL_PORT = "127.0.0.1", 8642


@dataclass(frozen=True)
class Link:
    name: str
    lead: bool
    url: str
    reads_all: bool
    """It reads every trace, and not only those of the batches that it may answer."""


def invite(
    workspace: Workspace, name: str, *, lead: bool | None = None, reads_all: bool | None = None
) -> Link:
    """A new link for this person, in place of any that they had. None changes no right."""
    store = workspace.store
    with store.transaction():
        person = _person(store, name, lead=False)
        if lead is not None:
            person = person._replace(lead=lead)
        if reads_all is not None:
            person = person._replace(reads_all=reads_all)
        store.links.revoke(person.key)
        return _link(store, person)


def own_link(store: Store, name: str | None) -> Link:
    """One more link for whoever runs the server: a lead, unless invited as an annotator.

    Their earlier links stay valid, so that an open page outlives a restart.
    """
    with store.transaction():
        return _link(store, _person(store, login() if name is None else name, lead=True))


def revoke(workspace: Workspace, name: str) -> str:
    """Ends a person's links at once, and returns their name. Their answers are kept."""
    store = workspace.store
    with store.transaction():
        people = store.links.people()
        for person in people:
            if caseless(person.name) == caseless(name):
                store.links.revoke(person.key)
                return person.name
    known = listing([person.name for person in people])
    raise InputError(f'"{name}" has no link; those who have one are: {known}')


def _person(store: Store, name: str, *, lead: bool) -> Person:
    """In the role that they have; `lead` is for someone without a link."""
    rater = store.raters.record(store.raters.spelled(as_name(name, "name")), "human")
    known = (other for other in store.links.people() if other.key == rater.key)
    return next(known, Person(rater.key, rater.name, lead))


def _link(store: Store, person: Person) -> Link:
    """The token follows a "#", so browsers put it in no request line and no referrer."""
    host, port = store.links.address() or (LOOPBACK, USUAL_PORT)
    token = store.links.add(person)
    place = f"[{host}]" if ":" in host else host
    url = f"http://{place}:{port}/#{token}"
    return Link(person.name, person.lead, url, person.may_read_all)


def login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "me"
