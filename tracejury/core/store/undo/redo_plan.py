"""Moves a withdrawal's rows back from the archive, or says what stands in their way."""

import sqlite3
import time
from collections import Counter

from tracejury.core.errors import InputError, listing
from tracejury.core.progress import log
from tracejury.core.store import exposure_log
from tracejury.core.store.archive import Archive, Keys, counted_as
from tracejury.core.store.database import Database
from tracejury.core.store.repeats import REPEATABLE, Repeatable, Survivors, repeats_in, transfer
from tracejury.core.store.results import count_missing, raters_of_judges, resting_on
from tracejury.core.store.undo.undo_plan import thresholds_resting_on

_OWNED = ("labels", "thresholds", "argilla_answers", "results")
_TABLES = (
    *("traces", "texts", "batches", "members", "overlaps", "proposals", "argilla_datasets"),
    *("labels", "assisted_rulings", "argilla_answers", "flags", "thresholds", "links"),
    *("drafts", "put_off", "results", "imports", "carries"),
)
_REFERENCES = {
    "traces": dict.fromkeys(("labels", "members", "flags"), "trace"),
    "batches": dict.fromkeys(("labels", "flags", "drafts", "put_off"), "batch")
    | {"batches": "follows"},
    "labels": {"argilla_answers": "label"},
    "groups": {"traces": "group_key"},
    "rubrics": dict.fromkeys(("labels", "batches", "flags", "thresholds"), "rubric"),
    "raters": dict.fromkeys(
        ("labels", "flags", "thresholds", "links", "drafts", "put_off"), "rater"
    ),
}
"""For each table, the columns of others that hold its keys."""
_CARRY = "rubric, question, old_meaning, new_meaning"
_BY_UNDO = "withdrawal IN (SELECT key FROM withdrawals WHERE undoes)"


