"""People and judges, and the versions of each judge."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from tracejury.core.errors import InputError, listing
from tracejury.core.records import RESERVED_RATERS, Rater, RaterKind, digest
from tracejury.core.store import exposure_log
from tracejury.core.store.archive import next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations

_SELECT = "SELECT key, name, kind, version, current FROM raters"
_ADD_USE = "INSERT INTO rater_uses (operation, rater, displaces) VALUES (?,?,?)"


def known_spelling(name: str, known: Collection[str]) -> str:
    """The known name that differs from this one at most in letter case, or else this one."""
    alike = (other for other in known if other.casefold() == name.casefold())
    return name if name in known else next(alike, name)


class Raters:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def record(
        self, name: str, kind: RaterKind, fingerprint: Mapping[str, object] | None = None
    ) -> Rater:
        """The rater with this fingerprint, which from now on is what the bare name means."""
        packed = json.dumps(fingerprint, sort_keys=True) if fingerprint else ""
        with self._db.transaction():
            self.check(name, kind)
            added = self._db.execute(
                f"""INSERT OR IGNORE INTO raters (key, name, kind, version, fingerprint, current)
                    SELECT {next_key("raters")}, ?, ?, coalesce(max(version), 0) + 1, ?, 1
                    FROM raters WHERE name = ?""",
                (name, kind, packed, name),
            ).rowcount
            switched = self._db.execute(
                "UPDATE raters SET current = NOT current WHERE name = ? "
                "AND current != (fingerprint = ?)",
                (name, packed),
            ).rowcount
            rater = self.named(name)
            self._note_use(rater, changed=bool(added or switched), displaces=True)
        return rater

    def _note_use(self, rater: Rater, *, changed: bool, displaces: bool) -> None:
        if rater.kind == "human":
            exposure_log.bring_back(self._db)
        elif changed:
            self._db.execute(_ADD_USE, (self._operations.current(), rater.key, displaces))
        else:
            self._operations.note(_ADD_USE, rater.key, displaces)

    def adopt(
        self, name: str, kind: RaterKind, *, fingerprint: str, version: int | None, current: bool
    ) -> Rater:
        """The rater that a file means, added if it is new. It never displaces a current version.

        `fingerprint` is one of `fingerprint_hashes`, from this or another workspace, or empty.
        The file's `version` number is kept where it is free.
        """
        self.check(name, kind)
        versions = [rater for rater in self.all().values() if rater.name == name]
        hashes = self.fingerprint_hashes()
        if not fingerprint:
            numbered = [hashes[rater.key] for rater in versions if rater.version == version]
            fingerprint = next(iter(numbered), digest("" if current else version))
        for rater in versions:
            if hashes[rater.key] == fingerprint:
                if current:
                    self._note_use(rater, changed=False, displaces=False)
                return rater
        taken = [rater.version for rater in versions]
        key = self._db.insert(
            f"""INSERT INTO raters (key, name, kind, version, fingerprint, current)
                VALUES ({next_key("raters")},?,?,?,?,?)""",
            (
                *(
                    name,
                    kind,
                    version if version and version not in taken else max([0, *taken]) + 1,
                ),
                "" if fingerprint == digest("") else json.dumps({"imported": fingerprint}),
                current and not any(rater.current for rater in versions),
            ),
        )
        rater = self.all()[key]
        if current:
            self._note_use(rater, changed=True, displaces=False)
        return rater

    def fingerprint(self, rater: Rater) -> dict[str, Any]:
        """What `record` was given for this version."""
        text = self._db.value("SELECT fingerprint FROM raters WHERE key = ?", (rater.key,))
        return dict(json.loads(text or "{}"))

    def fingerprint_hashes(self) -> dict[int, str]:
        """What tells one version of a judge from another, also across workspaces."""
        rows = self._db.execute("SELECT key, fingerprint FROM raters")
        return {key: json.loads(text or "{}").get("imported") or digest(text) for key, text in rows}

    def check(self, name: str, kind: RaterKind) -> None:
        """Raises if no rater of this kind can have this name."""
        if name.casefold() in RESERVED_RATERS:
            raise InputError(f'the rater name "{name}" is reserved; choose another')
        base, at, number = name.rpartition("@")
        if not name.strip() or (at and base and number.isdigit()):
            raise InputError(f'"{name}" cannot name a rater: it is empty or ends like a version')
        known = self._db.value("SELECT kind FROM raters WHERE name = ?", (name,))
        if known not in (None, kind):
            raise InputError(f'"{name}" is already a {known} here, and cannot also be a {kind}')

    def spelled(self, name: str) -> str:
        """Ana and ana are one rater: the spelling on record, or else this one."""
        return known_spelling(name, [rater.name for rater in self.all().values()])

    def find(self, name: str, fingerprint: Mapping[str, object]) -> Rater | None:
        """Like `record`, but writes nothing."""
        sql = "SELECT key FROM raters WHERE name = ? AND fingerprint = ?"
        key = self._db.value(sql, (name, json.dumps(fingerprint, sort_keys=True)))
        return self.all().get(key)

    def all(self) -> dict[int, Rater]:
        rows = self._db.execute(f"{_SELECT} ORDER BY key")
        return {
            key: Rater(key, name, kind, version, bool(current))
            for key, name, kind, version, current in rows
        }

    def by_last_use(self) -> list[Rater]:
        """From the judge that was last run or imported, back. People come after the judges."""
        last = dict(self._db.execute("SELECT rater, max(key) FROM rater_uses GROUP BY rater"))
        return sorted(self.all().values(), key=lambda rater: -last.get(rater.key, 0))

    def of_reference(self, reference: str) -> int | None:
        """The key of the rater that a saved result names as its reference; None for people."""
        name = reference.removesuffix(" (model-labelled)")
        return next((key for key, rater in self.all().items() if str(rater) == name), None)

    def named(self, reference: str) -> Rater:
        """`gpt` is the current version, and `gpt@1` a particular one."""
        raters = self.all().values()
        for rater in raters:
            if reference in (str(rater), f"{rater.name}@{rater.version}"):
                return rater
        known = listing([str(rater) for rater in raters])
        raise InputError(f'there is no rater "{reference}"; the raters are: {known}')


def settle_current(db: Database) -> None:
    """Says anew which version each judge's bare name means, once some have left or returned.

    It is the version that was run last, or else the one that was imported first.
    """
    db.execute(
        """UPDATE raters AS r SET current = key IS (
               SELECT u.rater FROM rater_uses u JOIN raters same ON same.key = u.rater
               LEFT JOIN operations o ON o.key = u.operation WHERE same.name = r.name
               ORDER BY o.withdrawal IS NULL DESC, displaces * u.key DESC, u.key LIMIT 1)
           WHERE kind = 'judge'"""
    )
