"""Finds all that rests on some operations or raters, and moves it to the archive."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tracejury.core.store import exposure_log
from tracejury.core.store.archive import Archive, Keys, counted_as
from tracejury.core.store.database import Database
from tracejury.core.store.operations import COUNTED
from tracejury.core.store.repeats import REPEATABLE, Repeatable, Survivors, repeats_in, transfer
from tracejury.core.store.results import count_missing, raters_of_judges, resting_on


class UndoPlan:
    """The rows that are to leave, which they do in `withdraw`. Those that another operation
    brought too are given to it at once, so use this in a transaction."""

    def __init__(
        self, db: Database, *, operations: Sequence[int] = (), raters: Sequence[int] = ()
    ) -> None:
        self._db = db
        self._operations, self._raters = Keys(db, "operations_going"), Keys(db, "raters_going")
        self._traces, self._batches = Keys(db, "traces_going"), Keys(db, "batches_going")
        self._labels, self._flags = Keys(db, "labels_going"), Keys(db, "flags_going")
        self._thresholds, self._judges = Keys(db, "thresholds_going"), Keys(db, "judges_going")
        self._tables = {
            "traces": self._traces,
            "batches": self._batches,
            "labels": self._labels,
            "flags": self._flags,
            "thresholds": self._thresholds,
            "results": self._judges,
        }
        self._operations.update(operations)
        self._raters.update(raters)
        self._added = f"operation IN {self._operations}"
        self._unfinished = f"batch IN {self._batches} OR rater IN {self._raters}"
        self._standing = Survivors(db)
        self._standing.operations.remove(self._operations)
        self.kept: dict[str, int] = {}
        """How many traces and labels stay, since another operation brought them too."""

        self._traces.add(f"SELECT key FROM traces WHERE {self._added}")
        self._keep_repeated("traces")
        self._find_batches()
        self._standing.batches.remove(self._batches)
        self._find_labels()
        self._flags.add(
            f"SELECT key FROM flags WHERE trace IN {self._traces} OR {self._unfinished}"
        )
        self._find_thresholds()

    def _keep_repeated(self, table: Repeatable) -> None:
        going = self._tables[table]
        kept = transfer(self._db, table, going, self._standing)
        going.remove(kept)
        if len(kept):
            self.kept[table] = len(kept)

    def _find_labels(self) -> None:
        """With the judges that learned from any of them, and those judges' own labels."""
        labels, traces = self._labels, self._traces
        for where in (self._added, f"batch IN {self._batches}"):
            labels.add(f"SELECT key FROM labels WHERE {where} AND +trace NOT IN {traces}")
        self._keep_repeated("labels")
        labels.add(f"SELECT key FROM labels WHERE trace IN {traces}")
        self._find_labels_of_raters()

        self._judges.add(f"SELECT key FROM results WHERE {self._added}")
        self._judges.add(f"SELECT x.key FROM {resting_on('results', 'labels', labels)}")
        if len(self._judges):
            gone = f"(SELECT * FROM results WHERE key IN {self._judges})"
            standing = f"(SELECT * FROM results WHERE key NOT IN {self._judges})"
            self._raters.add(f"SELECT r.key FROM {raters_of_judges('raters', gone, standing)}")
            self._find_labels_of_raters()

    def _find_labels_of_raters(self) -> None:
        if len(self._raters):  # no index serves this
            self._labels.add(f"SELECT key FROM labels WHERE rater IN {self._raters}")

    def _find_batches(self) -> None:
        """A batch rests on every trace that it could have drawn, and on its rubric's earlier ones.

        It does not rest on the labels that made its strata: its chances are known all the same.
        """
        self._batches.add(
            f"""SELECT key FROM batches b WHERE {self._added} OR EXISTS
                (SELECT 1 FROM members WHERE batch = b.key AND trace IN {self._traces})"""
        )
        self._batches.add(
            f"""WITH named AS (SELECT b.key, r.name FROM batches b JOIN rubrics r ON r.key = rubric)
                SELECT later.key FROM named going JOIN named later USING (name)
                WHERE going.key IN {self._batches} AND later.key > going.key"""
        )

    def _find_thresholds(self) -> None:
        self._thresholds.add(
            f"SELECT key FROM thresholds WHERE {self._added} OR rater IN {self._raters}"
        )
        going = f"(SELECT * FROM labels WHERE key IN {self._labels})"
        self._thresholds.update(thresholds_resting_on(self._db, "thresholds", going))

    def by_operation(self) -> dict[int | None, dict[str, int]]:
        """How many rows of each table leave. What people gave on the page has no operation."""
        found: dict[int | None, dict[str, int]] = defaultdict(dict)
        for table, keys in self._tables.items():
            owner = "NULL" if table == "flags" else "operation"
            sql = f"SELECT {owner}, count(*) FROM {table} WHERE key IN {keys} GROUP BY 1"
            for operation, count in self._db.execute(sql):
                found[operation][counted_as(table)] = count
        if drafts := self._db.value(f"SELECT count(*) FROM drafts WHERE {self._unfinished}"):
            found[None]["drafts"] = drafts
        return {operation: {} for operation in self._emptied()} | found

    def _emptied(self) -> list[int]:
        """The operations that lose all that they brought, though some of it may be others' own."""
        standing = self._standing
        touched = [f"SELECT operation FROM repeats WHERE batch IN {self._batches}"]
        left = ["SELECT 1 FROM edits WHERE operation = o.key"]
        for table in COUNTED:
            going = self._tables[table]
            touched.append(f"SELECT operation FROM {table} WHERE key IN {going}")
            left.append(f"SELECT 1 FROM {table} WHERE operation = o.key AND +key NOT IN {going}")
        for table in REPEATABLE:
            going = self._tables[table]
            touched.append(f"SELECT r.operation FROM {repeats_in(going, table)}")
            left.append(
                f"""SELECT 1 FROM {repeats_in(table, table)} WHERE r.operation = o.key
                    AND {standing.repeat()} AND +t.key NOT IN {going}"""
            )
        nothing_left = " AND ".join(f"NOT EXISTS ({rows})" for rows in left)
        sql = f"""SELECT key FROM operations o WHERE key IN {standing.operations}
                  AND key IN ({" UNION ".join(touched)}) AND {nothing_left}"""
        return [key for (key,) in self._db.execute(sql)]

    def counts(self) -> dict[str, int]:
        counts = Counter({counted_as(table): len(keys) for table, keys in self._tables.items()})
        counts["drafts"] = self._db.value(f"SELECT count(*) FROM drafts WHERE {self._unfinished}")
        return dict(+counts)

    def withdraw(self, archive: Archive, *, undoing: bool) -> None:
        """If `undoing`, the operations of which nothing is left are undone, and whatever only they
        used leaves too: sets, groups, raters and rubric versions."""
        db, traces, batches, labels = self._db, self._traces, self._batches, self._labels
        if undoing:
            self._mark_undone(archive)
        used = Keys(db, "raters_used")
        used.add(f"SELECT rater FROM labels WHERE key IN {labels}")
        used.add(f"SELECT rater FROM flags WHERE key IN {self._flags}")

        count_missing(db, f"labels l WHERE l.key IN {labels}", 1)
        exposure_log.set_showings_aside(db, f"batch IN {batches}")
        exposure_log.set_aside(db, f"trace IN {traces}")
        for table in ("assisted_rulings", "argilla_answers"):
            archive.put(table, f"label IN {labels}")
        for table in ("members", "overlaps", "proposals", "argilla_datasets"):
            archive.put(table, f"batch IN {batches}")
        for table in ("drafts", "put_off"):
            archive.put(table, self._unfinished)
        archive.put("texts", f"trace IN {traces}")
        for table, keys in self._tables.items():
            archive.put(table, f"key IN {keys}")
        if undoing:
            self._withdraw_unused(archive, used)

        exposure_log.set_aside(db, f"rater IN {self._raters}")
        db.execute(f"DELETE FROM claims WHERE {self._unfinished}")
        archive.put("links", f"rater IN {self._raters}")
        archive.put("raters", f"key IN {self._raters}")

    def _mark_undone(self, archive: Archive) -> None:
        self._operations.update(self._emptied())
        sql = f"UPDATE operations SET withdrawal = ? WHERE key IN {self._operations}"
        self._db.execute(sql, (archive.withdrawal,))
        for table in ("imports", "carries", "argilla_answers"):
            archive.put(table, self._added)

    def _withdraw_unused(self, archive: Archive, used: Keys) -> None:
        if len(self._traces):
            gone = f"FROM withdrawn_traces WHERE withdrawal = {archive.withdrawal}"
            archive.put("groups", "key NOT IN (SELECT group_key FROM traces)")
            archive.put(
                "sets",
                f"""name IN (SELECT set_name {gone})
                    AND NOT EXISTS (SELECT 1 FROM traces WHERE set_name = name)""",
            )
        used.add(f"SELECT rater FROM rater_uses WHERE {self._added}")
        unused = _unused("rater", "links", "drafts", "put_off")
        self._raters.add(f"SELECT key FROM {used} WHERE {unused}")
        # From the last version down, since the number of one that stays must never change.
        while archive.put(
            "rubrics",
            f"""key IN (SELECT key FROM rubrics r WHERE {_unused("rubric", "batches")}
                AND operation IN (SELECT key FROM operations WHERE withdrawal IS NOT NULL)
                AND number = (SELECT max(number) FROM rubrics WHERE name = r.name))""",
        ):
            pass


