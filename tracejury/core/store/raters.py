"""People and judges, and the versions of each judge."""

import json
from collections.abc import Mapping

from tracejury.core.errors import InputError, listing
from tracejury.core.records import RESERVED_RATERS, Rater, RaterKind, digest
from tracejury.core.store.database import Database

_SELECT = "SELECT key, name, kind, version, current FROM raters"


class Raters:
    def __init__(self, db: Database) -> None:
        self._db = db

    def record(
        self, name: str, kind: RaterKind, fingerprint: Mapping[str, object] | None = None
    ) -> Rater:
        """The rater with this fingerprint, which from now on is what the bare name means."""
        packed = json.dumps(fingerprint, sort_keys=True) if fingerprint else ""
        with self._db.transaction():
            self.check(name, kind)
            self._db.execute(
                """INSERT OR IGNORE INTO raters
                   SELECT NULL, ?, ?, coalesce(max(version), 0) + 1, ?, 1
                   FROM raters WHERE name = ?""",
                (name, kind, packed, name),
            )
            self._db.execute(
                "UPDATE raters SET current = NOT current WHERE name = ? "
                "AND current != (fingerprint = ?)",
                (name, packed),
            )
        return self.named(name)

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
                return rater
        taken = [rater.version for rater in versions]
        key = self._db.insert(
            "INSERT INTO raters VALUES (NULL,?,?,?,?,?)",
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
        return self.all()[key]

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
        names = [rater.name for rater in self.all().values()]
        alike = (known for known in names if known.casefold() == name.casefold())
        return name if name in names else next(alike, name)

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

    def named(self, reference: str) -> Rater:
        """`gpt` is the current version, and `gpt@1` a particular one."""
        raters = self.all().values()
        for rater in raters:
            if reference in (str(rater), f"{rater.name}@{rater.version}"):
                return rater
        known = listing([str(rater) for rater in raters])
        raise InputError(f'there is no rater "{reference}"; the raters are: {known}')
