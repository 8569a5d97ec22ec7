"""The reviewed traces with one judge's stored labels: what `check` asks about again."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from tracejury.annotate.measure.analysis import Analysis
from tracejury.annotate.measure.drift import Baseline, baseline_of
from tracejury.core.records import Rater, Trace
from tracejury.core.rubric import Rubric
from tracejury.core.store.traces import split_of
from tracejury.formats.columns import Columns
from tracejury.formats.message_parser import MessageParser
from tracejury.formats.rows import Row
from tracejury.formats.traces import USUAL_COLUMNS, read_trace, trace_row
from tracejury.stats.estimate import Ints

_LABELS = ("stored", "scored", "truth")


@dataclass(frozen=True)
class ReviewedTraces:
    traces: list[Trace]
    baselines: dict[str, tuple[Ints, Baseline]]
    """For each question, after the places in `traces` of those that have its reference label."""

    @classmethod
    def of(cls, analysis: Analysis, judge: Rater) -> Self:
        design, found = analysis.design, {}
        for name in design.ratings.questions:
            own = [column for column in design.as_given(name) if column.rater == judge]
            if own and (baseline := baseline_of(design, analysis.reference, name, own[0])):
                found[name] = baseline
        every = np.unique([place for places, _ in found.values() for place in places]).astype(int)
        traces = list(design.ratings.store.traces.read(design.ratings.keys[every].tolist()))
        return cls(
            traces, {name: (np.searchsorted(every, at), b) for name, (at, b) in found.items()}
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """A trace as `export traces` writes it, and its labels beside it."""
        labels: list[dict[str, Any]] = [{} for _ in self.traces]
        for name, (places, baseline) in self.baselines.items():
            names = [*baseline.question.labels, None]
            for number, place in enumerate(places):
                said = {key: names[getattr(baseline, key)[number]] for key in _LABELS}
                labels[place][name] = said | {"weight": float(baseline.weight[number])}
        for trace, own in zip(self.traces, labels, strict=True):
            yield {"trace": trace_row(trace, split_of(trace.group), episodes=True), "labels": own}

    @classmethod
    def read(cls, path: Path, rubric: Rubric) -> Self:
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
        columns, parser = Columns(path, USUAL_COLUMNS, None), MessageParser()
        traces = []
        for cells in (row["trace"] for row in rows):
            trace = read_trace(Row(str(path), cells), columns.match(cells), "", parser)
            traces.append(replace(trace, group=cells["group"]))
        group = np.unique([trace.group for trace in traces], return_inverse=True)[1]
        baselines = {}
        for name, question in rubric.questions.items():
            places = np.flatnonzero([name in row["labels"] for row in rows])
            if not len(places):
                continue
            own = [rows[place]["labels"][name] for place in places]
            code = {label: number for number, label in enumerate(question.labels)}
            codes = {key: np.array([code.get(x[key], -1) for x in own]) for key in _LABELS}
            weight = np.array([each["weight"] for each in own])
            baseline = Baseline(question=question, weight=weight, group=group[places], **codes)
            baselines[name] = places, baseline
        return cls(traces, baselines)
