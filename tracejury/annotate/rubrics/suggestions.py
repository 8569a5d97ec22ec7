"""`rubric suggest`: a model drafts notes from a judge's errors on train groups, and each draft is
scored on dev groups."""

import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from tracejury.annotate.rubrics.changes import Compared
from tracejury.annotate.rubrics.comparison import Trial
from tracejury.annotate.rubrics.drafting import draft_notes, lessons
from tracejury.core.errors import InputError
from tracejury.core.files import replacing
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.rubric import RubricVersion
from tracejury.core.workspace import Workspace
from tracejury.judge.interface import Judge
from tracejury.models.bill import Bill
from tracejury.models.caller import Caller
from tracejury.models.interface import Model


@dataclass(frozen=True, kw_only=True)
class Draft:
    rubric: str
    """The version that the file becomes when it is copied over the rubric's own."""
    path: Path
    notes: list[str]
    comparisons: list[Compared]


@dataclass(frozen=True, kw_only=True)
class Suggestions:
    rubric: str
    reference: str
    model_labelled: bool
    cases: int
    """The errors and flagged traces of train groups that drafts could learn from."""
    drafts: list[Draft]
    bill: Bill


def suggest_notes(
    workspace: Workspace,
    rubric: str,
    *,
    judge: Judge,
    writer: Model,
    drafts: int = 3,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    max_cost: float | None = None,
) -> Suggestions:
    """`writer` writes the drafts. The rubric's file is not changed."""
    store, bill = workspace.store, Bill(max_cost)

    def trial_of(other: str) -> Trial:
        return Trial(
            workspace, rubric, other, reference=reference, selection=selection, questions=()
        )

    base, panel = trial_of(rubric), [judge]
    base.check(panel)
    if writer.config.backend in ("entailment", "python"):
        raise InputError(f"{writer.name} cannot write; name a chat model with {flag('--model')}")
    bill.check(writer)
    if not any(base.reviewed(name, ["dev"]).any() for name in base.trusted):
        raise InputError("no trace of the dev groups is reviewed yet, so no draft could be scored")
    base.judge(panel, ["train"], bill)

    version, written = base.old_version, []
    cases = [] if bill.paused else lessons(base, judge)
    if cases:
        caller = Caller(writer, store, max_cost=bill.left)
        proposals, failed = draft_notes(caller, version.rubric, cases, drafts)
        spent = caller.usage
        bill.add(spent.calls, spent.cost, failed=failed, paused=caller.paused)
        for notes in proposals:
            if bill.paused:
                break
            changed = version.rubric.model_copy(update={"notes": [*version.rubric.notes, *notes]})
            draft = store.rubrics.record(changed)
            scored = trial_of(str(draft)).run(panel, ["dev"], bill)
            if bill.paused:
                break
            path = _write(workspace, draft)
            written.append(
                Draft(rubric=str(draft), path=path, notes=notes, comparisons=scored.comparisons)
            )
    trusted = next(iter(base.trusted.values()))
    return Suggestions(
        rubric=str(version),
        reference=str(trusted),
        model_labelled=trusted.model_labelled,
        cases=len(cases),
        drafts=written,
        bill=bill,
    )


def _write(workspace: Workspace, draft: RubricVersion) -> Path:
    """With the comments and layout of the rubric's file, where only its notes differ."""
    folder, rubric = workspace.path / "rubrics", draft.rubric
    content: dict[str, Any] = rubric.model_dump(exclude_defaults=True)
    text = tomlkit.dumps(content)
    with suppress(OSError, ValueError):
        document = tomlkit.parse((folder / f"{rubric.name}.toml").read_text(encoding="utf-8-sig"))
        notes = tomlkit.array()
        notes.extend(rubric.notes)
        document["notes"] = notes.multiline(True)
        if rubric.model_validate(tomllib.loads(document.as_string())).content == rubric.content:
            text = document.as_string()
    path = folder / "drafts" / f"{draft}.toml"
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")
    return path
