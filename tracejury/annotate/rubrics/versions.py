"""`rubric list`, `show`, `diff` and `carry`: a rubric's versions, and what they do to labels."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tracejury.annotate.labels.subsets import read_ratings
from tracejury.annotate.rubrics.editor import version_text
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.records import Selection
from tracejury.core.rubric import RubricVersion
from tracejury.core.workspace import Workspace

Effect = Literal["carried", "stale", "unusable"]


@dataclass(frozen=True, kw_only=True)
class Listed:
    rubric: str
    current: bool
    """The file says this now."""
    recorded: bool
    questions: list[str]
    labels: int
    """Those given under this very version."""
    looks: int
    """At the test groups, under any version of the rubric."""


@dataclass(frozen=True)
class RubricList:
    rubrics: list[Listed]


@dataclass(frozen=True, kw_only=True)
class ShownRubric:
    rubric: str
    content: dict[str, Any]
    toml: str
    thresholds: dict[str, dict[str, float]]
    """By question and judge."""


@dataclass(frozen=True)
class RubricEdit:
    """`before` is null for an addition and `after` for a removal."""

    place: str
    before: Any
    after: Any


@dataclass(frozen=True, kw_only=True)
class Diff:
    a: str
    b: str
    changes: list[RubricEdit]
    labels: dict[str, Effect]
    """For each question of `a`, what people's and imported labels are worth under `b`."""


@dataclass(frozen=True, kw_only=True)
class Carried:
    rubric: str
    carried: dict[str, int]


def rubric_list(workspace: Workspace) -> RubricList:
    """Every version of every rubric."""
    store, listed = workspace.store, []
    labels: Counter[str] = Counter()
    for tally in store.labels.tallies():
        labels[tally.rubric] += tally.labels
    for name in sorted({*workspace.rubric_names(), *store.rubrics.names()}):
        try:
            now = workspace.rubric(name, record=False)
        except InputError as error:  # one bad file should not hide the other rubrics
            log.warning("%s", error)
            now = None
        versions = store.rubrics.versions(name) + ([now] if now and not now.key else [])
        listed += [
            Listed(
                rubric=str(version),
                current=now is not None and version.number == now.number,
                recorded=bool(version.key),
                questions=list(version.rubric.questions),
                labels=labels[str(version)],
                looks=store.tuning.looks(name),
            )
            for version in versions
        ]
    return RubricList(listed)


def rubric_show(workspace: Workspace, rubric: str) -> ShownRubric:
    """A version, such as `refusal@2`, as TOML and as a dict."""
    version, store = workspace.rubric(rubric, record=False), workspace.store
    content, raters = version.rubric.model_dump(exclude_defaults=True), store.raters.all()
    thresholds = {
        name: {str(raters[rater]): value for rater, value in fitted.items()}
        for name in version.rubric.questions
        if (fitted := store.tuning.thresholds(version.key, name))
    }
    return ShownRubric(
        rubric=str(version),
        content=content,
        toml=version_text(workspace, version),
        thresholds=thresholds,
    )


def rubric_diff(workspace: Workspace, a: str, b: str | None = None) -> Diff:
    """What changed from `a` to `b`, and which labels that makes stale.

    `refusal@2` alone is compared with the file, and `refusal` with the version before it.
    """
    name = a.partition("@")[0]
    old, new = workspace.rubric(a, record=False), workspace.rubric(b or name, record=False)
    if b is None and a == name:
        if new.number == 1:
            raise InputError(f"{new} is the first version; name two versions to compare")
        old = workspace.rubric(f"{name}@{new.number - 1}")
    before, after = old.rubric.model_dump(), new.rubric.model_dump()
    return Diff(
        a=str(old),
        b=str(new),
        changes=list(_changes("", before, after)),
        labels={name: _effect(workspace, old, new, name) for name in old.rubric.questions},
    )


def _changes(place: str, before: Any, after: Any) -> Iterator[RubricEdit]:
    if isinstance(before, dict) and isinstance(after, dict):
        if [key for key in before if key in after] != [key for key in after if key in before]:
            yield RubricEdit(f"{place} (order)", list(before), list(after))
        for key in before | after:
            yield from _changes(f"{place}.{key}".lstrip("."), before.get(key), after.get(key))
    elif before != after:
        itemised = place in ("notes", "examples")
        removed = [RubricEdit(place, x, None) for x in before if x not in after] if itemised else []
        added = [RubricEdit(place, None, x) for x in after if x not in before] if itemised else []
        yield from [*removed, *added] or [RubricEdit(place, before, after)]


def _effect(workspace: Workspace, old: RubricVersion, new: RubricVersion, name: str) -> Effect:
    before, after = old.rubric.questions[name], new.rubric.questions.get(name)
    if old.rubric.name != new.rubric.name or not after or set(before.labels) != set(after.labels):
        return "unusable"
    approved = old.key in workspace.store.rubrics.lineage(new, name).carried
    return "carried" if approved or before.meaning == after.meaning else "stale"


def rubric_carry(workspace: Workspace, rubric: str, *, questions: Sequence[str] = ()) -> Carried:
    """Approves stale labels, where a question's new wording asks the same as the old."""
    store = workspace.store
    with store.transaction(), store.operations.record("rubric carry", rubric):
        every = Selection(sets=tuple(each.name for each in store.traces.sets()))
        ratings = read_ratings(workspace, rubric, every, hand_picked=True)
        version, carried = ratings.record_version(), {}
        for name in ratings.named(questions):
            ratings.columns(name)
            carried[name] = ratings.stale[name]
            store.rubrics.carry(version, name)
    return Carried(rubric=str(version), carried=carried)
