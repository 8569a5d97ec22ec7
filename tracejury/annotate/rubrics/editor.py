"""Edits a rubric's text and keeps its comments: changes, merges, unsaved work and the file."""

import tomllib
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from pydantic import BaseModel, ValidationError

from tracejury.annotate.labels.examples import SHORTEST_EXCERPT, is_example_of
from tracejury.core.errors import InputError
from tracejury.core.files import write_bytes
from tracejury.core.locks import turn
from tracejury.core.records import Trace
from tracejury.core.rubric import NAME, Rubric, RubricVersion, parse_rubric
from tracejury.core.toml import TomlError, read_text
from tracejury.core.workspace import Workspace


class _Edit(NamedTuple):
    """These `lines` take the place of those from `start` to `end`."""

    start: int
    end: int
    lines: list[str]
    mine: bool


def _opcodes(old: list[str], new: list[str]) -> list[tuple[int, int, int, int]]:
    found = SequenceMatcher(None, old, new).get_opcodes()
    return [(a, b, c, d) for kind, a, b, c, d in found if kind != "equal"]


def changed_lines(old: str, new: str) -> list[int]:
    """The numbers, from 1, of the lines that only `new` has."""
    edits = _opcodes(old.split("\n"), new.split("\n"))
    return [line + 1 for *_, start, end in edits for line in range(start, end)]


def merged(base: str, mine: str, theirs: str) -> str:
    """Both edits of `base`. Where they differ on the same lines, both stand between marks, which
    no TOML file may have."""
    old, edits = base.split("\n"), list[_Edit]()
    for new, is_mine in ((mine.split("\n"), True), (theirs.split("\n"), False)):
        edits += [_Edit(a, b, new[c:d], is_mine) for a, b, c, d in _opcodes(old, new)]
    groups: list[list[_Edit]] = []
    for edit in sorted(edits):
        if groups and edit.start < max(each.end for each in groups[-1]):
            groups[-1].append(edit)
        elif not (groups and edit[:3] == groups[-1][-1][:3]):
            groups.append([edit])

    def applied(some: list[_Edit], start: int, end: int) -> list[str]:
        lines: list[str] = []
        for edit in some:
            lines, start = [*lines, *old[start : edit.start], *edit.lines], edit.end
        return [*lines, *old[start:end]]

    def joined(group: list[_Edit]) -> _Edit:
        start, end = group[0].start, max(each.end for each in group)
        a, b = (applied([x for x in group if x.mine == side], start, end) for side in (True, False))
        if len(group) == 1 or a == b:
            return _Edit(start, end, a if group[0].mine else b, True)
        return _Edit(start, end, ["<<<<<<< yours", *a, "=======", *b, ">>>>>>> the file's"], True)

    return "\n".join(applied([joined(group) for group in groups], 0, len(old)))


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


class EditorState(BaseModel):
    text: str | None = None
    """None while the file has it all."""
    base: str | None = None
    """The file's text when the edit began; None if there was no file."""
    judge: str | None = None
    size: int = 20
    set: str | None = None
    reference: str | None = None
    handful: list[int] = []
    """The traces of the last try."""


class Unsaved:
    """One person's."""

    def __init__(self, workspace: Workspace, person: int) -> None:
        self._root, self._folder = workspace.path, workspace.artifacts / "unsaved" / str(person)

    def _path(self, name: str) -> Path:
        return self._folder / f"{check_name(name)}.json"

    def names(self) -> list[str]:
        """Of the rubrics that have unsaved text."""
        names = (path.stem for path in self._folder.glob("*.json"))
        return [name for name in names if self.get(name).text is not None]

    def get(self, name: str) -> EditorState:
        with suppress(FileNotFoundError, ValidationError):
            return EditorState.model_validate_json(self._path(name).read_bytes())
        return EditorState()

    def update(self, name: str, **changes: Any) -> None:
        with turn(self._root, "keeping a rubric's draft"):
            if (new := (old := self.get(name)).model_copy(update=changes)) != old:
                write_bytes(self._path(name), new.model_dump_json().encode())

    def keep(self, name: str, text: str | None, base: str | None) -> None:
        edited = text not in (None, base)
        self.update(name, text=text if edited else None, base=base if edited else None)
