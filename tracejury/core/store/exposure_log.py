"""Keeps the record of who has seen what while its traces, people or batches are withdrawn.

The record is then held by names, so that it also holds for traces that are imported again.
"""

from tracejury.core.store.database import Database

SHOWINGS = """SELECT r.name AS rubric, m.batch, m.trace, d.opened FROM argilla_datasets d
              JOIN batches b ON b.key = d.batch JOIN rubrics r ON r.key = b.rubric
              CROSS JOIN members m ON m.batch = d.batch AND m.position IS NOT NULL
              WHERE d.with_judges AND d.opened IS NOT NULL"""
"""When Argilla showed a trace with its judges' labels. CROSS makes SQLite start from the datasets,
and not read every queue."""

_NAMED = """past_sightings p CROSS JOIN traces t ON t.id = p.id AND t.set_name = p.set_name
            CROSS JOIN raters r ON r.kind = 'human' AND lower(r.name) = lower(p.person)"""


def set_aside(db: Database, where: str) -> None:
    """Call it before the traces or the people of these sightings leave."""
    db.execute(
        f"""INSERT INTO past_sightings (set_name, id, rubric, person, sight, created)
            SELECT t.set_name, t.id, s.rubric, r.name, s.sight, s.created
            FROM (SELECT * FROM sightings WHERE {where}) s
            JOIN traces t ON t.key = s.trace JOIN raters r ON r.key = s.rater"""
    )
    db.execute(f"DELETE FROM sightings WHERE {where}")


def set_showings_aside(db: Database, where: str) -> None:
    """Call it before these batches leave."""
    db.execute(
        f"""INSERT INTO past_showings (rubric, set_name, id, opened)
            SELECT s.rubric, t.set_name, t.id, s.opened
            FROM (SELECT * FROM ({SHOWINGS}) WHERE {where}) s JOIN traces t ON t.key = s.trace"""
    )


def bring_back(db: Database) -> None:
    """Call it when traces or people were added."""
    if db.value("SELECT 1 FROM past_sightings"):
        db.execute(
            f"""INSERT INTO sightings (rubric, rater, trace, sight, created)
                SELECT p.rubric, r.key, t.key, p.sight, p.created FROM {_NAMED} WHERE true
                ON CONFLICT DO UPDATE SET created = min(created, excluded.created)"""
        )
        db.execute(f"DELETE FROM past_sightings WHERE rowid IN (SELECT p.rowid FROM {_NAMED})")
