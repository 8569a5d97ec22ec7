"""Who may use the review page, and where it was last served. No token is kept, only its hash."""

import hashlib
import secrets
from typing import NamedTuple

from tracejury.core.store.database import Database

_PEOPLE = """SELECT DISTINCT r.key, r.name, lead, reads_all
             FROM links l JOIN raters r ON r.key = l.rater"""


class Person(NamedTuple):
    key: int
    """As a rater."""
    name: str
    lead: bool
    reads_all: bool = False
    """An annotator may also read the traces outside their batches, as any lead may."""

    @property
    def may_read_all(self) -> bool:
        return self.lead or self.reads_all


class Links:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, person: Person) -> str:
        """A new token. The person's other tokens go on working."""
        token = secrets.token_urlsafe(24)
        sql = "INSERT INTO links (hash, rater, lead, reads_all) VALUES (?,?,?,?)"
        self._db.execute(sql, (_hash(token), person.key, person.lead, person.reads_all))
        return token

    def revoke(self, rater: int) -> None:
        self._db.execute("DELETE FROM links WHERE rater = ?", (rater,))
        self._db.execute("DELETE FROM claims WHERE rater = ?", (rater,))

    def holder(self, token: str) -> Person | None:
        row = self._db.execute(f"{_PEOPLE} WHERE hash = ?", (_hash(token),)).fetchone()
        return None if row is None else _person(*row)

    def people(self) -> list[Person]:
        rows = self._db.execute(f"{_PEOPLE} ORDER BY r.key")
        return [_person(*row) for row in rows]

    def address(self) -> tuple[str, int] | None:
        """The host and port that links name."""
        row: tuple[str, int] | None = self._db.execute("SELECT host, port FROM page").fetchone()
        return row

    def set_address(self, host: str, port: int) -> None:
        self._db.execute("INSERT OR REPLACE INTO page VALUES (1,?,?)", (host, port))


def _person(key: int, name: str, lead: int, reads_all: int) -> Person:
    return Person(key, name, bool(lead), bool(reads_all))


def _hash(token: str) -> str:
    """A token is 192 random bits, so a quick hash is enough."""
    return hashlib.sha256(token.encode()).hexdigest()
