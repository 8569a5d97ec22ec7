"""What tuning a judge leaves behind: fitted thresholds, and looks at the test groups."""

import json
import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from tracejury.core.store.archive import LISTED, next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations

if TYPE_CHECKING:
    from tracejury.core.rubric import RubricVersion


class Fold(NamedTuple):
    """Some of the traces that a threshold was fitted to, and the threshold that the rest give."""

    threshold: float
    traces: list[int]


class Tuning:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def set_threshold(
        self,
        rubric: int,
        question: str,
        rater: int,
        value: float | None,
        *,
        reference: str,
        n: int,
        folds: Sequence[Fold] = (),
    ) -> None:
        """Supersedes the rater's earlier threshold; None lifts it."""
        self._db.execute(
            f"""INSERT INTO thresholds (key, rubric, question, rater, value, reference, n, by_fold,
                    created, operation) VALUES ({next_key("thresholds")},?,?,?,?,?,?,?,?,?)""",
            (
                *(rubric, question, rater, value, reference, n, json.dumps(folds)),
                *(time.time(), self._operations.current()),
            ),
        )

    def threshold_folds(self, rubric: int, question: str, rater: int) -> list[Fold] | None:
        """Of the threshold in force. None if they are not on record."""
        sql = """SELECT by_fold FROM thresholds WHERE rubric = ? AND question = ? AND rater = ?
                 ORDER BY key DESC LIMIT 1"""
        folds = self._db.value(sql, (rubric, question, rater))
        return None if folds is None else [Fold(*each) for each in json.loads(folds)]

    def thresholds(self, rubric: int, question: str) -> dict[int, float]:
        """The threshold in force for each rater that has one under this rubric version."""
        sql = "SELECT rater, value FROM thresholds WHERE rubric = ? AND question = ? ORDER BY key"
        newest = dict(self._db.execute(sql, (rubric, question)))
        return {rater: value for rater, value in newest.items() if value is not None}

    def add_look(self, rubric: str, what: str, *, once_in: float = 0) -> None:
        """The same look within `once_in` seconds is not counted again."""
        now = time.time()
        sql = "SELECT 1 FROM looks WHERE rubric = ? AND what = ? AND created > ?"
        if not (once_in and self._db.value(sql, (rubric, what, now - once_in))):
            sql = "INSERT INTO looks (rubric, what, created) VALUES (?,?,?)"
            self._db.execute(sql, (rubric, what, now))

    def looks(self, rubric: str, *, before: float = math.inf) -> int:
        """How often the test groups were seen, under any version of the rubric."""
        sql = "SELECT count(*) FROM looks WHERE rubric = ? AND created < ?"
        count: int = self._db.value(sql, (rubric, before))
        return count

    def first_label_time(self, version: "RubricVersion", rater: int | None = None) -> float | None:
        """When this version was first used, by anyone or by that rater."""
        sql = """SELECT created FROM labels WHERE key = (SELECT min(label) FROM current_labels
                 WHERE rubric = ?1 AND rater = coalesce(?2, rater))"""
        created: float | None = self._db.value(sql, (version.key, rater))
        return created

    def labelled_before(
        self, moment: float, rubric: str, question: str, raters: Sequence[int]
    ) -> list[int]:
        """The traces on which these raters had answered by then, under any version."""
        sql = f"""SELECT DISTINCT l.trace FROM current_labels c CROSS JOIN labels l
                  USING (trace, rubric, question, rater, sample, stage)
                  WHERE c.rubric IN (SELECT key FROM rubrics WHERE name = ?) AND c.question = ?
                  AND c.rater IN {LISTED} AND l.created < ?"""
        rows = self._db.execute(sql, (rubric, question, json.dumps(list(raters)), moment))
        return [trace for (trace,) in rows]
