"""Reads the exports of doccano, Label Studio and Prodigy.

It numbers its tasks itself, so its `id` names no trace. A row is found by an id column of the
task's own data, or else by its text.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from tracejury.formats.cells import (
    as_list,
    as_name,
    as_object,
    as_text,
    folded,
    is_empty,
    only_value,
    unpacked,
)
from tracejury.formats.columns import find_column
from tracejury.formats.traces import USUAL_COLUMNS
from tracejury.formats.verdicts import Rejected, marks_in, one_of

_LISTS = ("label", "labels", "cats", "entities")


def is_doccano(cells: Mapping[str, Any]) -> bool:
    has_text = isinstance(cells.get("text", cells.get("data")), str)
    listed = any(isinstance(cells.get(name), list) for name in _LISTS)
    return has_text and listed and not isinstance(cells.get("label"), str)


def doccano_cells(row: Mapping[str, Any]) -> dict[str, Any]:
    """Without a label for the whole text, that of its spans counts."""
    text = row.get("text", row.get("data"))
    given = [each for name in _LISTS for each in _listed(row.get(name))]
    spans = [span for each in given if (span := _span(each))]
    labels = [each for each in given if not _span(each)] or [span["label"] for span in spans]
    cells = {name: value for name, value in row.items() if name not in (*_LISTS, "data")}
    cells |= {"text": text, "label": list(dict.fromkeys(as_text(x, "label") for x in labels))}
    if isinstance(comments := row.get("Comments"), list):
        said = (each.get("comment") if isinstance(each, dict) else each for each in comments)
        cells["Comments"] = "\n".join(as_text(each, "a comment") for each in said)
    return cells | {"spans": marks_in(text, spans)} if spans else cells


def _listed(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else []


def _span(entry: object) -> dict[str, Any] | None:
    if isinstance(entry, list) and len(entry) == 3:
        return dict(zip(("start", "end", "label"), entry, strict=True))
    if isinstance(entry, dict):
        offsets = {"start": entry.get("start_offset"), "end": entry.get("end_offset")}
        return offsets | {"label": entry.get("label")}
    return None


_TEXTS = (
    "text",
    *(name for field in ("answer", "prompt") for name in (field, *USUAL_COLUMNS[field])),
)


def is_label_studio(cells: Mapping[str, Any]) -> bool:
    return _is_task(cells) or {*map(folded, cells)} >= {"annotationid", "annotator", "leadtime"}


def _is_task(cells: Mapping[str, Any]) -> bool:
    return isinstance(cells.get("data"), dict) and isinstance(cells.get("annotations"), list)


def label_studio_cells(row: Mapping[str, Any], *, keep_id: bool) -> Iterator[dict[str, Any]]:
    """One for each annotation. `keep_id` is for a user who names the column of ids."""
    if not _is_task(row):
        yield _with_text({name: v for name, v in row.items() if folded(name) != "id" or keep_id})
        return
    for annotation in as_list(row["annotations"], "annotations", dict):
        if not annotation.get("was_cancelled"):
            who = annotation.get("completed_by")
            who = who.get("email") or who.get("id") if isinstance(who, dict) else who
            yield _with_text(row["data"] | {"annotator": who} | _answers(annotation))


def _answers(annotation: Mapping[str, Any]) -> dict[str, Any]:
    """A column for each control, as the flat exports have."""
    found: dict[str, list[Any]] = {}
    for result in as_list(annotation.get("result"), "result", dict):
        value = as_object(result.get("value"), "value")
        given = [value] if "start" in value else next(iter(value.values()), None)
        answers = found.setdefault(str(result.get("from_name")), [])
        answers += given if isinstance(given, list) else [given]
    return {name: only_value(answers) for name, answers in found.items()} or {"spans": []}


def _with_text(cells: dict[str, Any]) -> dict[str, Any]:
    """`text` is what was labelled, and `spans` what was marked in it."""
    named = next(filter(None, (find_column(name, cells) for name in _TEXTS)), None)
    text, regions = cells.get(named or ""), []
    for name, cell in list(cells.items()):
        value = unpacked(cell)
        if value and isinstance(value, list) and all(_is_region(each) for each in value):
            regions += value
            del cells[name]
        elif folded(name) == "label" and (is_empty(value) or value == []):  # usually for regions
            del cells[name]
    cells |= {"spans": marks_in(text, regions)} if regions else {}
    return cells | {"text": text} if named and folded(named) != "text" else cells


def _is_region(value: object) -> bool:
    return isinstance(value, dict) and value.keys() >= {"start", "end", "text"}


_ANSWERS = ("accept", "reject", "ignore")
_IDS = ("id", "trace", "trace_id")


def is_prodigy(cells: Mapping[str, Any]) -> bool:
    marks = cells.keys() & {"_input_hash", "_task_hash", "_view_id", "label", "accept"}
    return bool(marks) and cells.get("answer") in _ANSWERS


def prodigy_cells(task: Mapping[str, Any]) -> dict[str, Any]:
    answer = one_of(task.get("answer"), "answer", _ANSWERS)
    spans = as_list(task.get("spans"), "spans", dict)
    chosen = unpacked(task.get("accept"))
    marked = list(dict.fromkeys(as_name(span.get("label"), "label") for span in spans))
    label: Any = None
    if answer == "accept":
        label = chosen if isinstance(chosen, list) else task.get("label") or marked
    elif answer == "reject" and task.get("label") and not isinstance(chosen, list):
        label = Rejected(as_name(task["label"], "label"))
    cells = {
        **task,
        "label": label,
        "spans": marks_in(task.get("text"), spans) * (answer == "accept"),
    }
    meta = unpacked(task.get("meta"))
    if isinstance(meta, dict) and task.keys().isdisjoint(_IDS):
        cells |= {name: meta[name] for name in (*_IDS, "set") if name in meta}
    if annotator := task.get("_annotator_id") or task.get("_session_id"):
        cells.setdefault("rater", annotator)
    return cells