class RedoPlan:
    def __init__(self, db: Database, withdrawal: int) -> None:
        self._db, self._archive = db, Archive(db, withdrawal)
        self._key, self._ours = withdrawal, f"withdrawal = {withdrawal}"

    def restore(self) -> dict[str, int]:
        """Returns how many rows of each table came back."""
        db = self._db
        redone = Keys(db, "operations_returning")
        redone.add(f"SELECT key FROM operations WHERE {self._ours}")
        db.execute(f"UPDATE operations SET withdrawal = NULL WHERE {self._ours}")
        db.execute("UPDATE withdrawals SET restored = ? WHERE key = ?", (time.time(), self._key))
        self._gather()
        if revived := self._hand_over():
            redone.update(revived)
            self._gather()
        self._check_foundations()
        self._check_derived()
        self._check_names()
        self._restore_sets()
        self._restore_shared("groups", same="name")
        self._restore_shared("rubrics", same="hash")
        self._archive.take("raters", f"key IN {self._needed('raters')}")
        db.execute(  # the same may have been approved again meanwhile
            f"""DELETE FROM withdrawn_carries
                WHERE {self._ours} AND ({_CARRY}) IN (SELECT {_CARRY} FROM carries)"""
        )
        count_missing(db, f"withdrawn_labels l WHERE l.{self._ours}", -1)
        try:
            counts = Counter({table: self._archive.take(table) for table in _TABLES})
        except sqlite3.IntegrityError as error:
            raise InputError(
                f"the same was stored again since it was withdrawn ({error})"
            ) from None
        self._take_back_own(redone)
        exposure_log.bring_back(db)
        if counts["traces"]:
            db.execute("DELETE FROM text_hashes")
        named = ("traces", "batches", "labels", "flags", "thresholds", "results", "drafts")
        return {counted_as(table): counts[table] for table in named if counts[table]}

    def _gather(self) -> None:
        """A row that several operations brought left with the last of them, and returns with the
        first. So do the standing labels and flags on such a trace."""
        db, standing = self._db, Survivors(self._db)
        standing.batches.add(f"SELECT key FROM withdrawn_batches WHERE {self._ours}")
        traces = self._brought("traces", standing, "1")
        self._adopt("traces", f"key IN {traces}")
        self._adopt("texts", f"trace IN {traces}")

        raters = Keys(db, "raters_standing")
        raters.add("SELECT key FROM raters")
        raters.add(
            f"""SELECT key FROM withdrawn_raters WHERE {self._ours} OR {_BY_UNDO}
                EXCEPT SELECT r.key FROM {self._raters_of_withdrawn_judges()}"""
        )
        supported = f"""+t.rater IN {raters} AND (+t.trace IN (SELECT key FROM traces)
            OR +t.trace IN (SELECT key FROM withdrawn_traces WHERE {self._ours}))"""
        labels = self._brought("labels", standing, supported)
        self._adopt("labels", f"key IN {labels}")
        self._adopt("assisted_rulings", f"label IN {labels}")
        pulled = standing.holds("t.operation", "NULL")
        self._adopt("argilla_answers", f"label IN {labels} AND {pulled}")
        self._adopt("flags", f"{_BY_UNDO} AND {supported} AND {standing.holds('NULL', 't.batch')}")

        for table in REPEATABLE:
            ours = Keys(db, "rows_returning")
            ours.add(f"SELECT key FROM withdrawn_{table} WHERE {self._ours}")
            transfer(db, table, ours, standing, prefix="withdrawn_")

    def _brought(self, table: Repeatable, standing: Survivors, supported: str) -> Keys:
        """The rows that other undos took, and that a standing operation brought."""
        keys, archived = Keys(self._db, f"{table}_brought"), f"withdrawn_{table}"
        where = f"NOT t.{self._ours} AND t.{_BY_UNDO} AND {supported}"
        keys.add(f"SELECT key FROM {archived} t WHERE {standing.owner(table)} AND {where}")
        keys.add(
            f"SELECT t.key FROM {repeats_in(archived, table)} WHERE {standing.repeat()} AND {where}"
        )
        return keys

    def _adopt(self, table: str, where: str) -> None:
        self._db.execute(f"UPDATE withdrawn_{table} AS t SET {self._ours} WHERE {where}")

    def _take_back_own(self, redone: Keys) -> None:
        """The rows that never left, since later operations had brought them too."""
        for table in REPEATABLE:
            rows = Keys(self._db, "rows_returning")
            rows.add(
                f"""SELECT t.key FROM {repeats_in(table, table)}
                    WHERE r.operation IN {redone} OR r.batch IS NOT NULL"""
            )
            transfer(self._db, table, rows, Survivors(self._db))

    def _hand_over(self) -> list[int]:
        """Our rows may belong to an operation that was undone meanwhile.

        If that was asked for, they stay withdrawn until it is redone. If it was only that nothing
        of it was left, it stands again, and is among those returned.
        """
        db, revived = self._db, []
        owners = " UNION ".join(
            f"SELECT operation FROM withdrawn_{table} WHERE {self._ours}" for table in _OWNED
        )
        undone = db.execute(
            f"""SELECT o.key, w.key, w.operation FROM operations o
                JOIN withdrawals w ON w.key = o.withdrawal WHERE o.key IN ({owners})"""
        )
        for operation, withdrawal, cause in undone.fetchall():
            if not db.value("SELECT undoes FROM withdrawals WHERE key = ?", (self._key,)):
                raise InputError(f"its labels are also withdrawn; redo operation {cause} first")
            if cause != operation:
                db.execute("UPDATE operations SET withdrawal = NULL WHERE key = ?", (operation,))
                revived.append(operation)
                continue
            theirs = f"{self._ours} AND operation = {operation}"
            labels = f"label IN (SELECT key FROM withdrawn_labels WHERE {theirs})"
            following = [("assisted_rulings", labels), ("argilla_answers", labels)]
            for table, where in (*following, *((table, theirs) for table in _OWNED)):
                sql = f"UPDATE withdrawn_{table} SET withdrawal = ? WHERE {where}"
                db.execute(sql, (withdrawal,))
        return revived

    def _needed(self, table: str) -> Keys:
        """The withdrawn rows of a table that are ours, or that ours refer to."""
        keys = Keys(self._db, f"{table}_needed")
        keys.add(f"SELECT key FROM withdrawn_{table} WHERE {self._ours}")
        for other, column in _REFERENCES[table].items():
            keys.add(
                f"""SELECT key FROM withdrawn_{table}
                    WHERE key IN (SELECT {column} FROM withdrawn_{other} WHERE {self._ours})"""
            )
        return keys

    def _check_foundations(self) -> None:
        for table in ("traces", "batches", "labels", "raters"):
            found = self._db.execute(
                f"""SELECT w.operation, w.undoes FROM withdrawn_{table} t
                    JOIN withdrawals w ON w.key = t.withdrawal
                    WHERE t.key IN {self._needed(table)} AND w.key != {self._key}
                    AND ({table != "raters"} OR NOT w.undoes) LIMIT 1"""
            ).fetchone()
            if found:
                raise _resting_on(table, *found)

    def _check_derived(self) -> None:
        """Thresholds and learned judges need their labels, and a learned judge's labels need it."""
        db = self._db
        judges = f"(SELECT * FROM withdrawn_results WHERE {self._ours})"
        taught = f"SELECT t.withdrawal FROM {resting_on(judges, 'labels', 'withdrawn_labels')}"
        needed = self._needed("raters")
        learned = f"SELECT x.withdrawal FROM {self._raters_of_withdrawn_judges()}"
        blockers = {
            "labels": db.value(f"{taught} WHERE NOT t.{self._ours}") or self._threshold_blocker(),
            "learned judges": db.value(f"{learned} WHERE r.key IN {needed}"),
        }
        for what, withdrawal in blockers.items():
            if withdrawal:
                sql = "SELECT operation, undoes FROM withdrawals WHERE key = ?"
                raise _resting_on(what, *db.execute(sql, (withdrawal,)).fetchone())

    def _threshold_blocker(self) -> int | None:
        """A later withdrawal that took labels to which one of our thresholds was fitted."""
        thresholds = f"(SELECT * FROM withdrawn_thresholds WHERE {self._ours})"
        sql = "SELECT key FROM withdrawals WHERE key > ? AND restored IS NULL ORDER BY key DESC"
        for (later,) in self._db.execute(sql, (self._key,)).fetchall():
            labels = f"(SELECT * FROM withdrawn_labels WHERE withdrawal = {later})"
            if thresholds_resting_on(self._db, thresholds, labels):
                return int(later)
        return None

    def _raters_of_withdrawn_judges(self) -> str:
        gone = f"(SELECT * FROM withdrawn_results WHERE NOT {self._ours})"
        standing = f"""(SELECT name, weights FROM results
                        UNION ALL SELECT name, weights FROM withdrawn_results WHERE {self._ours})"""
        return raters_of_judges("withdrawn_raters", gone, standing)

    def _check_names(self) -> None:
        clashes = {
            "set names": f"""SELECT name FROM withdrawn_sets WHERE {self._ours} AND EXISTS
                (SELECT 1 FROM traces WHERE set_name = name AND erased IS NULL)""",
            "trace ids": f"""SELECT set_name || '/' || id FROM withdrawn_traces
                JOIN traces USING (id, set_name) WHERE {self._ours}""",
            "batch names": f"""SELECT name FROM withdrawn_batches JOIN batches USING (name)
                WHERE {self._ours}""",
            "rater names": f"""SELECT DISTINCT name FROM withdrawn_raters w JOIN raters r
                USING (name) WHERE w.key IN {self._needed("raters")}
                AND (r.kind != w.kind OR r.version = w.version OR r.fingerprint = w.fingerprint)""",
            "rubric versions": f"""SELECT name || '@' || number FROM withdrawn_rubrics w
                JOIN rubrics r USING (name, number) WHERE w.key IN {self._needed("rubrics")}
                AND w.hash NOT IN (SELECT hash FROM rubrics) AND r.operation IS NOT NULL""",
        }
        for what, sql in clashes.items():
            if names := [name for (name,) in self._db.execute(sql)]:
                raise InputError(
                    f"its {what} have been used again ({listing(names, most=5)}); "
                    "undo what used them first"
                )

    def _restore_sets(self) -> None:
        """A set leaves with its last traces, which may be those of a later withdrawal."""
        self._db.execute(
            f"DELETE FROM withdrawn_sets WHERE {self._ours} AND name IN (SELECT name FROM sets)"
        )
        rows = self._db.execute(
            f"""SELECT rowid, min(withdrawal) FROM withdrawn_sets
                WHERE withdrawal >= {self._key} AND name NOT IN (SELECT name FROM sets)
                AND name IN (SELECT set_name FROM withdrawn_traces WHERE {self._ours})
                GROUP BY name ORDER BY place"""
        )
        for rowid, _ in rows.fetchall():
            self._archive.take("sets", f"rowid = {rowid}")

    def _restore_shared(self, table: str, *, same: str) -> None:
        """Groups and rubric versions are known by their content. Where one has been stored again,
        the withdrawn rows take its new key."""
        db, needed = self._db, self._needed(table)
        twins = f"""SELECT w.key AS old, t.key AS new FROM withdrawn_{table} w
                    JOIN {table} t USING ({same}) WHERE w.key IN {needed}"""
        for other, column in _REFERENCES[table].items():
            db.execute(
                f"UPDATE withdrawn_{other} SET {column} = new FROM ({twins}) WHERE {column} = old"
            )
        db.execute(f"DELETE FROM withdrawn_{table} WHERE key IN (SELECT old FROM ({twins}))")
        if table == "rubrics":
            self._restore_rubrics(needed)
        else:
            self._archive.take(table, f"key IN {needed}")

    def _restore_rubrics(self, needed: Keys) -> None:
        """A command that only read a rubric may have taken its number, and cannot be undone."""
        db = self._db
        sql = f"SELECT key, name, number FROM withdrawn_rubrics WHERE key IN {needed} ORDER BY key"
        for key, name, number in db.execute(sql).fetchall():
            if db.value("SELECT 1 FROM rubrics WHERE name = ? AND number = ?", (name, number)):
                free = db.value("SELECT max(number) + 1 FROM rubrics WHERE name = ?", (name,))
                db.execute("UPDATE withdrawn_rubrics SET number = ? WHERE key = ?", (free, key))
                log.warning(
                    "%s@%d is another version by now, so this one is %d", name, number, free
                )
            self._archive.take("rubrics", f"key = {key}")


def _resting_on(what: str, operation: int, undone: bool) -> InputError:
    first = f"{'redo' if undone else 'undo'} operation {operation} first"
    return InputError(f"it rests on {what} that are withdrawn; {first}")
