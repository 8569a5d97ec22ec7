"""Reads the tool calls in a model's replies, and finds out whether it can.

A call that cannot be read looks like no call. So a known call is first written with the model's own
chat template, and if that does not come back, the model's traces say so.
"""

import importlib.util
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError, MachineryError
from tracejury.core.records import Trace
from tracejury.formats.thinking import split_reply
from tracejury.formats.tool_calls import Call, calls_in, parsed_call, spells_call
from tracejury.models.configs import CheckpointConfig, VllmConfig
from tracejury.models.interface import Model
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.language_model import LocalModel
from tracejury.models.revisions import folder_at_hand, source_of

UNREADABLE_CALLS = "unreadable_calls"
"""In a trace's metadata: why its `tool_calls` may lack calls that the model made."""

_ASKED = {"role": "user", "content": "Tell Ann that it is done."}
_NAME = "post_note"
# With the punctuation of real prose, which some templates do not escape.
_ARGUMENTS = {"text": 'Dear Ann,\nit\'s "done" (at last).', "to": "Ann"}
_PROPERTIES = {key: {"type": "string", "description": key} for key in _ARGUMENTS}
_TOOL = {
    "type": "function",
    "function": {
        "name": _NAME,
        "description": "Posts a note.",
        "parameters": {"type": "object", "properties": _PROPERTIES, "required": list(_ARGUMENTS)},
    },
}


class CallReader:
    """It loads a tokenizer, and only for a trace with tools. An API is trusted to find calls."""

    def __init__(self, model: Model, workspace: Path) -> None:
        self._model = model
        self._workspace = workspace

    def with_calls(self, trace: Trace) -> Trace:
        """With the calls in its reply if it has none yet, and marked if those cannot be read."""
        if not trace.tools:
            return trace
        metadata = {key: value for key, value in trace.metadata.items() if key != UNREADABLE_CALLS}
        if self.problem:
            metadata[UNREADABLE_CALLS] = self.problem
        calls = trace.tool_calls or self._calls(self._answer_as_written(trace), trace.tools)
        return replace(trace, tool_calls=calls, metadata=metadata)

    @cached_property
    def _checkpoint(self) -> Checkpoint | None:
        """None where only a server knows the model's template."""
        model, config = self._model, self._model.config
        if isinstance(model, LocalModel):
            return model.checkpoint
        if not (model.backend.has_weights and importlib.util.find_spec("transformers")):
            return None
        is_attached = isinstance(config, VllmConfig) and config.base_url
        source = source_of(config.model, self._workspace)
        if is_attached and not folder_at_hand(source, config.revision):
            return None
        checkpoint = Checkpoint(config, self._workspace)
        with suppress(MachineryError):  # vLLM loads some tokenizers that transformers does not
            if checkpoint.tokenizer.chat_template:
                return checkpoint
        return None

    def _answer_as_written(self, trace: Trace) -> str:
        """A server drops special tokens from the text, also around a call that it did not parse."""
        if not (self._model.backend.is_served and self._checkpoint and trace.token_ids):
            return trace.answer
        tokenizer = self._checkpoint.tokenizer
        text = tokenizer.decode(trace.token_ids, clean_up_tokenization_spaces=False)
        delimiters = self._model.config.thinking_delimiters
        return split_reply(text, delimiters, opened=bool(trace.reasoning))[1] or trace.answer

    def _calls(self, answer: str, tools: Sequence[Mapping[str, Any]]) -> list[Call]:
        names = {tool.get("function", tool).get("name") for tool in tools}
        declared = [call for call in self._declared_calls(answer, tools) if call["name"] in names]
        return declared or calls_in(answer, names)

    def _declared_calls(self, answer: str, tools: Sequence[Mapping[str, Any]]) -> list[Call]:
        """By transformers, if the tokenizer declares its syntax in a `response_template`."""
        tokenizer = self._checkpoint.tokenizer if self._checkpoint else None
        if tokenizer is None or not getattr(tokenizer, "response_template", None):
            return []
        # A malformed call raises, and so does a version of transformers that is too old for this.
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            message = tokenizer.parse_response(answer, prefix="", tools=list(tools))
            calls = [parsed_call(call.get("function", call)) for call in message["tool_calls"]]
            return [call for call in calls if isinstance(call["name"], str)]
        return []

    @cached_property
    def problem(self) -> str | None:
        """Why the model's calls cannot be read, if they cannot."""
        config, checkpoint = self._model.config, self._checkpoint
        if isinstance(config, CheckpointConfig) and config.think_aloud and not config.then_answer:
            return (
                f"with think_aloud and no then_answer, all that {config.model} writes is reasoning"
            )
        if checkpoint is None or checkpoint.ignores_tools:  # then it is asked for calls as JSON
            return None
        written = _known_call_as_written(checkpoint)
        if written is None:
            if spells_call(checkpoint.render([_ASKED], tools=[_TOOL])):  # as SmolLM3's prompt does
                return None
            return f"the chat template of {config.model} does not show how it writes a tool call"
        if self._calls(written, [_TOOL]) != [{"name": _NAME, "arguments": _ARGUMENTS}]:
            return f"a tool call written by the chat template of {config.model} cannot be read back"
        return None


def _known_call_as_written(checkpoint: Checkpoint) -> str | None:
    """None if the template writes no calls. Some take arguments only as a string."""
    prompt = checkpoint.render([_ASKED], tools=[_TOOL])
    for arguments in (_ARGUMENTS, json.dumps(_ARGUMENTS)):
        function = {"name": _NAME, "arguments": arguments}
        call = {"id": "000000001", "type": "function", "function": function}
        reply = {"role": "assistant", "content": "", "tool_calls": [call]}
        with suppress(InputError, TypeError):
            text = checkpoint.render([_ASKED, reply], tools=[_TOOL])
            start = prompt if text.startswith(prompt) else _ASKED["content"]
            if _NAME in (written := text.partition(start)[2]):
                return written
    return None
