"""Review batches and their populations."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal

from tracejury.core.chunks import chunks
from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.records import Batch, BatchMember, CertifyGoal, Purpose, SamplingPlan
from tracejury.core.store.archive import next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations
from tracejury.core.store.traces import EMPTY_PLACES

if TYPE_CHECKING:
    from tracejury.core.rubric import RubricVersion

QUEUED = f"position IS NOT NULL AND trace NOT IN {EMPTY_PLACES}"
"""The members of a batch that reviewers get."""

_MEMBERS_AT_ONCE = 5000


class Batches:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def add(
        self,
        version: "RubricVersion",
        members: Iterable[BatchMember],
        *,
        seed: int,
        method: Literal["random", "hand-picked"] = "random",
        blind: bool = True,
        purpose: Purpose = "labels",
        adaptive: bool = False,
        plan: SamplingPlan | None = None,
    ) -> Batch:
        """Freezes a batch, named after its rubric: `refusal-1`, `refusal-2`."""
        with self._db.transaction():
            earlier = self.all(version.rubric.name)
            name = f"{version.rubric.name}-{len(earlier) + 1}"
            key = self._db.insert(
                f"""INSERT INTO batches (key, name, rubric, seed, method, blind, purpose, size,
                        follows, operation, adaptive, plan)
                    VALUES ({next_key("batches")},?,?,?,?,?,?,0,?,?,?,?)""",
                (
                    *(name, version.key, seed, method, blind, purpose),
                    *(earlier[-1].key if earlier else None, self._operations.current(), adaptive),
                    plan and json.dumps(asdict(plan)),
                ),
            )
            size = self._add_members(key, members)
            self._db.execute("UPDATE batches SET size = ? WHERE key = ?", (size, key))
        return self.named(name)

    def _add_members(self, batch: int, members: Iterable[BatchMember]) -> int:
        """Returns how many were drawn. The rest differ only by stratum, so they go in together."""
        drawn = 0
        for chunk in chunks(members, _MEMBERS_AT_ONCE):
            alike = defaultdict(list)
            for trace, stratum, probability, position in chunk:
                alike[stratum, probability, position].append(int(trace))
                drawn += position is not None
            self._db.execute_many(
                "INSERT INTO members SELECT ?, value, ?, ?, ? FROM json_each(?)",
                ((batch, *shared, json.dumps(traces)) for shared, traces in alike.items()),
            )
        return drawn

    def all(self, rubric: str | None = None) -> list[Batch]:
        """Oldest first."""
        rows = self._db.execute(
            """SELECT b.key, b.name, r.name, r.key, seed, method, blind, purpose, size, adaptive,
                      plan, goal
               FROM batches b JOIN rubrics r ON r.key = b.rubric
               WHERE r.name = coalesce(?, r.name) ORDER BY b.key""",
            (rubric,),
        )
        return list(map(_batch, rows))

    def named(self, name: str | None) -> Batch:
        """Without a name, the latest batch."""
        batches = self.all()
        if not batches:
            raise InputError(
                f"there is no review batch yet; draw one with {command('review sample')}"
            )
        for batch in reversed(batches):
            if name in (None, batch.name):
                return batch
        known = listing([batch.name for batch in batches])
        raise InputError(f'there is no batch "{name}"; the batches are: {known}')

    def set_goal(self, batch: Batch, goal: CertifyGoal, audit_round: bytes | None = None) -> None:
        self._db.execute(
            "UPDATE batches SET goal = ?, audit_round = coalesce(?, audit_round) WHERE key = ?",
            (json.dumps(asdict(goal)), audit_round, batch.key),
        )

    def audit_round(self, batch: Batch) -> bytes:
        saved: bytes = self._db.value("SELECT audit_round FROM batches WHERE key = ?", (batch.key,))
        return saved

    def check_stands(self, batch: Batch) -> None:
        """For a command that has held the batch for a while."""
        if not self._db.value("SELECT 1 FROM batches WHERE key = ?", (batch.key,)):
            raise InputError(f"The batch {batch.name} was withdrawn, and takes no more answers.")

    def population(self, batch: Batch) -> Iterator[tuple[int, str, bool]]:
        """Every trace that the draw took into account, its stratum, and whether it was drawn."""
        sql = "SELECT trace, stratum, position NOT NULL FROM members WHERE batch = ?"
        return self._db.execute(sql, (batch.key,))

    def population_size(self, batch: Batch) -> int:
        """The traces that the draw could have taken."""
        sql = "SELECT count(*) FROM members WHERE batch = ? AND probability > 0"
        size: int = self._db.value(sql, (batch.key,))
        return size

    def queue(self, batch: Batch) -> list[BatchMember]:
        """The drawn traces that are not erased, in an order that mixes the strata."""
        sql = f"""SELECT trace, stratum, probability, position FROM members
                  WHERE batch = ? AND {QUEUED} ORDER BY position"""
        return [BatchMember(*row) for row in self._db.execute(sql, (batch.key,))]

    def empty_places(self, rubric: str) -> list[int]:
        """The erased traces that the rubric's random batches had drawn. Where a batch's whole
        population in a set is erased, nothing is left that they could speak for."""
        sql = f"""WITH places AS (SELECT trace, set_name FROM members JOIN traces ON key = trace
                      WHERE batch = ?1 AND +position IS NOT NULL AND trace IN {EMPTY_PLACES})
                  SELECT trace FROM places WHERE set_name IN (
                      SELECT name FROM sets WHERE name IN (SELECT set_name FROM places) AND EXISTS (
                          SELECT 1 FROM traces t CROSS JOIN members m
                          ON m.batch = ?1 AND m.trace = t.key
                          WHERE t.set_name = name AND t.erased IS NULL))"""
        measuring = (batch for batch in self.all(rubric) if batch.measures)
        return [trace for batch in measuring for (trace,) in self._db.execute(sql, (batch.key,))]

    def answered(self, batch: Batch) -> int:
        """How many of the drawn traces have an answer given in this batch, or are erased."""
        count: int = self._db.value(
            f"""SELECT count(*) FROM members m
               WHERE batch = ? AND position IS NOT NULL AND (trace IN {EMPTY_PLACES} OR EXISTS
               (SELECT 1 FROM labels l WHERE l.trace = m.trace AND l.batch = m.batch
                AND status IN ('ok', 'unsure')))""",
            (batch.key,),
        )
        return count


def _batch(row: Sequence[Any]) -> Batch:
    key, name, rubric, version, seed, method, blind, purpose, size, adaptive, plan, goal = row
    return Batch(
        key=key,
        name=name,
        rubric=rubric,
        rubric_version=version,
        seed=seed,
        method=method,
        blind=bool(blind),
        purpose=purpose,
        size=size,
        adaptive=bool(adaptive),
        plan=plan and SamplingPlan(**json.loads(plan)),
        goal=goal and _goal(json.loads(goal)),
    )


def _goal(saved: dict[str, Any]) -> CertifyGoal:
    selected: dict[str, Any] = {
        "sets": tuple(saved["sets"]),
        "where": tuple(map(tuple, saved["where"])),
    }
    return CertifyGoal(**saved | selected)
