"""`erase`: removes traces for good, and names the places that may still hold their text."""

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tracejury.annotate.labels.subsets import with_labels
from tracejury.core.errors import InputError
from tracejury.core.records import Selection
from tracejury.core.remnants import FileSurvey, Remnant
from tracejury.core.rubric import Example, Rubric
from tracejury.core.store.erasure import Erasable, Erasure, RecordedRubric
from tracejury.core.toml import read_toml
from tracejury.core.workspace import Workspace
from tracejury.search.folder import clear_index

_SHORTEST_EXCERPT = 20


@dataclass(frozen=True, kw_only=True)
class Erased(Erasable):
    erased: bool
    """False if this only says what would be erased."""
    activation_files: int
    """The whole cache of activations goes, since it does not name its traces."""
    other_files: list[str]
    """What else goes: tracejury's logs, and what killed commands left half written."""
    examples: list[str]
    """The examples that were taken from the traces, in recorded versions of rubrics."""
    may_still_hold: list[Remnant]


def erase(workspace: Workspace, selection: Selection, *, yes: bool = False) -> Erased:
    """Removes the selected traces for good, live or withdrawn, with labels and cached replies.

    Without `yes` it only says what it would do. A batch keeps an empty place for a trace that it
    drew, which counts as "can't tell". Your own files and exports are named, and left alone.
    """
    if not selection.sets:
        raise InputError("name the set to erase from")
    activations = workspace.artifacts / "activations"
    with workspace.store.erasing(with_labels(workspace, selection), for_good=yes) as erasure:
        files, examples = FileSurvey(workspace), _Examples(workspace, erasure)
        result = Erased(
            **vars(erasure.count()),
            erased=yes,
            activation_files=sum(path.is_file() for path in activations.rglob("*")),
            other_files=list(map(str, (*files.logs, *files.abandoned))),
            examples=examples.erased,
            may_still_hold=[
                *files.remnants,
                *_trained(workspace, erasure),
                *examples.remnants,
                *(Remnant("Argilla dataset", name) for name in erasure.argilla_datasets()),
                *_related(erasure),
            ],
        )
        if yes:  # first, since a rerun would no longer find the traces
            examples.erase()
            clear_index(workspace)
            for path in (*activations.glob("*"), *files.abandoned):
                _remove(path)
            for path in files.logs:
                path.write_bytes(b"")  # a running server would keep a deleted one on the disk
    if yes:
        clear_index(workspace)  # a server may have added to it meanwhile
    return result


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _trained(workspace: Workspace, erasure: Erasure) -> Iterator[Remnant]:
    """Weights can show whether a word was seen, and a probe's manifest names its groups."""
    for kind, place in erasure.trained():
        if (workspace.path / place).exists():
            yield Remnant(
                "probe" if kind == "probe" else "learned judge", str(workspace.path / place)
            )


def _related(erasure: Erasure) -> Iterator[Remnant]:
    for name, withdrawn, count in erasure.related():
        amount = f"{count:,} withdrawn" if withdrawn else f"{count:,}"
        yield Remnant("traces", f"{amount} in the set {name}, which share text with these")


class _Examples:
    """The rubrics' examples that have text of the traces."""

    def __init__(self, workspace: Workspace, erasure: Erasure) -> None:
        self._erasure = erasure
        self.remnants: list[Remnant] = []
        self.erased: list[str] = []
        self._contents: dict[int, str] = {}
        files: dict[Path, Rubric] = {}
        for file in sorted((workspace.path / "rubrics").rglob("*.toml")):
            try:
                files[file] = read_toml(file, Rubric)
            except InputError:
                self._name(f"{file}, which cannot be read")
        versions = {v: Rubric.model_validate_json(v.content) for v in erasure.rubric_versions()}
        rubrics = (*files.values(), *versions.values())
        self._quoting = self._texts_of_the_traces(e for each in rubrics for e in each.examples)
        self._is_theirs_alone = cache(self._occurs_nowhere_else)
        for file, rubric in files.items():
            for number, example in enumerate(rubric.examples, 1):
                if self._quoted(example):
                    self._name(f"example {number} of {file}")
        for version, rubric in versions.items():
            self._plan(version, rubric)

    def _name(self, place: str) -> None:
        self.remnants.append(Remnant("rubric example", place))

    def _texts_of_the_traces(self, examples: Iterable[Example]) -> set[str]:
        parts = {text: _spaced(text) for example in examples for text in example.texts.values()}
        found: set[str] = set()
        for trace in self._erasure.traces() if parts else ():
            steps = [_spaced(s.text) for s in trace.steps if s.text and s.speaker != "system"]
            found.update(t for t, part in parts.items() if any(_overlap(part, s) for s in steps))
        return found

    def _quoted(self, example: Example) -> list[str]:
        return [text for text in example.texts.values() if text in self._quoting]

    def _occurs_nowhere_else(self, text: str) -> bool:
        """An example that only shares a stock reply with the traces is not theirs."""
        return len(text) >= _SHORTEST_EXCERPT and not self._erasure.remains_elsewhere(text)

    def _plan(self, version: RecordedRubric, rubric: Rubric) -> None:
        state = "withdrawn" if version.withdrawn else "recorded"
        examples = list(rubric.examples)
        for at, example in enumerate(examples):
            place = f"example {at + 1} of {version.version}"
            if any(map(self._is_theirs_alone, self._quoted(example))):
                blank = dict.fromkeys(example.texts, f"[erased {place}, {version.key}]")
                examples[at] = example.model_copy(update=blank | {"why": ""})
                self.erased.append(place)
            elif self._quoted(example):
                self._name(f"{place}, as {state} in the store")
        if examples != rubric.examples:
            self._contents[version.key] = rubric.model_copy(update={"examples": examples}).content

    def erase(self) -> None:
        for key, content in self._contents.items():
            self._erasure.rewrite_rubric(key, content)


def _spaced(text: str) -> str:
    return " ".join(text.split())


def _overlap(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    return short in long if len(short) >= _SHORTEST_EXCERPT else short == long
