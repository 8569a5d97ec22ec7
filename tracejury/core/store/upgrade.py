"""The steps of an upgrade that SQL cannot do: they parse traces, or read the workspace's files."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.reading import ReadText, bits_of, has_earlier_reasoning, parts_with_text
from tracejury.core.records import EVERYTHING, LEARNED, Selection
from tracejury.core.store.database import Database
from tracejury.core.store.operations import Operations
from tracejury.core.store.raters import Raters
from tracejury.core.store.results import Basis, Kind, Moment, Results, TrainingBasis
from tracejury.core.store.rubrics import Rubrics
from tracejury.core.store.texts import TEXT_COLUMNS, nameless_trace

_MORE_THAN_TEXT = """(instr(lists, '"messages"') OR instr(lists, '"tool_calls"'))"""
_HIDDEN = "(SELECT key FROM traces WHERE hidden_until IS NOT NULL)"
_ON_REASONING = """(SELECT r.key, q.key FROM rubrics r, json_each(r.content, '$.questions') q
                    WHERE json_extract(q.value, '$.reads') = 'reasoning')"""


def upgrade_data(db: Database, old_format: int) -> None:
    if old_format < 2:
        _upgrade_traces(db)
    if old_format < 3:
        _list_unasked(db)
        EarlierFiles(db, db.path.parent).record()


def _upgrade_traces(db: Database) -> None:
    """Only the traces that have earlier turns or calls are parsed, and only their labels change."""
    (last_label,) = db.execute("SELECT coalesce(max(key), 0) FROM labels").fetchone()
    sql = f"SELECT trace, {TEXT_COLUMNS} FROM texts WHERE lists IS NOT NULL AND {_MORE_THAN_TEXT}"
    for key, *columns in db.execute(sql):
        trace = nameless_trace(*columns)
        hidden_until = last_label if has_earlier_reasoning(trace) else None
        db.execute(
            "UPDATE traces SET parts = ?, hidden_until = ? WHERE key = ?",
            (bits_of(parts_with_text(trace)), hidden_until, key),
        )
    db.execute("INSERT INTO unlocked (one) VALUES (1)")
    db.execute(
        f"""UPDATE labels SET partly_read = 1 WHERE trace IN {_HIDDEN}
            AND status IN ('ok', 'unsure') AND (rubric, question) IN {_ON_REASONING}"""
    )
    db.execute("DELETE FROM unlocked")
    _move_proposals(db)


def _list_unasked(db: Database) -> None:
    """Release 0.1.0 took a trace whose reasoning is all in earlier turns for one without any."""
    skipped = "SELECT * FROM traces WHERE hidden_until IS NOT NULL AND NOT has_reasoning"
    last_label = db.value(f"SELECT max(hidden_until) FROM ({skipped})")
    if not last_label:
        return
    db.execute(
        f"""WITH skipped AS ({skipped}),
            on_reasoning (rubric, question) AS {_ON_REASONING},
            drawn AS (
                SELECT batch, trace FROM members JOIN batches b ON b.key = batch
                WHERE position IS NOT NULL
                AND (b.purpose = 'stale' OR (b.purpose, b.method) = ('labels', 'random'))),
            runs AS (
                SELECT DISTINCT question, rubric, rater, sample, batch, set_name
                FROM labels l JOIN on_reasoning USING (rubric, question)
                JOIN traces t ON t.key = l.trace WHERE origin = 'run' AND l.key <= :last),
            owed AS (
                SELECT question, rubric, rater, sample, t.key AS trace, TRUE AS ran,
                       batch IS NOT NULL AS in_batch
                FROM runs JOIN skipped t USING (set_name)
                WHERE batch IS NULL OR (batch, t.key) IN drawn
                UNION ALL
                -- A person who answered the trace's other questions.
                SELECT q.question, l.rubric, l.rater, 0, l.trace, FALSE, TRUE
                FROM skipped t JOIN labels l ON l.trace = t.key JOIN on_reasoning q USING (rubric)
                WHERE l.key <= :last AND l.stage = 'blind' AND l.origin != 'run'
                AND (l.batch, l.trace) IN drawn)
            INSERT INTO unasked (question, rubric, rater, sample, trace, ran, in_batch)
            SELECT question, rubric, rater, sample, trace, ran, min(in_batch) FROM owed
            GROUP BY question, rubric, rater, sample, trace, ran""",
        {"last": last_label},
    )


def _move_proposals(db: Database) -> None:
    """Their offsets are in what the question reads, which now begins with the earlier reasoning."""
    rows = db.execute(
        f"""SELECT batch, trace, question, spans, {TEXT_COLUMNS}
            FROM proposals JOIN texts USING (trace) JOIN batches b ON b.key = batch
            WHERE trace IN {_HIDDEN} AND (b.rubric, question) IN {_ON_REASONING}"""
    )
    for batch, key, question, spans, *columns in rows.fetchall():
        trace = nameless_trace(*columns)
        shift = len(ReadText(trace, "reasoning").text) - len(trace.reasoning)
        moved = [[start + shift, end + shift] for start, end in json.loads(spans)]
        db.execute(
            "UPDATE proposals SET spans = ? WHERE (batch, trace, question) = (?, ?, ?)",
            (json.dumps(moved), batch, key, question),
        )


_FILES: dict[Kind, str] = {
    "probe": "probes/*/manifest.json",
    "experiment": "experiments/*.json",
    "scan": "scans/*.json",
    "observation": "observations/*.json",
    "comparison": "comparisons/*.json",
}
_DAMAGED = (OSError, ValueError, KeyError, TypeError, InputError)
"""Such a file is for `verify` to report, and must not stop the upgrade."""


class EarlierFiles:
    """Keeps the rubrics' texts, and records what the saved results were made from.

    Each result is taken to rest on the labels of its rubrics that are older than its file.
    """

    def __init__(self, db: Database, workspace: Path) -> None:
        operations = Operations(db)
        self._db, self._workspace, self._artifacts = db, workspace, workspace / "artifacts"
        self._results = Results(db, operations)
        self._raters, self._rubrics = Raters(db, operations), Rubrics(db, operations)

    def record(self) -> None:
        from tracejury.core.rubric import parse_rubric  # pydantic is slow to import
        from tracejury.core.toml import read_text

        for file in sorted(self._workspace.glob("rubrics/*.toml")):
            with suppress(*_DAMAGED):
                rubric = parse_rubric(read_text(file), file.stem)
                if self._rubrics.preview(rubric).key:
                    self._rubrics.record(rubric)
        for manifest in sorted(self._artifacts.glob("learned/*/manifest.json")):
            with suppress(*_DAMAGED):
                self._record_judge(manifest)
        for kind, pattern in _FILES.items():
            for file in sorted(self._artifacts.glob(pattern)):
                with suppress(*_DAMAGED):
                    self._record_file(kind, file)
        if (report := self._artifacts / "report.html").is_file():
            basis = self._basis(self._rubrics.names(), EVERYTHING, report.stat().st_mtime)
            self._results.add("report", self._place(report), self._place(report), basis)

    def _record_file(self, kind: Kind, file: Path) -> None:
        saved = json.loads(file.read_bytes())
        path = file.parent if kind == "probe" else file
        versions = saved.get("rubrics") or [saved.get("rubric") or saved["b"]]
        selection = Selection((saved["name"],)) if kind == "experiment" else EVERYTHING
        basis = self._basis(versions, selection, file.stat().st_mtime)
        self._results.add(kind, saved.get("name", file.stem), self._place(path), basis)

    def _record_judge(self, manifest: Path) -> None:
        """Also its earlier versions that have labels, as learned from the same reference."""
        saved, name = json.loads(manifest.read_bytes()), LEARNED + manifest.parent.name
        rows = self._db.execute(
            """SELECT json_extract(fingerprint, '$.learned'),
                      (SELECT created FROM labels WHERE rater = r.key ORDER BY key LIMIT 1) AS first
               FROM raters r WHERE name = ? AND instr(fingerprint, '"learned": ')
               AND first IS NOT NULL ORDER BY version""",
            (name,),
        )
        times, written = dict(rows.fetchall()), manifest.stat().st_mtime
        times[saved["weights_hash"]] = min(written, times.pop(saved["weights_hash"], written))
        for weights, time in times.items():
            basis = self._basis([saved["rubric"]], Selection(tuple(saved["sets"])), time)
            training = self._training(saved, weights)
            self._results.add_judge(name, self._place(manifest.parent), basis, training)

    def _training(self, saved: dict[str, Any], weights: str) -> TrainingBasis:
        versions = self._rubrics.versions(saved["rubric"].partition("@")[0])
        (version,) = (each for each in versions if str(each) == saved["rubric"])
        return TrainingBasis(
            weights=weights,
            question=saved["question"],
            positive=version.rubric.question(saved["question"]).positive,
            versions=self._rubrics.lineage(version, saved["question"]).carried,
            reference=self._raters.of_reference(saved["reference"]),
        )

    def _basis(self, versions: list[str], selection: Selection, time: float) -> Basis:
        def last(table: str) -> int:
            sql = f"SELECT key FROM {table} WHERE created < ? ORDER BY key DESC LIMIT 1"
            return int(self._db.value(sql, (time,)) or 0)

        label = max(last("labels"), last("withdrawn_labels"))
        moment = Moment(self._results.now().trace, label, last("withdrawals"))
        names = sorted({version.partition("@")[0] for version in versions})
        return Basis(rubrics=names, selection=selection, moment=moment)

    def _place(self, path: Path) -> str:
        return path.relative_to(self._workspace).as_posix()
