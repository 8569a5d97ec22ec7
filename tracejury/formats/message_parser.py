"""Reads the messages of one import, and counts the text that ends up in no step."""

from collections import Counter
from functools import partial
from typing import Any

from tracejury.formats.chat import REASONING_KEYS, Split, Turn, read_turn, unread_keys
from tracejury.formats.dialects import standard
from tracejury.formats.thinking import opens_thinking, split_any_thinking

_PLAIN_KEYS = ("role", "content", "id", "source", "model")


class MessageParser:
    def __init__(self, delimiters: tuple[str, str] | None = None) -> None:
        """`delimiters` are a user's, around reasoning."""
        self.split: Split = split_any_thinking
        if delimiters:
            self.split = partial(split_any_thinking, own=delimiters)
        self.unread: Counter[str] = Counter()
        """For each key whose text is in no step, the messages that have it."""

    def turns(self, message: dict[str, Any], default_role: str = "") -> list[Turn]:
        if _is_plain(message):
            return [read_turn(message, default_role, self.split)]
        turns = [read_turn(each, "", self.split) for each in standard(message, default_role)]
        self.note_unread(message, turns)
        return turns

    def note_unread(self, given: dict[str, Any], turns: list[Turn]) -> None:
        """Counts the keys of a message, or the columns of a row, whose text these turns lack."""
        kept = "\n".join(step.text for turn in turns for step in turn.steps())
        self.unread.update(dict.fromkeys(unread_keys(given, kept), 1))


def _is_plain(message: dict[str, Any]) -> bool:
    """The usual message, which needs no rewriting: text, with reasoning in at most one place."""
    role, content = message.get("role"), message.get("content")
    if role not in ("system", "user", "assistant") or not isinstance(content, str | list):
        return False
    texts: list[Any] = []
    thoughts: list[Any] = []
    for key, value in message.items():
        if key in REASONING_KEYS and value:
            thoughts.append(value)
        elif value and key not in _PLAIN_KEYS:
            return False
    for block in content if isinstance(content, list) else [{"type": "text", "text": content}]:
        kind = block.get("type") if isinstance(block, dict) else None
        if kind not in ("text", "thinking", "reasoning"):
            return False
        if any(value and key not in ("type", kind, "signature") for key, value in block.items()):
            return False
        (texts if kind == "text" else thoughts).append(block.get(kind))
    if not all(isinstance(each, str) and "<tool_" not in each for each in texts):
        return False
    if not thoughts:
        return True
    is_one = len(thoughts) == 1 and isinstance(thoughts[0], str)
    return is_one and role == "assistant" and not any(map(opens_thinking, texts))
