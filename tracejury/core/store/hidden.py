"""Traces whose earlier reasoning release 0.1.0 showed to no rater, and what is left to redo."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from tracejury.core.records import RaterKind
from tracejury.core.store.database import Database

_UNREAD = "t.hidden_until IS NOT NULL AND NOT t.has_reasoning"


class PartlyRead(NamedTuple):
    """How many of a rater's labels were given with text hidden, and not given anew since."""

    rubric: str
    rater: str
    kind: RaterKind
    imported: bool
    """They came from a file, and are not a person's answers to a batch."""
    batch: str | None
    """The batch that a judge answered."""
    labels: int
    samples: int
    """How often a judge was asked."""
    sets: list[str]
    """Those that the rater has labelled under the rubric. A judge is to be run on no others."""


class Hidden:
    def __init__(self, db: Database) -> None:
        self._db = db

    def unread(self) -> list[tuple[int, int]]:
        """The key and `hidden_until` of each trace that seemed to have no reasoning at all."""
        return self._db.execute(
            f"SELECT key, hidden_until FROM traces t INDEXED BY once_hidden WHERE {_UNREAD}"
        ).fetchall()

    def reviewers_of_unread(self, rubrics: Sequence[int]) -> list[tuple[int, int, int]]:
        """The rater, the trace and the batch of what people said blind about those, back then."""
        return self._db.execute(
            f"""SELECT DISTINCT l.rater, l.trace, l.batch FROM traces t INDEXED BY once_hidden
                CROSS JOIN labels l ON l.trace = t.key
                WHERE {_UNREAD} AND l.key <= t.hidden_until AND l.stage = 'blind'
                AND l.origin != 'run' AND +l.batch IS NOT NULL
                AND l.rubric IN (SELECT value FROM json_each(?))""",
            (json.dumps(list(rubrics)),),
        ).fetchall()

    def partly_read(self) -> list[PartlyRead]:
        """Any version of a judge may redo its labels, and any person another's. A question that is
        gone, or depends on another, may not be asked again, so any new answer does for it.

        Answers that were hand-picked or not blind enter no figure, and are left out.
        """
        rows = self._db.execute(
            """SELECT r.name, who.name, who.kind,
                      l.origin = 'import' AND (l.batch IS NULL OR who.kind = 'judge'),
                      CASE WHEN l.origin = 'run' THEN b.name END,
                      count(DISTINCT l.trace || ' ' || l.question || ' ' || l.sample),
                      max(l.sample) + 1
               FROM labels l INDEXED BY partly_read_labels JOIN rubrics r ON r.key = l.rubric
               JOIN raters who ON who.key = l.rater LEFT JOIN batches b ON b.key = l.batch
               WHERE l.partly_read AND l.stage = 'blind'
               AND (b.key IS NULL OR b.purpose = 'stale'
                    OR (b.purpose, b.method) = ('labels', 'random'))
               AND NOT EXISTS (
                   SELECT 1 FROM labels new JOIN raters other ON other.key = new.rater
                   JOIN rubrics version ON version.key = new.rubric
                   WHERE new.trace = l.trace AND new.partly_read IS NULL
                   AND new.key > (SELECT coalesce(hidden_until, l.key) FROM traces
                                  WHERE key = l.trace)
                   AND new.status IN ('ok', 'unsure') AND version.name = r.name
                   AND (new.question = l.question OR NOT EXISTS (
                       SELECT 1 FROM json_each(version.content, '$.questions') q
                       WHERE q.key = l.question AND json_type(q.value, '$.when') IS NULL))
                   AND (other.name = who.name OR (other.kind, who.kind) = ('human', 'human')))
               GROUP BY 1, 2, 3, 4, 5 ORDER BY 1, 3 DESC, 2, 4, 5"""
        )
        return [PartlyRead._make((*row, self._sets(*row[:2]))) for row in rows.fetchall()]

    def _sets(self, rubric: str, rater: str) -> list[str]:
        rows = self._db.execute(
            """SELECT name FROM sets s WHERE EXISTS (
                   SELECT 1 FROM traces t CROSS JOIN labels l ON l.trace = t.key
                   WHERE t.set_name = s.name
                   AND l.rubric IN (SELECT key FROM rubrics WHERE name = ?)
                   AND l.rater IN (SELECT key FROM raters WHERE name = ?)) ORDER BY rowid""",
            (rubric, rater),
        )
        return [name for (name,) in rows]
