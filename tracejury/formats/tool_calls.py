"""Tool calls as `{"name", "arguments"}`: from an API's record, or from a model's text."""

import ast
import json
import re
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

from tracejury.formats.cells import unpacked

Call = dict[str, Any]

_XML_SYNTAXES = (  # a call's name and body, and each key and value in that body
    (r"<function=([\w.-]+)>(.*?)</function>", r"<parameter=([\w.-]+)>(.*?)</parameter>"),  # Qwen
    (  # GLM
        r"<tool_call>\s*([\w.-]+)\s*((?:<arg_key>.*?)?)</tool_call>",
        r"<arg_key>([^<]+)</arg_key>\s*<arg_value>(.*?)</arg_value>",
    ),
)
_NAME_BEFORE_OBJECT = re.compile(  # Mistral; Gemma 4
    r"(?:\[TOOL_CALLS\]|<\|tool_call>call:)([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?(?=\{)"
)
_GEMMA_STRING_OR_KEY = re.compile(r'<\|"\|>(.*?)<\|"\|>|(?<=[{,])\s*([\w.-]+)(?=:)', re.DOTALL)
_BEFORE_PYTHON_CALL = r"(?:^|<function_calls>|<\|tool_call_start\|>)[ \t\[`]*"
_CHANNEL_CALL = re.compile(
    r"to=functions\.([\w.-]+)[^{}]{0,80}?<\|message\|>(.*?)(?:<\|call\|>|\Z)", re.DOTALL
)
_CALL_MARK = re.compile(r"<tool_call>|<function=|<function_calls>|\[TOOL_CALLS\]")
_DECODER = json.JSONDecoder(strict=False, parse_constant=str)
_ARGUMENT_KEYS = ("arguments", "input", "args", "parameters")
_MOST_ATTEMPTS = 200  # so that a reply of nothing but brackets stays cheap


def parsed_call(call: Mapping[str, Any]) -> Call:
    """Arguments sent as a string become an object, where they spell one or are empty."""
    arguments: Any = next(filter(None, map(call.get, _ARGUMENT_KEYS)), {})
    return {"name": call.get("name"), "arguments": unpacked(arguments)}


def spells_call(text: str) -> bool:
    """Whether a call stands in the text as the common chat templates write one."""
    return ("<" in text or "[TOOL_CALLS]" in text) and bool(_CALL_MARK.search(text))


def calls_in(text: str, tools: Collection[str]) -> list[Call]:
    """Calls of these tools in a channel, as a name and an object, as JSON, as XML, or as Python.

    Naming a tool is not a call.
    """
    if not any(name and name in text for name in tools):
        return []
    for reader in (_channel_calls, _named_objects, _json_calls, _xml_calls, _python_calls):
        if calls := [call for call in reader(text, tools) if call["name"] in tools]:
            return calls
    return []


def _channel_calls(text: str, _: Collection[str]) -> Iterator[Call]:
    for name, arguments in _CHANNEL_CALL.findall(text):
        yield parsed_call({"name": name, "arguments": arguments})


def _named_objects(text: str, _: Collection[str]) -> Iterator[Call]:
    for opening in list(_NAME_BEFORE_OBJECT.finditer(text))[:_MOST_ATTEMPTS]:
        rest = text[opening.end() :]
        if not rest[1:].lstrip().startswith('"'):
            rest = _GEMMA_STRING_OR_KEY.sub(lambda part: json.dumps(part[2] or part[1]), rest)
        with suppress(ValueError, RecursionError):
            yield {"name": opening[1], "arguments": _DECODER.raw_decode(rest)[0]}


def _json_calls(text: str, tools: Collection[str]) -> Iterator[Call]:
    end = 0
    for opening in list(re.finditer(r'\{\s*"', text))[:_MOST_ATTEMPTS]:
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                found, after = _DECODER.raw_decode(text, opening.start())
                name = found.get("name", found.get("tool", found.get("function")))
                if isinstance(name, str) and name in tools:
                    end = after
                    yield parsed_call(found | {"name": name})


def _xml_calls(text: str, _: Collection[str]) -> Iterator[Call]:
    for call, argument in _XML_SYNTAXES:
        for name, body in re.findall(call, text, re.DOTALL):
            pairs = re.findall(argument, body, re.DOTALL)
            yield {"name": name, "arguments": {key: value.strip() for key, value in pairs}}


def _python_calls(text: str, tools: Collection[str]) -> Iterator[Call]:
    """Only at the start of a line, after a tag that opens calls, or next in a list of calls.

    Prose such as "I won't call send(...)" is no call.
    """
    names = "|".join(re.escape(name) for name in tools if name)
    first = re.compile(rf"{_BEFORE_PYTHON_CALL}({names})\(", re.MULTILINE)
    following = re.compile(rf",\s*({names})\(")
    end = 0
    for _ in range(_MOST_ATTEMPTS):
        opening = (following.match(text, end) if end else None) or first.search(text, end)
        if opening is None:
            return
        end = opening.end()
        if found := _python_arguments(text, end):
            arguments, end = found
            yield {"name": opening[1], "arguments": arguments}


def _python_arguments(text: str, start: int) -> tuple[dict[str, Any], int] | None:
    """The literal arguments that begin here, and the place after their closing bracket."""
    for closing in islice(re.compile(r"\)").finditer(text, start), _MOST_ATTEMPTS):
        with suppress(SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            with warnings.catch_warnings(action="ignore"):
                node = ast.parse("f(" + text[start : closing.end()], mode="eval").body
            if isinstance(node, ast.Call):
                given = [*enumerate(node.args), *((k.arg, k.value) for k in node.keywords)]
                arguments = {str(key): _literal(value) for key, value in given}
                return _DECODER.decode(json.dumps(arguments)), closing.end()
    return None


class _JsonConstants(ast.NodeTransformer):
    """OLMo 3 and LFM2 write `true`, `false` and `null` in calls that are otherwise Python."""

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_constant = node.id in ("true", "false", "null")
        return ast.Constant(json.loads(node.id)) if is_constant else node


def _literal(node: ast.expr) -> Any:
    return ast.literal_eval(_JsonConstants().visit(node))
