"""Reads a trajectory in ATIF, Harbor's Agent Trajectory Interchange Format, as one episode."""

from collections.abc import Iterator, Mapping
from typing import Any

from tracejury.formats.cells import as_list, as_object
from tracejury.formats.logs.interface import LogFormat
from tracejury.formats.traces import has_reply_column

_READ = ("source", "message", "tool_calls", "observation", "metrics", "reasoning_effort")


def _is_atif(cells: Mapping[str, Any]) -> bool:
    is_atif = str(cells.get("schema_version")).startswith("ATIF")
    return is_atif and "steps" in cells and not has_reply_column(cells)


def _trace(run: Mapping[str, Any]) -> dict[str, Any]:
    agent, steps = as_object(run.get("agent"), "agent"), as_list(run.get("steps"), "steps", dict)
    models = (each.get("model_name") for each in (agent, *steps))
    return {
        "id": run.get("trajectory_id") or run.get("session_id"),
        "messages": [message for step in steps for message in _messages(step)],
        "tools": agent.get("tool_definitions"),
        "model": next(filter(None, models), None),
        "agent": agent.get("name"),
        "agent_version": agent.get("version"),
        **{name: run.get(name) for name in ("notes", "final_metrics", "extra")},
    }


def _messages(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
    calls = [
        {
            "id": call.get("tool_call_id"),
            "name": call.get("function_name"),
            "arguments": call.get("arguments"),
        }
        for call in as_list(step.get("tool_calls"), "tool_calls", dict)
    ]
    yield {
        **{name: value for name, value in step.items() if name not in (*_READ, "model_name")},
        "role": "assistant" if step.get("source") == "agent" else step.get("source"),
        "content": step.get("message"),
        "tool_calls": calls,
    }
    results = as_object(step.get("observation"), "observation").get("results")
    for result in as_list(results, "results", dict):
        yield {"content": None, **result, "role": "tool", "call_id": result.get("source_call_id")}


FORMAT = LogFormat(matches_record=_is_atif, read=lambda file: file.convert(_trace))
