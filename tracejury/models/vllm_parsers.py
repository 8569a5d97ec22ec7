"""Which parsers of reasoning and of tool calls a vLLM server needs for a model."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from tracejury.core.config import ModelConfig
from tracejury.core.errors import InputError
from tracejury.models.configs import VllmConfig
from tracejury.models.revisions import chat_template_of, revision_of, source_of

# Without a parser, a JSON schema switches a model's thinking off.
_REASONING_PARSERS_OF_0_1 = {
    r"qwq|deepseek-r1": "deepseek_r1",
    r"qwen3": "qwen3",
    r"gemma-?4": "gemma4",
}
_REASONING_PARSERS = _REASONING_PARSERS_OF_0_1 | {r"nemotron-3": "nemotron_v3"}
_LEFT_OPEN = re.compile(r"""<think>(?:\\n|\s)*["']""")

# By a mark in the chat template. The first that fits is taken, since several use <tool_call>.
_TOOL_CALL_PARSERS = {
    "<|tool_call>": "gemma4",
    "<|channel|>": "openai",
    "[TOOL_CALLS]": "mistral",
    "<|tool_call_start|>": "lfm2",
    "<function_calls>": "olmo3",
    "<arg_key>": "glm47",
    "<function=": "qwen3_coder",
    "<tool_call>": "hermes",
}
_OWN_TOOL_SETUP = re.compile(r"--(tool[-_]call[-_]parser|chat[-_]template|config)(=|$)")


def reasoning_parser(
    config: VllmConfig, template: Callable[[], str], judged_with: Sequence[str | None]
) -> str | None:
    """The config's, else the one for the family in the model's name, if the model thinks.

    The parser is part of a judge's version, so a judge keeps the guess that it has `judged_with`.
    """
    if config.reasoning_parser is not None:
        return config.reasoning_parser or None
    name = config.model.lower()
    if "instruct" in name:  # Qwen3's Instruct models do not think
        return None
    parsers = _REASONING_PARSERS_OF_0_1 if None in judged_with else _REASONING_PARSERS
    parser = next((each for key, each in parsers.items() if re.search(key, name)), None)
    if parser == "qwen3" and parser not in judged_with and not _qwen3_thinks(name, template()):
        return None  # it would take the whole reply for reasoning
    return parser


def _qwen3_thinks(name: str, template: str) -> bool:
    """Its template opens the reasoning, or has a switch for it."""
    if _LEFT_OPEN.search(template.rpartition("add_generation_prompt")[2]):
        return True
    if name.endswith("base"):  # Qwen3's base models ship the template of those that think
        return False
    return not template or "enable_thinking" in template


def check_tool_call_parser(name: str, config: ModelConfig, workspace: Path) -> None:
    """Raises if the vLLM that would be started for this model could not take tools."""
    if not isinstance(config, VllmConfig) or config.base_url or config.tool_call_parser:
        return
    if any(map(_OWN_TOOL_SETUP.match, config.serve_args)):
        return
    source = source_of(config.model, workspace)
    template = chat_template_of(source, revision_of(source, config.revision))
    if not re.search(r"\btools\b", template):  # they will be described in a message instead
        return
    likely = next((parser for mark, parser in _TOOL_CALL_PARSERS.items() if mark in template), None)
    setting = f'tool_call_parser = "{likely}"' if likely else "tool_call_parser"
    raise InputError(
        "these prompts offer tools, which vLLM takes only with a parser for the model's calls. Add "
        f"{setting} to [models.{name}]; vLLM's manual lists them under Tool Calling"
    )
