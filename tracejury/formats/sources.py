"""Tells tables from logs, batches and trigger files, and gives each as rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.formats.cells import folded, plain
from tracejury.formats.columns import find_column
from tracejury.formats.envelopes import envelope_rows, is_envelope, is_gemini_request
from tracejury.formats.label_tools import (
    doccano_cells,
    is_doccano,
    is_label_studio,
    is_prodigy,
    label_studio_cells,
    prodigy_cells,
)
from tracejury.formats.logs.atif import atif_cells, is_atif
from tracejury.formats.logs.claude_code import claude_code_rows, is_claude_code
from tracejury.formats.logs.inspect import inspect_rows, is_inspect_log
from tracejury.formats.logs.lm_eval import is_lm_eval, lm_eval_rows
from tracejury.formats.logs.openai_batch import Requests, is_request, is_response
from tracejury.formats.logs.swe_agent import is_swe_agent, swe_agent_cells
from tracejury.formats.logs.tau_bench import is_tau_bench, tau_bench_rows
from tracejury.formats.logs.triggers import is_trigger, trigger_labels, trigger_traces
from tracejury.formats.rows import BadRow, BadRows, Row, quoted
from tracejury.formats.tables.files import read_rows, stem
from tracejury.formats.tables.frames import Source
from tracejury.formats.traces import REPLY_FIELDS, USUAL_COLUMNS

_REPLY_COLUMNS = {folded(name) for field in REPLY_FIELDS for name in (field, *USUAL_COLUMNS[field])}


def trace_sources(
    paths: Sequence[Source], expected: Collection[str], bad: BadRows, *, mapped: Collection[str]
) -> Iterator[tuple[Source, Iterator[Row]]]:
    """The rows of each file that holds traces. A batch's come last, under its output file.

    `mapped` are the columns in which the user says that the replies are. A file that has one is
    a table to them, whichever tool wrote it.
    """
    requests, inputs, outputs = Requests(), [], []
    for path in paths:
        if isinstance(path, Path) and is_inspect_log(path):
            yield path, inspect_rows(path, bad)
            continue
        first, rows = _peek(read_rows(path, expected=expected, bad=bad))
        if is_request(first):
            inputs.append(path)
            requests.add(rows, bad)
        elif is_response(first):
            outputs.append((path, rows))
        elif is_trigger(first) and not first.keys() & {"answer", "reasoning"}:
            yield path, trigger_traces(rows, bad)
        elif any(find_column(name, first) for name in mapped):
            yield path, rows
        elif _is_api_object(first):
            yield path, envelope_rows(rows, bad)
        elif not _REPLY_COLUMNS.isdisjoint(map(folded, first)):
            yield path, rows
        elif is_claude_code(first):
            if sessions := list(claude_code_rows(path, rows, bad)):
                yield path, iter(sessions)
        else:
            yield path, _log_rows(path, first, rows, bad)
    if bool(inputs) != bool(outputs):
        path, missing = (inputs[0], "output") if inputs else (outputs[0][0], "input")
        raise InputError(f"{path} is half of an OpenAI batch; give its {missing} file with it")
    for path, rows in outputs:
        yield path, requests.joined(rows, bad)
    requests.warn_of_unanswered()


def _log_rows(
    path: Source, first: dict[str, Any], rows: Iterator[Row], bad: BadRows
) -> Iterator[Row]:
    if is_tau_bench(first):
        return tau_bench_rows(rows, bad)
    if is_lm_eval(first):
        return lm_eval_rows(rows, bad)
    if is_atif(first):
        return _each(rows, bad, atif_cells)
    if is_swe_agent(first):
        return _each(rows, bad, lambda run: swe_agent_cells(run, plain(stem(path))), "history")
    return rows


def _is_api_object(first: dict[str, Any]) -> bool:
    others = _REPLY_COLUMNS.intersection(map(folded, first)) - {"messages", "reasoning"}
    if first.get("object") == "response":
        others -= {"output", "conversation"}
    return (is_envelope(first) and not others) or is_gemini_request(first)


def _each(
    rows: Iterator[Row],
    bad: BadRows,
    cells_of: Callable[[dict[str, Any]], dict[str, Any]],
    messages: str = "",
) -> Iterator[Row]:
    """Release 0.1.0 read the log if `--map` named its column of `messages`."""
    for place, cells, *_ in rows:
        earlier = {"messages" if name == messages else name: v for name, v in cells.items()}
        try:
            yield Row(place, cells_of(cells), earlier=earlier)
        except BadRow as problem:
            bad.add(place, problem)


def label_rows(
    path: Source, expected: Collection[str], bad: BadRows, *, names_ids: bool = False
) -> Iterator[Row]:
    """`names_ids` says that the user has named the column of trace ids."""
    first, rows = _peek(read_rows(path, expected=expected, bad=bad))
    if is_trigger(first) and "real_result" in first:
        return trigger_labels(rows)
    if is_prodigy(first):
        return _converted(rows, bad, lambda cells: [prodigy_cells(cells)])
    if is_label_studio(first):
        return _converted(rows, bad, partial(label_studio_cells, keep_id=names_ids))
    if is_doccano(first):
        return _converted(rows, bad, lambda cells: [doccano_cells(cells)])
    return _by_rater(rows) if first and all(isinstance(v, dict) for v in first.values()) else rows


def _converted(
    rows: Iterator[Row], bad: BadRows, convert: Callable[[dict[str, Any]], Iterable[dict[str, Any]]]
) -> Iterator[Row]:
    for row in rows:
        try:
            yield from (row._replace(cells=cells) for cells in convert(row.cells))
        except BadRow as problem:
            bad.add(row.place, problem)


def _by_rater(rows: Iterator[Row]) -> Iterator[Row]:
    """From JSON of the form `{rater: {trace: label}}`."""
    for row in rows:
        for rater, labels in row.cells.items():
            for trace, label in labels.items() if isinstance(labels, dict) else [("", labels)]:
                cells = {"trace": trace, "rater": rater, "label": label}
                yield Row(f"{row.place} ({quoted(rater)}, {quoted(trace)})", cells)


def _peek(rows: Iterator[Row]) -> tuple[dict[str, Any], Iterator[Row]]:
    """The first row's cells, and all of the rows."""
    first = next(rows, None)
    return (first.cells, chain([first], rows)) if first else ({}, rows)
