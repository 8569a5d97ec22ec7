"""A workspace's contents as Polars frames, for notebooks."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from tracejury.api.tables import frame_of
from tracejury.core.chunks import chunks
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.store.traces import SPLITS
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.gold import export_gold
from tracejury.datasets.exports.labels import export_labels
from tracejury.datasets.exports.span_classes import MinQuality, Rule, Unit
from tracejury.datasets.exports.spans import export_spans
from tracejury.datasets.exports.traces import selected_table
from tracejury.formats.traces import metadata_column
from tracejury.probing.probe import Manifest, load_probe, probe_names
from tracejury.steering.experiment import Effect
from tracejury.steering.results import RESULTS


def traces(workspace: Workspace, *, selection: Selection = EVERYTHING) -> pl.DataFrame:
    """One row a trace, with all that is stored of it. `import_traces` reads these rows back.

    `metadata`, `messages`, `tools` and `tool_calls` are JSON text, since their keys vary. So are
    an episode's `steps`, a column that single turns alone do not have. Each entry of the metadata
    that is a text, a number or a truth value is also a column of its own.
    """
    columns, selected = selected_table(workspace, selection)
    schema = {n: pl.String() if shape is str else pl.List(pl.Int64) for n, shape in columns.items()}
    parts = chunks(selected, 10_000)
    frame = pl.concat((pl.DataFrame(rows, schema) for rows in parts), rechunk=True)
    return frame.with_columns(_entries(list(map(json.loads, frame["metadata"]))))


def _entries(metadata: list[dict[str, Any]]) -> Iterator[pl.Series]:
    """An entry of mixed types is text, as it is to a selection."""
    for name in dict.fromkeys(name for each in metadata for name in each):
        values = [each.get(name) for each in metadata]
        kinds = set(map(type, values)) - {type(None)}
        if not kinds or kinds & {list, dict}:
            continue
        is_exact = all(abs(each) < 2**53 for each in values if isinstance(each, int))
        if not (is_exact and (len(kinds) == 1 or kinds == {int, float})):
            values = [v if isinstance(v, str | None) else json.dumps(v) for v in values]
        yield pl.Series(metadata_column(name), values, strict=False)


def labels(workspace: Workspace, rubric: str, *, selection: Selection = EVERYTHING) -> pl.DataFrame:
    """The rows of `export_labels`: every current label, and every failure."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "labels.parquet"
        export_labels(workspace, path, rubric=rubric, selection=selection)
        return _read(path)


def gold(
    workspace: Workspace,
    rubric: str,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
) -> pl.DataFrame:
    """The rows of `export_gold`: each trace's best label, with its spans and its history."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "gold.parquet"
        export_gold(workspace, path, rubric=rubric, reference=reference, selection=selection)
        return _read(path)


def spans(
    workspace: Workspace,
    rubric: str,
    *,
    question: str,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    min_quality: MinQuality = "any",
    max_error: float = 0.1,
    positive: Sequence[str] = (),
    negative: Sequence[str] = (),
    negative_on: Sequence[str] = (),
    unit: Unit = "span",
    balance: bool = False,
    keep_all: bool = False,
    keep_duplicates: bool = False,
) -> pl.DataFrame:
    """The rows of `export_spans`, with the arguments that choose them, in all splits."""
    rule = Rule(
        question=question,
        positive=positive,
        negative=negative,
        negative_on=negative_on,
        min_quality=min_quality,
        max_error=max_error,
        unit=unit,
        balance=balance,
        keep_all=keep_all,
        keep_duplicates=keep_duplicates,
    )
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "spans"
        done = export_spans(workspace, rubric, rule, out, reference=reference, selection=selection)
        for what, counts in (("traces", done.traces_left_out), ("spans", done.spans_left_out)):
            for why, count in counts.items():
                log.warning("left out %d %s: %s", count, what, why)
        return pl.concat(_read(done.path / f"{s}.parquet") for s in SPLITS if s in done.splits)


def probes(workspace: Workspace) -> pl.DataFrame:
    """One row a saved probe. Its `layers`, `controls` and `positions` are columns of lists."""
    saved = [load_probe(workspace, name).manifest for name in probe_names(workspace)]
    return frame_of(saved, Manifest).drop("format", "train_groups")


def experiments(workspace: Workspace) -> pl.DataFrame:
    """One row for each effect of each saved experiment, and each condition it is compared with.

    `change` is the rate less that of `baseline`. Sweeps on dev groups are left out.
    """
    effects = [(result, each) for result in RESULTS.load_all(workspace) for each in result.effects]
    about = [(result.name, result.kind, result.model) for result, _ in effects]
    names = pl.DataFrame(
        about, dict.fromkeys(("experiment", "kind", "model"), pl.String), orient="row"
    )
    frame = names.hstack(frame_of([each for _, each in effects], Effect))
    # As null, the baseline's empty list keeps its row.
    contrasts = pl.when(pl.col("contrasts").list.len() > 0).then("contrasts")
    return frame.with_columns(contrasts).explode("contrasts").unnest("contrasts").drop("examples")


def _read(path: Path) -> pl.DataFrame:
    """Into memory, since the file is about to go."""
    return pl.read_parquet(path.read_bytes())
