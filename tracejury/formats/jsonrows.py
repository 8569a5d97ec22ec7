"""Reads JSON Lines, and JSON files that hold a list of objects."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from tracejury.core.errors import InputError
from tracejury.formats import limits
from tracejury.formats.cells import DECODER, parse_json, plain
from tracejury.formats.encoding import lines
from tracejury.formats.rows import BadRow, BadRows, Row, quoted, reject

_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_WRAPPERS = {"data", "rows", "records", "items", "results", "traces", "labels", "prompts"}


def json_rows(path: Path, text: IO[str], bad: BadRows | None) -> Iterator[Row]:
    whole = _is_document(path, text)
    text.seek(0)
    return _document_rows(path, text, bad) if whole else _line_rows(path, text, bad)


def _is_document(path: Path, text: IO[str]) -> bool:
    """Goes by the content, since either kind is saved under either name."""
    start = text.read(4096).lstrip()
    if re.match(r"\{\s*[\r\n]|\[\s*[{\]]", start):
        return True
    if ".json" not in [suffix.lower() for suffix in path.suffixes]:
        return False
    text.seek(0)
    text.readline(limits.RECORD)
    return not re.match(r"\s*\{.*\}\s*([\r\n]|$)", text.readline(limits.RECORD))


def _line_rows(path: Path, text: IO[str], bad: BadRows | None) -> Iterator[Row]:
    source = f"{path} line "
    for number, line in enumerate(lines(path, text), 1):
        if line[0] != "{" and not (line := line.lstrip("\ufeff").strip()):
            continue
        place = f"{source}{number}"
        try:
            cells = _as_object(parse_json(line))
        except BadRow as problem:
            reject(bad, place, problem)
        else:
            yield Row(place, cells)


def _document_rows(path: Path, text: IO[str], bad: BadRows | None) -> Iterator[Row]:
    values = _values(path, text)
    if len(values) == 1 and isinstance(values[0], dict):
        lists = [key for key, value in values[0].items() if isinstance(value, list)]
        if len(lists) == 1 and lists[0].lower() in _WRAPPERS:
            values = [values[0][lists[0]]]
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    for number, item in enumerate(items, 1):
        place = f"{path} item {number}"
        try:
            cells = limits.checked_record(_as_object(plain(item)))
        except BadRow as problem:
            reject(bad, place, problem)
        else:
            yield Row(place, cells)


def _values(path: Path, text: IO[str]) -> list[Any]:
    """Every top-level value: `jq` writes several, each over many lines."""
    parts, size = [], 0
    while part := text.read(1 << 20):
        parts.append(part)
        size += len(part)
        limits.check_document(path, size)
    content, values, position = "".join(parts), [], 0
    parts.clear()
    while (gap := _BETWEEN_VALUES.match(content, position)) and gap.end() < len(content):
        try:
            value, position = DECODER.raw_decode(content, gap.end())
        except json.JSONDecodeError as error:
            problem = f"not valid JSON ({error.msg}: character {error.colno})"
            raise InputError(f"{path} line {error.lineno}: {problem}") from None
        except RecursionError:
            raise InputError(f"{path} nests over {limits.NESTING} levels, the limit") from None
        except (BadRow, ValueError) as error:
            raise InputError(f"{path}: {error}") from None
        values.append(value)
    return values


def _as_object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise BadRow(f"a row must be a JSON object, not {quoted(json.dumps(value))}")
    return value
