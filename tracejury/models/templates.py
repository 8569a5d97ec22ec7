"""What every backend does about the habits of chat templates: today's date, and ignored tools."""

import json
import re
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from tracejury.core.progress import log
from tracejury.models.configs import InferenceConfig
from tracejury.models.interface import Message

TODAY = date(2026, 12, 1)
"""For templates that print the date. With the real one, every prompt would change at midnight."""

TRIAL_MESSAGES = [{"role": "user", "content": "Go on."}]
TRIAL_TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "wait",
            "description": "Waits.",
            "parameters": {"type": "object", "properties": {}},
        },
    }
]
"""A template ignores tools if it makes the same prompt of these messages with and without them."""

_NOW = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")


def with_fixed_date(template: str) -> str:
    return _NOW.sub(lambda call: json.dumps(TODAY.strftime(call[2])), template)


def switches(config: InferenceConfig, thinking: bool | None) -> dict[str, object]:
    """The template's arguments for reasoning. As in vLLM, asking for an effort turns it on."""
    effort = config.reasoning_effort
    if thinking is None and effort:
        thinking = effort != "none"
    given = {"enable_thinking": thinking, "reasoning_effort": effort}
    return {name: value for name, value in given.items() if value is not None}


def warn_of_ignored_tools(config: InferenceConfig) -> None:
    log.warning(
        "the chat template of %s ignores tools, so they are described in the first user message",
        config.model,
    )


def with_tools_as_text(
    messages: Sequence[Message], tools: Sequence[Mapping[str, Any]]
) -> list[Message]:
    """Not in a system message, which the makers of some such models advise against."""
    listed = "\n".join(json.dumps(tool.get("function", tool), ensure_ascii=False) for tool in tools)
    offer = (
        f"You can call these tools:\n{listed}\n"
        'To call one, reply with <tool_call>{"name": ..., "arguments": {...}}</tool_call>\n\n'
    )
    first = next((message for message in messages if message["role"] == "user"), None)
    return [
        {**message, "content": offer + message["content"]} if message is first else message
        for message in messages
    ]
