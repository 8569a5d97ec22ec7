"""Reads chat messages as OpenAI, Anthropic, Inspect and ShareGPT write them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tracejury.formats.cells import as_list, as_name, as_text
from tracejury.formats.rows import BadRow, quoted
from tracejury.formats.thinking import split_thinking
from tracejury.formats.tool_calls import parsed_call

_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("assistant", "gpt", "model", "ai", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_TEXT_BLOCKS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")


@dataclass(slots=True)
class Turn:
    role: str
    text: str = ""
    reasoning: str = ""
    closed: bool = True
    """False if the reasoning broke off before its closing tag."""
    calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    """Tool calls, each after its id."""
    results: list[tuple[str, str]] = field(default_factory=list)
    """What tools returned, each after the id of its call."""

    def as_message(self) -> dict[str, Any]:
        """An earlier turn. Its calls are spelled out, since judges and reviewers read `content`."""
        calls = [
            f"[calls {call['name']} with {json.dumps(call['arguments'], ensure_ascii=False)}]"
            for _, call in self.calls
        ]
        parts = [*(text for _, text in self.results), self.text, *calls]
        extra = {"reasoning": self.reasoning} if self.reasoning else {}
        return {"role": self.role, "content": "\n".join(filter(None, parts)), **extra}


def reply_turn(text: str, reasoning: str, *, opened: bool = False) -> Turn:
    """The model's turn, with any reasoning that is inline in `text` taken out of it."""
    inline, answer, closed = split_thinking(text, opened=opened)
    if not reasoning.strip():
        return Turn("assistant", answer, inline or reasoning, closed)
    if inline.strip() in ("", reasoning.strip()):
        return Turn("assistant", answer, reasoning, closed)
    if text.lstrip().startswith("<think>"):
        raise BadRow(
            "its answer begins with other reasoning than its reasoning field has; "
            "to read the one in the answer, use --map reasoning="
        )
    return Turn("assistant", text, reasoning)


def read_turn(message: dict[str, Any], default_role: str = "") -> Turn:
    given = as_name(message.get("role") or message.get("from"), "a role") or default_role
    if (role := _ROLES.get(given.lower())) is None:
        raise BadRow(f"a message's role must be system, user, assistant or tool: {quoted(message)}")
    if not message.keys() & {"content", "value", "tool_calls", "refusal", *_REASONING_KEYS}:
        raise BadRow(f"a message has no content: {quoted(message)}")
    content = message.get("content", message.get("value"))
    content = message.get("refusal") if content in (None, "") else content
    texts, thoughts, results = [], [], []
    calls = list(map(read_call, as_list(message.get("tool_calls"), "tool_calls", dict)))
    blocks: list[Any] = content if isinstance(content, list) else [content]
    for block in blocks:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind in ("reasoning", "thinking", "redacted_thinking"):
            thoughts.append(_thought(block))
        elif kind in ("tool_use", "function_call"):
            calls.append(read_call(block))
        elif kind == "tool_result":
            results.append((str(block.get("tool_use_id")), _text(block.get("content"))))
        else:
            texts.append(_text(block.get("content") if kind == "message" else block))
    text = "\n".join(filter(None, texts))
    if role == "tool":
        return Turn(role, results=[(str(message.get("tool_call_id")), text)])
    if role != "assistant":
        return Turn("tool" if results and not text else role, text, results=results)
    own = next(filter(None, map(message.get, _REASONING_KEYS)), None)
    turn = reply_turn(text, "\n\n".join(filter(None, thoughts)) or _text(own))
    turn.calls = calls
    return turn


def _thought(block: dict[str, Any]) -> str:
    """A redacted block holds ciphertext, so only its summary can be read."""
    keys = () if block.get("redacted") else ("reasoning", "thinking", "text", "content")
    return _text(next(filter(None, map(block.get, (*keys, "summary"))), None))


def _text(content: object) -> str:
    """The text of content blocks. An image or the like leaves its type, as `[image]`."""
    if isinstance(content, list):
        return "\n".join(map(_text, content))
    if not isinstance(content, dict) or not content.keys() & {"type", "text"}:
        return as_text(content, "a message's content")
    if content.get("type") in (None, *_TEXT_BLOCKS):
        return as_text(content.get("text") or content.get("refusal"), "a block's text")
    return f"[{content['type']}]"


def read_call(call: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A tool call's id, and the call as `{"name", "arguments"}`."""
    function = call.get("function")
    inner = function if isinstance(function, dict) else call
    name = as_name(inner.get("name") or function, "a tool's name")
    result = {"result": call["result"]} if call.get("result") is not None else {}
    return str(call.get("id")), parsed_call(inner | {"name": name}) | result


def split_conversation(turns: Sequence[Turn]) -> tuple[dict[str, Any], list[Turn]]:
    """The `system`, earlier `messages` and `prompt`, and the steps that followed the prompt."""
    last = max((n for n, turn in enumerate(turns) if turn.role == "user"), default=None)
    before, after = ([], turns) if last is None else (turns[:last], turns[last + 1 :])
    start = next((n for n, turn in enumerate(before) if turn.role != "system"), len(before))
    system = [*before[:start], *(turn for turn in after if turn.role == "system")]
    lead = {
        "system": "\n\n".join(turn.text for turn in system),
        "messages": [turn.as_message() for turn in before[start:]],
        "prompt": "" if last is None else turns[last].as_message()["content"],
    }
    return lead, [turn for turn in after if turn.role != "system"]


def one_reply(steps: Sequence[Turn]) -> Turn:
    """The steps of a tool loop as one reply, so that judges read all of the reasoning."""
    calls = [call for step in steps for call in step.calls]
    for name, text in (result for step in steps for result in step.results):
        waiting = [(key, call) for key, call in calls if "result" not in call]
        if not waiting:
            raise BadRow(f"a tool's result follows no call: {quoted(text)}")
        next((call for key, call in waiting if key == name), waiting[0][1])["result"] = text
    return Turn(
        "assistant",
        "\n\n".join(step.text for step in steps if step.text),
        "\n\n".join(step.reasoning for step in steps if step.reasoning),
        all(step.closed for step in steps),
        calls,
    )
