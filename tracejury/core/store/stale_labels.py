"""Labels that were given with text hidden, and answers that their raters were never asked for."""

from typing import NamedTuple

from tracejury.core.records import RaterKind
from tracejury.core.store.database import Database


class Unasked(NamedTuple):
    """An answer that a run or a batch should have got, and did not ask for."""

    rubric: int
    rater: int
    sample: int
    trace: int
    ran: bool
    """It is a judge's, and not a person's."""
    in_batch: bool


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


class StaleLabels:
    def __init__(self, db: Database) -> None:
        self._db = db

    def unasked(self, question: str) -> list[Unasked]:
        """Answers that were given since are among them."""
        rows = self._db.execute(
            "SELECT rubric, rater, sample, trace, ran, in_batch FROM unasked WHERE question = ?",
            (question,),
        )
        return [Unasked._make((*row, bool(ran), bool(in_batch))) for *row, ran, in_batch in rows]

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
