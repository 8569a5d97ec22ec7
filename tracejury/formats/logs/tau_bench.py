"""Reads the results of tau-bench: an episode for each task and trial."""

from collections.abc import Mapping
from typing import Any

from tracejury.core.records import digest
from tracejury.formats.cells import as_name, as_object
from tracejury.formats.logs.interface import LogFormat
from tracejury.formats.rows import BadRow, quoted
from tracejury.formats.traces import has_reply_column


def _is_tau_bench(cells: Mapping[str, Any]) -> bool:
    return (
        "task_id" in cells and isinstance(cells.get("traj"), list) and not has_reply_column(cells)
    )


def _trace(run: Mapping[str, Any]) -> dict[str, Any]:
    cells = {"messages" if name == "traj" else name: value for name, value in run.items()}
    return _names(cells) | cells


def _names(cells: Mapping[str, Any]) -> dict[str, str]:
    """Each domain numbers its tasks from 0, so a group has the task's instruction in its name."""
    info = as_object(cells.get("info"), "info")
    if not cells.get("messages"):
        raise BadRow(f"it failed: {quoted(info.get('error', 'there are no messages'))}")
    task, trial = (as_name(cells.get(name, 0), name) for name in ("task_id", "trial"))
    instruction = as_object(info.get("task"), "task").get("instruction")
    return {"id": f"{task}-trial-{trial}", "group": f"task:{task}:{digest(instruction)[:8]}"}


FORMAT = LogFormat(matches_record=_is_tau_bench, read=lambda file: file.convert(_trace))
