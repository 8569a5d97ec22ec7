"""Reads a session of Claude Code, an event a line. Each subagent is an episode of its own."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tracejury.formats.logs.interface import LogFile, LogFormat
from tracejury.formats.rows import BadRow, Row
from tracejury.formats.traces import has_reply_column

Event = dict[str, Any]


def _is_claude_code(cells: Mapping[str, Any]) -> bool:
    """A file may begin with a title, a snapshot of files or a queued prompt."""
    is_event = "type" in cells and bool(cells.keys() & {"sessionId", "leafUuid", "snapshot"})
    return is_event and not has_reply_column(cells)


def _read(file: LogFile) -> Iterator[Row]:
    for place, events in _threads(file.records):
        try:
            yield file.trace(place, _cells(events))
        except BadRow as problem:
            file.bad.add(place, problem)


def _threads(rows: Iterable[Row]) -> list[tuple[str, list[Event]]]:
    """In the order written, so turns that the user took back are there too."""
    threads: dict[tuple[str, str], tuple[str, list[Event]]] = {}
    homes: dict[str, tuple[str, str]] = {}
    for place, event, *_ in rows:
        name, parent = event.get("uuid"), event.get("parentUuid") or event.get("logicalParentUuid")
        if name is None or str(name) in homes:
            continue
        inherited = homes.get(str(parent), (str(event.get("sessionId")), ""))
        agent = (event.get("agentId") or inherited[1] or name) if event.get("isSidechain") else ""
        home = homes[str(name)] = inherited[0], str(agent)
        threads.setdefault(home, (place, []))[1].append(event | {"agentId": agent})
    return [each for each in threads.values() if any("message" in event for event in each[1])]


def _cells(events: list[Event]) -> dict[str, Any]:
    messages, last = _messages(events), events[-1]
    replies = [each for each in messages if each.get("role") == "assistant"]
    models = [each["model"] for each in replies if each.get("model")]
    session, agent = last.get("sessionId"), last["agentId"]
    return {
        "id": f"{session}-agent-{agent}" if agent else session,
        "parent": session if agent else None,
        "messages": messages,
        "model": models[-1] if models else None,
        "finish": replies[-1].get("stop_reason") if replies else None,
        "started": events[0].get("timestamp"),
        **{name: last.get(name) for name in ("cwd", "gitBranch", "version")},
    }


def _messages(events: list[Event]) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = []
    for event in events:
        if isinstance(message := event.get("message"), dict):
            if message.get("model") == "<synthetic>":  # Claude Code's own words, as on an API error
                message = {"role": "system", "content": message.get("content")}
            # A reply is written a block a line, each under the reply's id.
            before = messages[-1] if messages else {}
            blocks = [each.get("content") for each in (before, message)]
            same = message.get("id") and message["id"] == before.get("id")
            if same and isinstance(blocks[0], list) and isinstance(blocks[1], list):
                message = messages.pop() | message | {"content": blocks[0] + blocks[1]}
            messages.append(message)
        elif event.get("type") == "system" and event.get("content"):
            messages.append({"role": "system", "content": event["content"]})
        elif event.get("attachment"):
            messages.append({"role": "system", "content": [_attached(event["attachment"])]})
    return messages


def _attached(attachment: object) -> dict[str, Any]:
    """What Claude Code put before the model, such as a hook's output."""
    return {"type": "attachment", "content": attachment}


FORMAT = LogFormat(matches_record=_is_claude_code, read=_read)
