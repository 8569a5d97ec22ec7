"""Tells tables from logs, batches and trigger files, and gives each as rows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.formats.cells import folded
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
from tracejury.formats.logs.interface import LogFile, LogFormat, format_of_file, format_of_record
from tracejury.formats.logs.openai_batch import Requests, is_request, is_response
from tracejury.formats.logs.scout import is_scan_result, results_file, scan_labels
from tracejury.formats.logs.triggers import is_trigger, trigger_labels
from tracejury.formats.rows import BadRow, BadRows, Row, quoted
from tracejury.formats.tables.files import read_rows
from tracejury.formats.tables.frames import Source
from tracejury.formats.traces import REPLY_COLUMNS


def trace_sources(
    paths: Sequence[Source], expected: Collection[str], bad: BadRows, *, mapped: Collection[str]
) -> Iterator[tuple[Source, Iterator[Row]]]:
    """The rows of each file that holds traces. A batch's come last, under its output file.

    `mapped` are the columns in which the user says that the replies are. A file that has one is
    a table to them, whichever tool wrote it.
    """
    requests, inputs, outputs = Requests(), [], []
    for path in paths:
        if isinstance(path, Path) and (log_format := format_of_file(path)):
            yield from _traces_of(log_format, LogFile(path, iter(()), bad))
            continue
        first, rows = _peek(read_rows(path, expected=expected, bad=bad))
        if is_request(first):
            inputs.append(path)
            requests.add(rows, bad)
        elif is_response(first):
            outputs.append((path, rows))
        elif any(find_column(name, first) for name in mapped):
            yield path, rows
        elif log_format := format_of_record(path, first):
            yield from _traces_of(log_format, LogFile(path, rows, bad))
        elif _is_api_object(first):
            yield path, envelope_rows(rows, bad)
        else:
            yield path, rows
    if bool(inputs) != bool(outputs):
        path, missing = (inputs[0], "output") if inputs else (outputs[0][0], "input")
        raise InputError(f"{path} is half of an OpenAI batch; give its {missing} file with it")
    for path, rows in outputs:
        yield path, requests.joined(rows, bad)
    requests.warn_of_unanswered()


def _traces_of(log_format: LogFormat, file: LogFile) -> Iterator[tuple[Source, Iterator[Row]]]:
    """A log without traces is passed over, so that it does not stop its folder's import."""
    refused = file.bad.count
    first, rows = _peek(iter(log_format.read(file)))
    if first:
        yield file.path, rows
    elif file.bad.count == refused:
        log.warning("%s is a log without traces", file.path)


def _is_api_object(first: dict[str, Any]) -> bool:
    others = REPLY_COLUMNS.intersection(map(folded, first)) - {"messages", "reasoning"}
    if first.get("object") == "response":
        others -= {"output", "conversation"}
    return (is_envelope(first) and not others) or is_gemini_request(first)


def label_rows(
    path: Source, expected: Collection[str], bad: BadRows, *, names_ids: bool = False
) -> Iterator[Row]:
    """`names_ids` says that the user has named the column of trace ids."""
    if isinstance(path, Path) and path.is_dir():
        path = results_file(path)
    first, rows = _peek(read_rows(path, expected=expected, bad=bad))
    if is_scan_result(first):
        return _converted(rows, bad, scan_labels)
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
