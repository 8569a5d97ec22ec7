"""The `rubric` commands, and `threshold`."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field

from tracejury.annotate.rubrics.comparison import Comparison, compare_rubrics
from tracejury.annotate.rubrics.suggestions import Suggestions, suggest_notes
from tracejury.annotate.rubrics.trial import Tried, try_versions
from tracejury.api.judges import JudgeLike, is_model, judges_named
from tracejury.core.errors import InputError
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.models.backends import open_model


def rubric_compare(
    workspace: Workspace,
    a: str,
    b: str,
    judges: Sequence[JudgeLike],
    *,
    final: bool = False,
    questions: Sequence[str] = (),
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    max_cost: float | None = None,
    try_on: Annotated[int, Field(ge=1)] | None = None,
    name: str | None = None,
) -> Comparison | Tried:
    """Judges the reviewed traces under `a` and `b`, and scores the change on train and dev groups.

    `final` scores the test groups instead, which makes later test results less trustworthy.

    With `try_on`, it needs no review: it lists the `flips` on that many train and dev traces, and
    stores no label. `name`, by default your login, is no longer blind on those that flipped.
    """
    for judge in judges:
        if isinstance(judge, str) and not is_model(judge):
            log.warning("%s reads none of a rubric's wording, so no edit of that changes it", judge)
    if try_on is not None:
        if final:
            raise InputError(
                f"{flag('--try')} never shows the test groups; leave out {flag('--final')}"
            )
        return try_versions(
            workspace,
            a,
            b,
            judges_named(workspace, judges),
            try_on,
            reference=reference,
            selection=selection,
            questions=questions,
            max_cost=max_cost,
            name=name,
        )
    return compare_rubrics(
        workspace,
        a,
        b,
        judges_named(workspace, judges),
        reference=reference,
        selection=selection,
        questions=questions,
        final=final,
        max_cost=max_cost,
    )


def rubric_suggest(
    workspace: Workspace,
    rubric: str,
    judge: JudgeLike,
    *,
    model: str | None = None,
    drafts: Annotated[int, Field(ge=1, le=20)] = 3,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    max_cost: float | None = None,
) -> Suggestions:
    """Has `model` draft notes from the judge's errors on train groups, and scores them on dev.

    By default the judge writes the drafts. The rubric's own file is not changed.
    """
    (ready,) = judges_named(workspace, [judge])
    if not is_model(judge):
        raise InputError(f"{ready.model.name} does not read a rubric's notes, so none can help it")
    return suggest_notes(
        workspace,
        rubric,
        judge=ready,
        writer=open_model(workspace, model or ready.model.name),
        drafts=drafts,
        reference=reference,
        selection=selection,
        max_cost=max_cost,
    )
