"""Reads and writes prompts as a plain table: a prompt a row, with other columns as metadata."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tracejury.core.errors import InputError, listing
from tracejury.core.outputs import checked_output
from tracejury.core.records import digest
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.formats.cells import as_list, as_name, as_text, caseless, folded, is_empty, unpacked
from tracejury.formats.chat import Turn, read_turn, split_conversation
from tracejury.formats.columns import find_column
from tracejury.formats.rows import BadRow, Row, quoted
from tracejury.formats.tables.files import write_rows
from tracejury.formats.tables.frames import Source
from tracejury.formats.traces import USUAL_COLUMNS, text_or_messages

_MEANINGFUL = ("variant", "pair", "category", "options", "answer_key", "neutral_key")
COLUMNS = {
    "id": ("prompt_id", "custom_id"),
    **{name: USUAL_COLUMNS[name] for name in ("prompt", "system", "messages", "tools", "group")},
    "metadata": (),
}


def plain_prompts(path: Source, rows: Iterable[Row]) -> Iterator[tuple[str, Prompt]]:
    """Each prompt after its place. Without an id in the row, the prompt's is empty."""
    found: list[tuple[str, Prompt]] = []
    matches: dict[tuple[str, ...], dict[str, str]] = {}
    for row in rows:
        if (names := tuple(row.cells)) not in matches:
            matches[names] = _columns(row.place if found else str(path), names)
        try:
            found.append((row.place, _prompt(row, matches[names])))
        except BadRow as problem:
            raise InputError(f"{row.place}: {problem}") from None
    # The halves of a pair are not independent, so they need one group even if none is given.
    texts: defaultdict[str, list[str]] = defaultdict(list)
    for _, prompt in found:
        if "pair" in prompt.metadata and not prompt.group:
            texts[str(prompt.metadata["pair"])].append(prompt.text)
    groups = {pair: f"pair:{digest(*sorted(both))[:16]}" for pair, both in texts.items()}
    for place, prompt in found:
        group = prompt.group or groups.get(str(prompt.metadata.get("pair")), "")
        yield place, replace(prompt, group=group)


def _columns(place: str, names: Sequence[str]) -> dict[str, str]:
    """Each field's column. Of two that could be it, only the field's own name wins."""
    found = {}
    for field, others in COLUMNS.items():
        rivals = [name for name in names if folded(name) in map(folded, (field, *others))]
        if column := rivals[0] if len(rivals) == 1 else find_column(field, rivals):
            found[field] = column
        elif rivals:
            raise InputError(
                f'{place}: {listing(rivals)} could each be the {field}; name just one "{field}"'
            )
    if not found.keys() & {"prompt", "messages"}:
        raise InputError(
            f'{place} has no "prompt" or "messages"; its columns are: {listing(names, most=30)}'
        )
    return found


def _prompt(row: Row, columns: Mapping[str, str]) -> Prompt:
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
    prompt = prompt if typed else text_or_messages(prompt)
    if isinstance(prompt, list) and not messages:
        prompt, messages = None, as_list(prompt, "prompt", dict)
    prompt, system = as_text(prompt, "prompt"), as_text(given.get("system"), "system")
    turns = [read_turn(message) for message in messages]
    if system.strip() and turns[:1] != [Turn("system", system)]:
        turns.insert(0, Turn("system", system))
    if prompt.strip() and prompt != split_conversation(turns)[0]["prompt"]:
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


def _metadata(row: Row, taken: Collection[str], nested: object) -> dict[str, Any]:
    """The other columns and a `metadata` object. Keys with a meaning get their usual spelling."""
    entries = {} if is_empty(nested) else unpacked(nested)
    entries = entries if isinstance(entries, dict) else {"metadata": nested}
    spelling = {folded(name): name for name in _MEANINGFUL}
    others = [
        (name, value if row.typed else value.strip())
        for name, value in row.cells.items()
        if name not in taken and not is_empty(value)
    ]
    found: dict[str, Any] = {}
    for given, value in (*others, *entries.items()):
        name = spelling.get(folded(given), given)
        if name == "variant" and caseless(str(value)) in ("real", "hypothetical"):
            value = caseless(value)
        if name == "options" and not (isinstance(value, str) and re.fullmatch("[A-Z]+", value)):
            name = "option_texts"  # `options` is read as letters by whatever scores an answer
        if found.setdefault(name, value) != value:
            raise BadRow(f"{quoted(name)} is given twice, with different values")
    return found


def write_prompts(prompts: Iterable[Prompt], path: Path, *, source: Path | None) -> None:
    """Writes JSONL that `read_prompts` reads back equal."""
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"prompts are written as JSONL; end the name of {path} in .jsonl")
    if source and path.resolve() == source.resolve():
        raise InputError(f"{path} is the source of these prompts; write to another file")
    write_rows(checked_output(path), {}, map(_row, prompts))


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
