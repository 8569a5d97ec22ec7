"""Writes a rubric version's current labels, as they are stored, to a file that imports back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracejury.annotate.labels.rule import CurrentLabels
from tracejury.annotate.labels.subsets import with_labels
from tracejury.core.chunks import chunks
from tracejury.core.errors import InputError
from tracejury.core.hints import command
from tracejury.core.outputs import checked_output
from tracejury.core.progress import log, progress
from tracejury.core.records import EVERYTHING, WITHDRAWN, Label, Selection, Trace
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_rows import span_cell, span_shape
from tracejury.formats.cells import plain
from tracejury.formats.tables.files import write_rows

_SPAN = {"field": str, "start": int, "end": int, "located": str, "checked": bool, "flags": [str]}


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelExport:
    path: Path
    rubric: str
    labels: int
    """The rows written, with the failures among them."""
    failed: int
    stale: int
    """Labels that were left out, because their question has changed or its text was hidden."""
    withdrawn: int
    """Answers that were left out, because their rater's later edit took them back."""


def export_labels(
    workspace: Workspace, path: str | Path, *, rubric: str, selection: Selection = EVERYTHING
) -> LabelExport:
    """Writes JSONL, or CSV, TSV or Parquet by the extension, in the order of the traces."""
    store, path = workspace.store, checked_output(path, workspace.path)
    version = workspace.rubric(rubric, record=False)
    selected = store.traces.rows(with_labels(workspace, selection, rubric))
    keys = [row.key for row in selected]
    rows = _Rows(store, version, keys)
    write_rows(path, _columns(version, in_steps=store.labels.cite_steps(keys)), rows)
    if rows.stale:
        log.warning("%d stale labels were left out; %s", rows.stale, rows.remedy)
    if rows.with_threshold:
        log.warning(
            "%d labels are a judge's own, where agreement, rates and gold go by its fitted "
            "threshold; the column counts_as has the label that they use",
            rows.with_threshold,
        )
    return LabelExport(
        path=path,
        rubric=str(store.rubrics.record(version.rubric)),
        labels=rows.count,
        failed=rows.failed,
        stale=rows.stale,
        withdrawn=rows.withdrawn,
    )


def _columns(version: RubricVersion, *, in_steps: bool) -> dict[str, Any]:
    scales = (question.labels for question in version.rubric.questions.values())
    return {
        **dict.fromkeys(("trace", "set", "question", "rater", "label"), str),
        "evidence": [str],
        "spans": [span_shape(_SPAN, in_steps=in_steps)],
        **dict.fromkeys(("kind", "stage", "status", "rubric"), str),
        "probability": float,
        "probabilities": {label: float for scale in scales for label in scale},
        "sample": int,
        "rationale": str,
        "unplaced": [str],
        "rater_version": int,
        **dict.fromkeys(("fingerprint", "origin", "batch"), str),
        "threshold": float,
        "counts_as": str,
        "decision": bool,
    }


class _Rows:
    """Streams the rows once, and counts them on the way. It is an error if there are none."""

    def __init__(self, store: Store, version: RubricVersion, traces: list[int]) -> None:
        self._store, self._version, self._traces = store, version, traces
        self._questions = list(version.rubric.questions)
        self._current = CurrentLabels(store, version)
        self._versions = {v.key: str(v) for v in store.rubrics.versions(version.rubric.name)}
        self._assisted_rulings = {ruling.key for ruling in store.reviews.assisted_rulings()}
        self.count = self.failed = self.stale = self.withdrawn = self.with_threshold = 0
        self._partly_read = 0

    @property
    def remedy(self) -> str:
        """For the stale labels."""
        carry = f"to reuse them, run {command('rubric carry')}"
        if not self._partly_read:
            return carry
        return (
            f"{self._partly_read} were given with some of the question's text hidden, and "
            f"{command('status')} says how to redo them"
        ) + (f"; for the others, {carry}" if self.stale > self._partly_read else "")

    def __iter__(self) -> Iterator[dict[str, Any]]:
        store = self._store
        with progress("exporting", len(self._traces)) as advance:
            for keys in chunks(self._traces):
                labels = self._current.candidates(keys)
                # After the labels, since another command may be adding raters and batches.
                self._raters, self._hashes = store.raters.all(), store.raters.fingerprint_hashes()
                self._batches = {batch.key: batch.name for batch in store.batches.all()}
                for trace in store.traces.read(key for key in keys if labels[key]):
                    for label in self._counting(labels[trace.key]):
                        row = self._row(trace, label)
                        self.count += 1
                        self.failed += label.verdict.failed
                        self.with_threshold += row["threshold"] is not None
                        yield row
                advance(len(keys))
        if not self.count:
            why = f"; {self.stale} are stale ({self.remedy})" if self.stale else ""
            raise InputError(f"these traces have no labels under {self._version}{why}")

    def _counting(self, labels: list[Label]) -> list[Label]:
        """Of one trace, by question and rater. What is stale or withdrawn is counted instead."""
        newest = self._current.newest(labels)
        kept = [label for label in newest if label.verdict != WITHDRAWN]
        if stale := self._current.stale(labels):
            self.stale += stale
            whole = [label for label in labels if not label.partly_read]
            self._partly_read += stale - self._current.stale(whole)
        self.withdrawn += len(newest) - len(kept)
        return sorted(kept, key=lambda x: (self._questions.index(x.question), x.slot))

    def _row(self, trace: Trace, label: Label) -> dict[str, Any]:
        rater, verdict = self._raters[label.rater], label.verdict
        counted = self._current.read(label).verdict
        cuts = {} if counted.probability is None else self._current.rules[label.question].thresholds
        return {
            "trace": trace.id,
            "set": trace.set,
            "question": label.question,
            "rater": str(rater),
            "label": verdict.label,
            "evidence": [trace.quote(span) for span in verdict.spans],
            "spans": [span_cell(span, _SPAN) for span in verdict.spans],
            "kind": rater.kind,
            "stage": label.stage,
            "status": verdict.status,
            "rubric": self._versions[label.rubric],
            "probability": counted.probability,
            "probabilities": plain(verdict.probabilities),
            "sample": label.sample,
            "rationale": plain(verdict.rationale),
            "unplaced": plain(verdict.unplaced),
            "rater_version": rater.version,
            "fingerprint": self._hashes[rater.key] if rater.kind == "judge" else None,
            "origin": label.origin,
            "batch": self._batches.get(label.batch or 0),
            "threshold": cuts.get(rater.key),
            "counts_as": counted.label,
            "decision": label.stage == "adjudication" or label.key in self._assisted_rulings,
        }