def thresholds_resting_on(db: Database, thresholds: str, labels: str) -> list[int]:
    """A threshold rests on the labels that its judge and its reference had given by then.

    Both arguments are SQL for rows, live or withdrawn.
    """
    rubrics = "(SELECT key, name FROM rubrics UNION ALL SELECT key, name FROM withdrawn_rubrics)"
    fitted = db.execute(
        f"""SELECT t.key, r.name, question, rater, reference, created
            FROM {thresholds} t JOIN {rubrics} r ON r.key = t.rubric"""
    ).fetchall()
    if not fitted:
        return []
    firsts = db.execute(
        f"""SELECT r.name, question, rater, min(created)
            FROM {labels} l JOIN {rubrics} r ON r.key = l.rubric GROUP BY r.name, question, rater"""
    ).fetchall()
    return [
        key
        for key, rubric, question, judge, reference, created in fitted
        for sources in [{judge, *_raters_in(db, reference)}]
        for *asked, rater, first in firsts
        if asked == [rubric, question] and rater in sources and first <= created
    ]


def _raters_in(db: Database, reference: str) -> list[int]:
    """A reference is kept in words: a rater's name, perhaps a former one, or the people's."""
    name = reference.removesuffix(" (model-labelled)")
    raters = """(SELECT key, name, kind, version FROM raters
                 UNION ALL SELECT key, name, kind, version FROM withdrawn_raters)"""
    rows = db.execute(
        f"""WITH names(key, name) AS (
                SELECT key, name FROM {raters} UNION SELECT key, before FROM edits
                WHERE table_name = 'raters' AND column_name = 'name')
            SELECT key FROM {raters} JOIN names n USING (key)
            WHERE ? IN (n.name, n.name || '@' || version)""",
        (name,),
    ).fetchall()
    kind = "human" if name == reference else "judge"
    rows = rows or db.execute(f"SELECT key FROM {raters} WHERE kind = ?", (kind,)).fetchall()
    return [key for (key,) in rows]


def _unused(column: str, *others: str) -> str:
    tables = ("tallies", "flags", "thresholds", *others)
    return " AND ".join(f"key NOT IN (SELECT {column} FROM {table})" for table in tables)
