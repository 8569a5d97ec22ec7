"""The judge and the rubric that a hint names, so that its command can be pasted as it is."""

import tomllib
from collections.abc import Sequence

from tracejury.core.errors import TracejuryError
from tracejury.core.hints import Hint, command
from tracejury.core.starter_files import STARTER, starter_rubrics
from tracejury.core.workspace import CONFIG_FILE, Workspace


def judge_command(
    workspace: Workspace, rubric: str, judge: str | None = None, flags: Sequence[str] = ()
) -> Hint:
    """By default with the likely judge."""
    named = judge_flag(judge or likely_judge(workspace, rubric))
    return command("judge", "--rubric", rubric, *named, *flags)


def judge_flag(judge: str | None) -> list[str]:
    """Empty where the config has no model to name."""
    return ["--judge", judge] if judge else []


def likely_judge(workspace: Workspace, rubric: str, besides: str | None = None) -> str | None:
    """The configured model that judged last, under this rubric if any did. Else one that can run.

    The config's reference and `besides` come last, since a judge is measured against them.
    """
    try:
        config = workspace.config_outline()
        names = judges_used(workspace, rubric) or judges_used(workspace)
        references = (config.reference, besides)
        if all(name in references for name in names):
            names = _configured_judges(workspace)
    except TracejuryError:  # a config in the middle of an edit must not replace the message
        return None
    return min(names, key=lambda name: name in references, default=None)


def judges_used(workspace: Workspace, rubric: str | None = None) -> list[str]:
    """The configured models that have labels under any version of the rubric, the latest first."""
    store, models = workspace.store, workspace.config_outline().models
    labelled = {
        tally.rater
        for tally in store.labels.tallies()
        if rubric is None or tally.rubric.partition("@")[0] == rubric.partition("@")[0]
    }
    names = (rater.name for rater in store.raters.by_last_use() if rater.key in labelled)
    return [name for name in dict.fromkeys(names) if name in models]


def _configured_judges(workspace: Workspace) -> list[str]:
    """Those that can run come first, and among them the user's own."""
    models = workspace.config().models
    built_in = tomllib.loads((STARTER / CONFIG_FILE).read_text(encoding="utf-8"))["models"]
    return sorted(models, key=lambda name: (not models[name].can_run, name in built_in))


def likely_rubric(workspace: Workspace) -> str | None:
    """For a workspace without labels: the one used last, else the user's own, else a built-in."""
    last = workspace.store.rubrics.last_used()
    built_in = {file.stem for file in starter_rubrics()}
    names = workspace.rubric_names()
    return min(names, key=lambda name: (name != last, name in built_in), default=None)
