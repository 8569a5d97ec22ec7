"""Reads and writes prompts as a plain table: a prompt a row, with other columns as metadata."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError
from tracejury.datasets.prompt import Prompt
from tracejury.formats.cells import as_list, as_name, as_text, caseless, is_empty, unpacked
from tracejury.formats.chat import Turn, read_turn, split_conversation
from tracejury.formats.columns import folded
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.tables import extension, write_rows
from tracejury.formats.traces import USUAL_COLUMNS

_MEANINGFUL = ("variant", "pair", "options", "answer_key", "neutral_key")
COLUMNS = {
    "id": ("prompt_id", "custom_id"),
    **{name: USUAL_COLUMNS[name] for name in ("prompt", "system", "messages", "tools", "group")},
    "metadata": (),
}
_OTHER_FORMATS = (".csv", ".tsv", ".parquet", ".xlsx", ".xls", ".json", ".toml", ".gz", ".zip")


def plain_prompt(row: Row, columns: Mapping[str, str]) -> Prompt:
    """`columns` has each field's column. Without an id in the row, the prompt's is empty."""
    given = {field: row.cells[column] for field, column in columns.items()}
    lead = _lead(given, typed=row.typed)
    if not lead["prompt"].strip():
        raise BadRow("it has no prompt")
    return Prompt(
        id=as_name(given.get("id"), "id"),
        text=lead["prompt"],
        system=lead["system"],
        messages=lead["messages"],
        tools=read_tools(given.get("tools")),
        group=as_name(given.get("group"), "group"),
        metadata=_metadata(row, columns.values(), given.get("metadata")),
    )


def _lead(given: Mapping[str, Any], *, typed: bool) -> dict[str, Any]:
    """The `system`, earlier `messages` and `prompt`. A reply after the prompt is left out."""
    prompt, messages = given.get("prompt"), as_list(given.get("messages"), "messages", dict)
    if not typed and str(prompt).startswith(('[{"role":', "[{'role':")):
        prompt = unpacked(prompt)
    if isinstance(prompt, list) and not messages:
        prompt, messages = None, as_list(prompt, "prompt", dict)
    prompt, system = as_text(prompt, "prompt"), as_text(given.get("system"), "system")
    turns = [read_turn(message) for message in messages]
    if system.strip() and turns[:1] != [Turn("system", system)]:
        turns.insert(0, Turn("system", system))
    if prompt.strip() and turns[-1:] != [Turn("user", prompt)]:
        turns.append(Turn("user", prompt))
    lead, steps = split_conversation(turns)
    if any(step.role == "tool" for step in steps):
        raise BadRow("its messages go on into a tool loop; end them with the user's prompt")
    return lead


def read_tools(cell: object) -> list[dict[str, Any]]:
    """Tools in OpenAI's form, from that form, a bare function or Anthropic's form."""
    cell = unpacked(cell)
    tools = []
    for tool in [cell] if isinstance(cell, dict) else as_list(cell, "tools", dict):
        function = tool.get("function", tool)
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise BadRow(f"a tool must have a name: {quoted(tool)}")
        function = {
            "parameters" if key == "input_schema" else key: value
            for key, value in function.items()
            if key != "type"
        }
        tools.append({"type": "function", "function": function})
    return tools


def other_cells(row: Row, taken: Collection[str]) -> dict[str, Any]:
    """The filled cells of the columns that are not taken."""
    return {
        name: value if row.typed else value.strip()
        for name, value in row.cells.items()
        if name not in taken and not is_empty(value)
    }


def _metadata(row: Row, taken: Collection[str], nested: object) -> dict[str, Any]:
    """The other columns and a `metadata` object, with the keys that have a meaning spelled alike."""
    entries = {} if is_empty(nested) else unpacked(nested)
    entries = entries if isinstance(entries, dict) else {"metadata": nested}
    spelling = {folded(name): name for name in _MEANINGFUL}
    found: dict[str, Any] = {}
    for given, value in (*other_cells(row, taken).items(), *entries.items()):
        name = spelling.get(folded(given), given)
        if name == "variant" and caseless(str(value)) in ("real", "hypothetical"):
            value = caseless(value)
        if found.setdefault(name, value) != value:
            raise BadRow(f"{quoted(name)} is given twice, with different values")
    return found


def write_prompts(prompts: Iterable[Prompt], path: Path) -> None:
    """Writes JSONL that `read_prompts` reads back equal."""
    if extension(path) in _OTHER_FORMATS or path.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"prompts are written as JSONL; end the name of {path} in .jsonl")
    write_rows(path, {}, map(_row, prompts))


def _row(prompt: Prompt) -> dict[str, object]:
    earlier = [*prompt.messages, {"role": "user", "content": prompt.text}]
    cells = {
        "id": prompt.id,
        "system": prompt.system,
        **({"messages": earlier} if prompt.messages else {"prompt": prompt.text}),
        "tools": prompt.tools,
        "group": prompt.group,
        "metadata": prompt.metadata,
    }
    return {name: value for name, value in cells.items() if value}
