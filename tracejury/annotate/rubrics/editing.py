"""Changes to a rubric's text that keep its comments, and saving that text as its file."""

import tomllib
from collections.abc import Mapping, MutableMapping
from importlib import resources
from pathlib import Path
from typing import Any

import tomlkit

from tracejury.annotate.labels.examples import SHORTEST_EXCERPT, is_example_of
from tracejury.core.errors import InputError
from tracejury.core.files import write_bytes
from tracejury.core.locks import turn
from tracejury.core.records import Trace
from tracejury.core.rubric import NAME, Rubric, RubricVersion, parse_rubric
from tracejury.core.toml import TomlError, read_text
from tracejury.core.workspace import Workspace


def check_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise InputError(f'"{name:.80}" cannot name a rubric: use letters, digits, "_" and "-"')
    return name


def _path(workspace: Workspace, name: str) -> Path:
    return workspace.path / "rubrics" / f"{check_name(name)}.toml"


def file_text(workspace: Workspace, name: str) -> str | None:
    """With the line ends of a browser's editor. None if there is no file."""
    path = _path(workspace, name)
    return read_text(path).replace("\r\n", "\n") if path.exists() else None


def parsed(text: str | None, name: str) -> Rubric | None:
    """None for a file that is missing or has a mistake."""
    try:
        return None if text is None else parse_rubric(text, name)
    except TomlError:
        return None


def version_text(workspace: Workspace, version: RubricVersion) -> str:
    """The version as it was written. One that has no text of its own borrows the file's layout."""
    name, content = version.rubric.name, version.rubric.content
    now = file_text(workspace, name)
    current = parsed(now, name)
    if now and current and current.content == content:
        return now
    if text := workspace.store.rubrics.text(version):
        return text
    values = version.rubric.model_dump(exclude_defaults=True)
    if now and current:
        document = tomlkit.parse(now)
        _assign(document, values)
        edited = parsed(document.as_string(), name)
        if edited and edited.content == content:  # it does not if questions were reordered
            return document.as_string()
    return tomlkit.dumps(values)


def _assign(table: MutableMapping[str, Any], values: Mapping[str, Any]) -> None:
    """Gives the table these values and no others. What stays the same keeps its comments."""
    for key in table.keys() - values.keys():
        del table[key]
    for key, value in values.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _assign(table[key], value)
        elif table.get(key) != value:
            table[key] = value


def blank(name: str) -> str:
    """What a new rubric starts from."""
    text = (resources.files(__package__) / "blank.toml").read_text(encoding="utf-8")
    return text.replace("NAME", check_name(name))


def save(workspace: Workspace, name: str, text: str, *, base: str | None) -> RubricVersion:
    """`base` is the `file_text` that the edit began from. What it says stays as a version."""
    rubric, path, store = parse_rubric(text, name), _path(workspace, name), workspace.store
    with turn(workspace.path, "saving a rubric"), store.transaction():
        if (now := file_text(workspace, name)) not in (base, text):
            raise InputError(f"rubrics/{name}.toml was changed elsewhere; merge that edit first")
        if earlier := parsed(now, name):
            store.rubrics.record(earlier)
        version = store.rubrics.record(rubric)
        line_end = "\r\n" if now and "\r\n" in read_text(path) else "\n"
        write_bytes(path.resolve(), text.replace("\n", line_end).encode())
    return version


def with_note(text: str, name: str, note: str) -> str:
    if not (note := " ".join(note.split())):
        raise InputError("The note is empty.")
    if note in parse_rubric(text, name).notes:
        return text
    document = tomlkit.parse(text)
    if "notes" not in document:
        document["notes"] = tomlkit.array()
    notes = document["notes"]
    assert isinstance(notes, tomlkit.items.Array)
    notes.append(_string(note))
    notes.multiline(True)
    return _checked(document.as_string(), name)


def with_example(
    text: str,
    name: str,
    trace: Trace,
    *,
    texts: Mapping[str, str],
    labels: Mapping[str, str | list[str]],
    why: str,
) -> str:
    """`texts` must be the trace's own, or else it would still count in the judge's scores."""
    before = parse_rubric(text, name)
    given = {key: _string(each.strip()) for key, each in texts.items() if each.strip()}
    if not given.keys() - {"prompt"}:
        raise InputError("An example needs some of the text that its question reads.")
    inline = tomlkit.inline_table()
    inline.update(labels)
    table = {**given, "labels": inline, **({"why": _string(why.strip())} if why.strip() else {})}
    if tomllib.loads(text).get("examples") is not None and "[[examples]]" not in text:
        raise InputError("Write the rubric's examples as [[examples]] tables first.")
    text = _checked(f"{text.rstrip()}\n\n[[examples]]\n{tomlkit.dumps(table)}", name)
    example = parse_rubric(text, name).examples[-1]
    if example in before.examples:
        raise InputError("The draft has this example already.")
    if not is_example_of(example, trace):
        raise InputError(
            f"Keep each text whole, or cut it to one stretch of at least {SHORTEST_EXCERPT} "
            "characters. Otherwise this trace is not known as an example, and flatters the judge."
        )
    return text


def _string(text: str) -> tomlkit.items.String:
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return tomlkit.string(lines, multiline="\n" in lines)


def _checked(text: str, name: str) -> str:
    try:
        parse_rubric(text, name)
    except TomlError as error:
        raise InputError(f"That cannot be added: {error.problem}") from None
    return text
