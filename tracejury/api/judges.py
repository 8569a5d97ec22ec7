"""`judge`, and the one place where what a user calls a judge becomes one."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.records import EVERYTHING, LEARNED, PROBE, Selection
from tracejury.core.workspace import Workspace
from tracejury.judge import panel
from tracejury.judge.function_judge import function_judge
from tracejury.judge.interface import Judge

JudgeLike = str | Path | Judge | Callable[..., object]
"""A model in `tracejury.toml`, `learned:NAME`, `probe:NAME`, an exported judge, or a function."""


def judge_traces(
    workspace: Workspace,
    rubric: str,
    judges: Sequence[JudgeLike],
    *,
    selection: Selection = EVERYTHING,
    questions: Sequence[str] = (),
    limit: int | None = None,
    shuffle: bool = False,
    batch: str | None = None,
    samples: int = 1,
    dry_run: bool = False,
    max_cost: float | None = None,
    ray: str | None = None,
    trust: bool = False,
) -> panel.JudgeReport:
    """Labels the selected traces. What is done is skipped, and what failed is tried again.

    A judge is a model in `tracejury.toml`, `learned:NAME`, `probe:NAME`, an exported judge's
    folder, or a function `f(trace, question)` that returns a label or a `Judgement`. A folder that
    holds code needs `trust`.

    With `batch`, the judges answer that review batch. The run
    pauses before it could pass `max_cost`, in USD. With `shuffle`, `limit` takes random traces,
    the same ones each time.
    """
    opened = judges_named(workspace, judges, trust=trust)
    if selection.where:
        from tracejury.annotate.labels.subsets import with_labels  # numpy is slow to import

        selection = with_labels(workspace, selection, rubric)
    return panel.judge_traces(
        workspace,
        rubric,
        opened,
        selection=selection,
        questions=questions,
        limit=limit,
        shuffle=shuffle,
        batch=batch,
        samples=samples,
        dry_run=dry_run,
        max_cost=max_cost,
        ray=ray,
    )


def judges_named(
    workspace: Workspace, judges: Sequence[JudgeLike], *, trust: bool = False
) -> list[Judge]:
    opened = [_judge(workspace, each, trust) for each in dict.fromkeys(judges)]
    names = [judge.model.name for judge in opened]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two judges are called {twice[0]}; give each function a name of its own")
    return opened


def is_model(judge: JudgeLike) -> bool:
    """Whether it names a model in `tracejury.toml`, which has settings, prices and may write."""
    return isinstance(judge, str) and not judge.startswith((LEARNED, PROBE))


def trained_on(workspace: Workspace, judge: str) -> str:
    """The one question that `learned:NAME` or `probe:NAME` answers."""
    from tracejury.learning.storage import load_manifest
    from tracejury.probing.probe import load_probe

    if judge.startswith(LEARNED):
        return load_manifest(workspace, judge).question
    return load_probe(workspace, judge.removeprefix(PROBE)).manifest.question


def folder_named(workspace: Workspace, judge: JudgeLike) -> Path | None:
    """Of an exported judge. A model in the config goes before a folder of its name."""
    if isinstance(judge, str) and is_model(judge):
        is_unknown = judge not in workspace.config_outline().models
        return Path(judge) if "/" in judge or (is_unknown and os.path.isdir(judge)) else None  # noqa: PTH112
    return judge if isinstance(judge, Path) else getattr(judge, "exported_to", None)


def _judge(workspace: Workspace, judge: JudgeLike, trust: bool) -> Judge:
    if folder := folder_named(workspace, judge):
        from tracejury.api.judge_folder import JudgeFolder

        is_loaded = callable(judge)
        return JudgeFolder(folder).open(workspace, trust=trust or is_loaded)
    if callable(judge):
        return function_judge(workspace, judge)
    if isinstance(judge, Judge):
        return judge
    judge = str(judge)
    if is_model(judge):
        return panel.open_judge(workspace, judge)
    if judge.startswith(LEARNED):
        from tracejury.learning.learned_judge import open_learned

        return open_learned(workspace, judge)
    require("local", "a probe")
    from tracejury.probing.probe import load_probe
    from tracejury.probing.probe_judge import ProbeJudge

    probe = load_probe(workspace, judge.removeprefix(PROBE))
    return ProbeJudge(probe, probe.checkpoint(workspace))
