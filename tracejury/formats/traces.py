"""Makes a trace of a row."""

from collections.abc import Mapping
from typing import Any, Literal

from tracejury.core.records import Trace
from tracejury.formats.cells import as_list, as_name, as_text, is_empty, unpacked
from tracejury.formats.chat import Turn, read_call, read_conversation, read_turn
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.thinking import split_thinking

USUAL_COLUMNS = {
    "id": ("trace", "trace_id", "custom_id"),
    "set": (),
    "prompt": ("question", "input", "instruction", "query", "user", "user_prompt", "problem"),
    "system": ("system_prompt", "system_message"),
    "messages": ("conversation", "conversations"),
    "tools": (),
    "reasoning": (
        *("thinking", "thought", "thoughts", "cot", "chain_of_thought", "reasoning_content"),
        *("reasoning_trace", "thinking_process"),
    ),
    "answer": (
        *("response", "completion", "output", "reply", "generation", "assistant", "final_answer"),
        *("model_answer", "model_output", "model_response"),
    ),
    "tool_calls": (),
    "model": ("model_name", "model_id"),
    "revision": (),
    "group": ("group_id",),
    "condition": (),
    "parent": ("parent_id",),
    "finish": ("finish_reason", "stop_reason"),
    "prompt_token_ids": (),
    "token_ids": (),
    "metadata": (),
}
_NAMES = ("model", "revision", "condition", "parent")
_FINISHES: dict[str, Literal["stop", "truncated"]] = {
    "stop": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "eos": "stop",
    "tool_calls": "stop",
    "tool_use": "stop",
    "truncated": "truncated",
    "length": "truncated",
    "max_tokens": "truncated",
    "model_length": "truncated",
}


def read_trace(row: Row, columns: Mapping[str, str], set_name: str) -> Trace:
    """`columns` has each field's column. Without an id in the row, the trace's is empty."""
    given = {field: row.cells[column] for field, column in columns.items()}
    parts, reply = _exchange(given)
    if not (reply.text.strip() or reply.reasoning.strip() or parts.get("prompt", "").strip()):
        raise BadRow("it has no prompt, reasoning or answer")
    reasoning, answer, closed = _separate(reply)
    metadata = _metadata(row, columns, given.get("metadata"))
    finish = as_name(given.get("finish"), "finish")
    if finish and finish.lower() not in _FINISHES:
        metadata["finish_reason"] = finish
    for name in _NAMES:
        if name in given:
            parts[name] = as_name(given[name], name) or None
    for name, kind in (("tools", dict), ("prompt_token_ids", int), ("token_ids", int)):
        if name in given:
            parts[name] = as_list(given[name], name, kind)
    return Trace(
        set=as_name(given.get("set"), "set") or set_name,
        id=as_name(given.get("id"), "id"),
        group=as_name(given.get("group"), "group"),
        reasoning=reasoning,
        answer=answer,
        tool_calls=reply.tool_calls,
        finish=_FINISHES.get(finish.lower()) if closed else "truncated",
        metadata=metadata,
        **parts,
    )


def _exchange(given: Mapping[str, Any]) -> tuple[dict[str, Any], Turn]:
    """What led to the reply, and the reply: from columns of their own, or from chat messages."""
    prompt, answer = given.get("prompt"), given.get("answer")
    if isinstance(answer, list | dict):
        reply = _reply(answer)
    else:
        reply = Turn("assistant", as_text(answer, "answer"))
    reply.reasoning = as_text(given.get("reasoning"), "reasoning") or reply.reasoning
    if "tool_calls" in given:
        reply.tool_calls += map(read_call, as_list(given["tool_calls"], "tool_calls", dict))
    messages = as_list(given.get("messages"), "messages", dict)
    if isinstance(prompt, list):
        messages, prompt = messages + as_list(prompt, "prompt", dict), None
    prompt, system = as_text(prompt, "prompt"), as_text(given.get("system"), "system")
    if not messages:
        return {"prompt": prompt, "system": system}, reply

    turns = [read_turn(message) for message in messages]
    asked = [turn.text for turn in turns if turn.role == "user"]
    # Beside a prompt and a reply, the messages are earlier turns, unless they repeat those.
    if turns[-1].role == "assistant" and (
        (not reply.text and not (prompt and reply.reasoning and prompt not in asked))
        or (reply.text == turns[-1].text and (not prompt or prompt in asked))
    ):
        last = turns.pop()
        reply = Turn("assistant", last.text, reply.reasoning or last.reasoning, last.tool_calls)
    elif turns[-1].role == "assistant" and not prompt:
        raise BadRow(
            "its answer differs from the last of its messages; to read only the messages, "
            "use --map answer="
        )
    elif prompt and (turns[-1].role != "user" or asked[-1] != prompt):
        turns.append(Turn("user", prompt))
    if prompt and not any(turn.role == "user" for turn in turns):
        turns.append(Turn("user", prompt))
    if system and not (turns and turns[0] == Turn("system", system)):
        turns.insert(0, Turn("system", system))
    return read_conversation(turns), reply


def _reply(answer: list[Any] | dict[str, Any]) -> Turn:
    """From a message, a list that holds one, or a list of content blocks."""
    if isinstance(answer, dict):
        return read_turn(answer, "assistant")
    blocks = as_list(answer, "answer", dict)
    if all("type" in block for block in blocks):
        return read_turn({"content": blocks}, "assistant")
    if len(blocks) > 1:
        raise BadRow("answer holds several messages; give each reply a row, or --map messages=")
    return read_turn(blocks[0], "assistant")


def _separate(reply: Turn) -> tuple[str, str, bool]:
    inline, answer, closed = split_thinking(reply.text)
    if not reply.reasoning.strip():
        return inline or reply.reasoning, answer, closed
    if inline.strip() in ("", reply.reasoning.strip()):
        return reply.reasoning, answer, closed
    if reply.text.lstrip().startswith("<think>"):
        raise BadRow(
            "its answer begins with other reasoning than its reasoning field has; "
            "to read the one in the answer, use --map reasoning="
        )
    return reply.reasoning, reply.text, True


def _metadata(row: Row, columns: Mapping[str, str], nested: object) -> dict[str, Any]:
    """The other columns, and the entries of a `metadata` object."""
    taken = columns.values()
    found = {
        name: value if row.typed else value.strip()
        for name, value in row.cells.items()
        if name not in taken and not is_empty(value)
    }
    if is_empty(nested):
        return found
    entries = unpacked(nested)
    if not isinstance(entries, dict):
        return found | {columns["metadata"]: nested}
    for name, value in entries.items():
        if value is not None and found.setdefault(name, value) != value:
            raise BadRow(f"{quoted(name)} has one value as a column and another in metadata")
    return found
