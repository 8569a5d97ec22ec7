"""`export traces`, `export labels`, `export gold` and `export spans`."""

from collections.abc import Sequence
from pathlib import Path

from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.hints import flag
from tracejury.core.provenance import basis_of, place_of, record_result
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports import gold, labels, spans, traces
from tracejury.datasets.exports.span_classes import MinQuality, Rule, Unit
from tracejury.probing.layers import Layers


def export_traces(
    workspace: Workspace, out: str | Path, *, selection: Selection = EVERYTHING
) -> traces.TraceExport:
    """Writes the rows of `traces`: JSONL, or CSV, TSV or Parquet by the extension.

    `import_traces` reads the file back as the same traces.
    """
    done = traces.export_traces(workspace, out, selection=selection)
    workspace.store.results.forget(place_of(workspace, done.path))  # labels may have been there
    return done


def export_labels(
    workspace: Workspace, rubric: str, out: str | Path, *, selection: Selection = EVERYTHING
) -> labels.LabelExport:
    """Writes the current labels and failures: JSONL, or CSV, TSV or Parquet by the extension."""
    basis = basis_of(workspace, [rubric], selection)
    done = labels.export_labels(workspace, out, rubric=rubric, selection=selection)
    record_result(workspace, "export", done.path, basis)
    return done


def export_gold(
    workspace: Workspace,
    rubric: str,
    out: str | Path,
    *,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    questions: Sequence[str] = (),
    format: gold.GoldFormat = "rows",
) -> gold.GoldExport:
    """Writes each trace's best label, with its spans, its decision and its history.

    With the `format` "scout", it writes one question's reviewed labels as a validation set.
    """
    basis = basis_of(workspace, [rubric], selection)
    done = gold.export_gold(
        workspace,
        out,
        rubric=rubric,
        selection=selection,
        reference=reference,
        questions=questions,
        format=format,
    )
    record_result(workspace, "export", done.path, basis)
    return done


def export_spans(
    workspace: Workspace,
    rubric: str,
    out: str | Path,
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
    model: str | None = None,
    activations: Sequence[Layers] = (),
    license: str | None = None,
) -> spans.SpanExport:
    """Writes a question's positive and negative spans to a folder, with a manifest and a card.

    `positive` and `negative` have the labels that count as each, and `negative_on` the questions on
    all of which a negative must be negative. A category, a score and a pick-all need `positive`.
    `balance` cuts the larger class to the smaller. The least sure traces are left out until each
    class's estimated error is at most `max_error`. `license` is for the card, such as `cc-by-4.0`.

    A row's `unit` is a span of evidence, a whole trace, or a trace cut before its first evidence.
    A class that is larger than a probe needs is thinned, unless `keep_all`. With `model`,
    rows have that model's tokens, and `activations` names layers whose means are written too.
    """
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
    basis = basis_of(workspace, [rubric], selection)
    rendering = None
    if model:
        require("local", "a model's tokens")
        from tracejury.probing.span_rendering import SpanRendering

        rendering = SpanRendering(workspace, model, activations)
    elif activations:
        raise InputError(f"{flag('--activations')} needs the {flag('--model')} that they are of")
    done = spans.export_spans(
        workspace,
        rubric,
        rule,
        out,
        reference=reference,
        selection=selection,
        license=license,
        rendering=rendering,
    )
    record_result(workspace, "export", done.path, basis)
    return done
