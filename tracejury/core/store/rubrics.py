"""Rubric versions, and which of them share labels."""

from typing import TYPE_CHECKING, NamedTuple

from tracejury.core.records import digest
from tracejury.core.store.archive import next_key
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations

if TYPE_CHECKING:
    from tracejury.core.rubric import Rubric, RubricVersion


class Lineage(NamedTuple):
    """The keys of the versions whose labels from people and imports bear on a question."""

    carried: list[int]
    stale: list[int]


class Rubrics:
    def __init__(self, db: Database, operations: Operations) -> None:
        self._db, self._operations = db, operations

    def record(self, rubric: "Rubric") -> "RubricVersion":
        """The version with this content; a new one if it was never seen. It keeps the text."""
        content_hash = digest(rubric.content)
        find = "SELECT key FROM rubrics WHERE hash = ?"
        if self._db.value(find, (content_hash,)) is None:
            self._db.execute(
                f"""INSERT OR IGNORE INTO rubrics (key, name, number, hash, content)
                    SELECT {next_key("rubrics")}, ?, coalesce(max(number), 0) + 1, ?, ?
                    FROM rubrics WHERE name = ?""",
                (rubric.name, content_hash, rubric.content, rubric.name),
            )
            self._operations.note("UPDATE rubrics SET operation = ? WHERE hash = ?", content_hash)
        version = self.get(self._db.value(find, (content_hash,)))
        if rubric.text not in (None, self.text(version)):
            sql = "UPDATE rubrics SET text = ? WHERE key = ?"
            self._db.execute(sql, (rubric.text, version.key))
        return version

    def text(self, version: "RubricVersion") -> str | None:
        """Its file as it was last recorded, if it came from one."""
        text: str | None = self._db.value("SELECT text FROM rubrics WHERE key = ?", (version.key,))
        return text

    def keep(self, version: "RubricVersion") -> None:
        """No undo will free its number, since a saved result cites it."""
        self._db.execute("UPDATE rubrics SET operation = NULL WHERE key = ?", (version.key,))

    def preview(self, rubric: "Rubric") -> "RubricVersion":
        """What `record` would return, without writing. A version not yet recorded has key 0."""
        from tracejury.core.rubric import RubricVersion

        versions = self.versions(rubric.name)
        for version in versions:
            if version.rubric.content == rubric.content:
                return RubricVersion(version.key, version.number, rubric)
        return RubricVersion(0, versions[-1].number + 1 if versions else 1, rubric)

    def get(self, key: int) -> "RubricVersion":
        from tracejury.core.rubric import Rubric, RubricVersion

        sql = "SELECT number, content FROM rubrics WHERE key = ?"
        number, content = self._db.execute(sql, (key,)).fetchone()
        return RubricVersion(key, number, Rubric.model_validate_json(content))

    def names(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT name FROM rubrics")]

    def last_used(self) -> str | None:
        """The name of the rubric whose version was recorded last."""
        name: str | None = self._db.value("SELECT name FROM rubrics ORDER BY key DESC LIMIT 1")
        return name

    def versions(self, name: str) -> list["RubricVersion"]:
        sql = "SELECT key FROM rubrics WHERE name = ? ORDER BY number"
        return [self.get(key) for (key,) in self._db.execute(sql, (name,)).fetchall()]

    def lineage(self, version: "RubricVersion", name: str) -> Lineage:
        """Labels carry while a question keeps its label names; a new meaning makes them stale."""
        question = version.rubric.question(name)
        approved = self._db.execute(
            """WITH RECURSIVE approved(meaning) AS (
                   VALUES (?) UNION SELECT old_meaning FROM carries, approved
                   WHERE rubric = ? AND question = ? AND new_meaning = meaning)
               SELECT meaning FROM approved""",
            (question.meaning, version.rubric.name, name),
        )
        meanings = {meaning for (meaning,) in approved}
        lineage = Lineage([], [])
        for other in self.versions(version.rubric.name):
            earlier = other.rubric.questions.get(name)
            if earlier and earlier.labels.keys() == question.labels.keys():
                side = lineage.carried if earlier.meaning in meanings else lineage.stale
                side.append(other.key)
        return lineage

    def carry(self, version: "RubricVersion", name: str) -> None:
        """Approves, under `version`, the labels of a question that are stale there."""
        meaning = version.rubric.question(name).meaning
        rows = [
            (version.rubric.name, name, self.get(key).rubric.questions[name].meaning, meaning)
            for key in self.lineage(version, name).stale
        ]
        with self._db.transaction():
            self._db.execute_many(
                """INSERT OR IGNORE INTO carries (rubric, question, old_meaning, new_meaning,
                       operation) VALUES (?,?,?,?,?)""",
                [(*row, self._operations.current()) for row in rows],
            )
