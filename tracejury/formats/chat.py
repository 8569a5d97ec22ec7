"""Reads chat messages as OpenAI, Anthropic, Inspect and ShareGPT write them."""

import json
from dataclasses import dataclass, field
from typing import Any

from tracejury.formats.cells import as_list, as_name, as_text, unpacked
from tracejury.formats.rows import BadRow, quoted

_ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")


@dataclass(slots=True)
class Turn:
    role: str
    text: str = ""
    reasoning: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)

    def as_message(self) -> dict[str, Any]:
        """An earlier turn. Its calls are spelled out, since judges and reviewers read `content`."""
        calls = [
            f"[calls {call['name']} with {_json(call['arguments'])}]" for call in self.tool_calls
        ]
        content = "\n".join(filter(None, [self.text, *calls]))
        extra = {"reasoning": self.reasoning} if self.reasoning else {}
        return {"role": self.role, "content": content, **extra}


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def read_turn(message: dict[str, Any], role: str = "") -> Turn:
    given = as_name(message.get("role") or message.get("from"), "a message's role").lower()
    turn = Turn(_ROLES.get(given, given) or role)
    if not turn.role:
        raise BadRow(f"a message has no role: {quoted(message)}")
    if not message.keys() & {"content", "value", "tool_calls", "refusal", *_REASONING_KEYS}:
        raise BadRow(f"a message has no content: {quoted(message)}")
    content = message.get("content") or message.get("value") or message.get("refusal")
    own = next(filter(None, map(message.get, _REASONING_KEYS)), None)
    texts, thoughts = [], []
    for block in content if isinstance(content, list) else [content]:
        kind = block.get("type") or "text" if isinstance(block, dict) else None
        if kind is None:
            texts.append(as_text(block, "a message's content"))
        elif kind in ("reasoning", "thinking", "redacted_thinking"):
            thoughts.append(_thought(block))
        elif kind in ("text", "input_text", "output_text", "refusal"):
            texts.append(as_text(block.get("text") or block.get("refusal"), "a block's text"))
        elif kind in ("tool_use", "function_call"):
            turn.tool_calls.append(read_call(block))
        elif kind == "tool_result":
            turn.role = "tool"
            texts.append(_texts(block.get("content")))
        elif kind == "message":
            texts.append(_texts(block.get("content")))
        else:
            texts.append(f"[{kind}]")
    turn.text = "\n".join(filter(None, texts))
    turn.reasoning = "\n\n".join(filter(None, thoughts)) or as_text(own, "a message's reasoning")
    turn.tool_calls += map(read_call, as_list(message.get("tool_calls"), "tool_calls", dict))
    return turn


def _thought(block: dict[str, Any]) -> str:
    """A redacted block holds ciphertext, so only its summary can be read."""
    keys = () if block.get("redacted") else ("reasoning", "thinking", "text", "content")
    return _texts(next(filter(None, map(block.get, (*keys, "summary"))), None))


def _texts(content: object) -> str:
    parts = content if isinstance(content, list) else [content]
    return "\n".join(
        as_text(
            part.get("text") or f"[{part.get('type')}]" if isinstance(part, dict) else part, "text"
        )
        for part in parts
    )


def read_call(call: dict[str, Any]) -> dict[str, Any]:
    """A tool call as `{"name", "arguments"}`."""
    function = call.get("function")
    inner = function if isinstance(function, dict) else call
    name = as_name(inner.get("name") or function, "a tool's name")
    return {"name": name, "arguments": unpacked(inner.get("arguments") or inner.get("input") or {})}


def read_conversation(turns: list[Turn]) -> dict[str, Any]:
    """The `system`, earlier `messages` and `prompt` of the turns that lead up to a reply.

    The prompt is the user's last turn. What followed it (tool calls and their results) stays in
    order at the end of the prompt, each step under its role, so that nothing is shown out of turn.
    """
    start = next((n for n, turn in enumerate(turns) if turn.role != "system"), len(turns))
    system, rest = turns[:start], turns[start:]
    last = max((n for n, turn in enumerate(rest) if turn.role == "user"), default=len(rest))
    steps = [f"[{turn.role}]\n{turn.as_message()['content']}" for turn in rest[last + 1 :]]
    return {
        "system": "\n\n".join(turn.text for turn in system),
        "messages": [turn.as_message() for turn in rest[:last]],
        "prompt": "\n\n".join([turn.text for turn in rest[last : last + 1]] + steps),
    }
