"""Writes a rubric version's current labels to a file that imports back whole."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.rubric import RubricVersion
from tracejury.core.store import Store
from tracejury.core.store.labels import Vote
from tracejury.core.workspace import Workspace
from tracejury.formats.cells import plain
from tracejury.formats.tables import write_rows

_SPAN = {"field": str, "start": int, "end": int, "located": str, "checked": bool, "flags": [str]}


@dataclass(frozen=True, slots=True, kw_only=True)
class LabelExport:
    path: Path
    rubric: str
    labels: int
    """The rows written, with the failures among them."""
    failed: int
    stale: int
    """Labels that were left out, because their question has changed since."""


def export_labels(
    workspace: Workspace, path: str | Path, *, rubric: str, selection: Selection = EVERYTHING
) -> LabelExport:
    """Writes JSONL, or CSV, TSV or Parquet by the extension, in the order of the traces."""
    store, path = workspace.store, Path(path)
    with store.transaction():
        version = workspace.rubric(rubric)
        votes, stale = _current(store, version, selection)
        if not votes:
            why = f"; {stale} are stale (see `tracejury rubric carry`)" if stale else ""
            raise InputError(f"these traces have no labels under {version}{why}")
    write_rows(path, _columns(version), _rows(store, version, votes))
    if stale:
        log.warning("%d stale labels were left out; see `tracejury rubric carry`", stale)
    return LabelExport(
        path=path,
        rubric=str(version),
        labels=len(votes),
        failed=sum(not _answered(vote) for vote in votes),
        stale=stale,
    )


def _answered(vote: Vote) -> bool:
    return vote.status in ("ok", "unsure")


def _current(store: Store, version: RubricVersion, selection: Selection) -> tuple[list[Vote], int]:
    """The label that stands in each slot, and the number of slots with only stale ones."""
    traces = {row.key for row in store.traces.rows(selection)}
    standing: dict[tuple[int, int, int, int, str], Vote] = {}
    stale = set()
    for number, question in enumerate(version.rubric.questions):
        lineage = store.rubrics.lineage(version, question)
        for vote in store.labels.votes([*lineage.carried, *lineage.stale], question):
            if vote.trace not in traces or (vote.origin == "run" and vote.rubric != version.key):
                continue
            slot = (vote.trace, number, vote.rater, vote.sample, vote.stage)
            if vote.rubric in lineage.stale:
                stale.add(slot)
            else:
                rivals = (vote, standing.get(slot, vote))
                standing[slot] = max(rivals, key=lambda vote: (_answered(vote), vote.key))
    return [standing[slot] for slot in sorted(standing)], len(stale - standing.keys())


def _columns(version: RubricVersion) -> dict[str, Any]:
    scales = (question.labels for question in version.rubric.questions.values())
    return {
        **dict.fromkeys(("trace", "set", "question", "rater", "label"), str),
        "evidence": [str],
        "spans": [_SPAN],
        **dict.fromkeys(("kind", "stage", "status", "rubric"), str),
        "probability": float,
        "probabilities": {label: float for scale in scales for label in scale},
        "sample": int,
        "rationale": str,
        "unplaced": [str],
        "rater_version": int,
        **dict.fromkeys(("fingerprint", "origin", "batch"), str),
    }


def _rows(store: Store, version: RubricVersion, votes: list[Vote]) -> Iterator[dict[str, Any]]:
    raters, fingerprints = store.raters.all(), store.raters.fingerprint_hashes()
    versions = {other.key: str(other) for other in store.rubrics.versions(version.rubric.name)}
    batches = {batch.key: batch.name for batch in store.batches.all()}
    traces = store.traces.read(dict.fromkeys(vote.trace for vote in votes))
    for trace, (_, own) in zip(traces, groupby(votes, lambda vote: vote.trace), strict=True):
        for vote in own:
            label, rater = store.labels.get(vote.key), raters[vote.rater]
            verdict = label.verdict
            yield {
                "trace": trace.id,
                "set": trace.set,
                "question": label.question,
                "rater": str(rater),
                "label": verdict.label,
                "evidence": [
                    trace.text(span.field)[span.start : span.end] for span in verdict.spans
                ],
                "spans": [{key: getattr(span, key) for key in _SPAN} for span in verdict.spans],
                "kind": rater.kind,
                "stage": label.stage,
                "status": verdict.status,
                "rubric": versions[label.rubric],
                "probability": verdict.probability,
                "probabilities": plain(verdict.probabilities),
                "sample": label.sample,
                "rationale": plain(verdict.rationale),
                "unplaced": plain(verdict.unplaced),
                "rater_version": rater.version,
                "fingerprint": fingerprints[rater.key] if rater.kind == "judge" else None,
                "origin": label.origin,
                "batch": batches.get(label.batch or 0),
            }
