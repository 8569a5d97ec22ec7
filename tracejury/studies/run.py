"""`run`: a study from prompts to report. One model is loaded at a time, and freed when done."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tracejury.api.experiments import PausedError
from tracejury.api.judges import is_model
from tracejury.core.extras import require
from tracejury.core.hints import flag
from tracejury.core.progress import log
from tracejury.core.workspace import CONFIG_FILE, Workspace
from tracejury.models.backends import open_model
from tracejury.models.costs import Bill
from tracejury.models.interface import backend_of
from tracejury.reports.pages import write_report
from tracejury.studies import file
from tracejury.studies.plan import StudyPlan, plan_study
from tracejury.studies.stages import Experiments, StageResult, Stages


@dataclass(frozen=True, kw_only=True)
class StudyRun:
    study: str
    workspace: Path
    steps: list[StageResult]
    failed: int
    """Steps that are incomplete or impossible."""
    paused: bool
    """For review, or for the budget."""
    cost: float | None
    report: Path | None
    """None if the budget stopped a stage halfway."""
    notes: list[str]


def _over_budget() -> str:
    return (
        f"Paused: another request could have passed {flag('--max-cost')}, so no report was "
        "written. Run again to go on."
    )


def run(
    study: str | Path,
    directory: str | Path = ".",
    *,
    dry_run: bool = False,
    max_cost: float | None = None,
    pause: bool = True,
) -> StudyRun | StudyPlan:
    """Does a study file's whole study, from prompts to report. Running it again resumes.

    It makes a workspace if `directory` is in none. `dry_run` gives the work and cost ahead instead.
    Unless `pause` is False, the experiments wait until the review is finished.
    """
    if dry_run:
        return plan_study(study, directory)
    return run_study(study, directory, pause=pause, max_cost=max_cost)


def run_study(
    path: str | Path,
    directory: str | Path = ".",
    *,
    pause: bool = True,
    max_cost: float | None = None,
) -> StudyRun:
    path = Path(path)
    study = file.read_study(path)
    if study.probe or study.insert or study.remove:
        require("local", "this study")
    for wanted in (study.generate, *(each for steer in study.steer for each in steer.prompts)):
        file.prompts_of(path, study, wanted)
    home = file.home_of(study, Path(directory))
    with Workspace(home) if (home / CONFIG_FILE).exists() else Workspace.create(home) as workspace:
        study.config_in(workspace)
        file.share_models(workspace, study)
        for name in (*study.subjects, *filter(is_model, study.judges)):
            if max_cost is not None and backend_of(workspace.config().model(name)).costs_money:
                Bill(max_cost).check(open_model(workspace, name))
        stages, steps = Stages(workspace, path, study, Bill(max_cost)), []
        with suppress(PausedError):
            for step in _steps(stages, pause):
                steps.append(step)
        lacking = [step for step in steps if step.status in ("incomplete", "impossible")]
        over_budget = stages.bill.paused
        return StudyRun(
            study=study.name,
            workspace=workspace.path,
            steps=steps,
            failed=len(lacking),
            paused=over_budget or (pause and _waiting(steps)),
            cost=stages.bill.cost,
            report=None if over_budget else _report(stages, lacking),
            notes=[_over_budget()] if over_budget else study.notes,
        )


def _waiting(steps: list[StageResult]) -> bool:
    return any(step.status == "waiting" for step in steps)


def _steps(stages: Stages, pause: bool) -> Iterator[StageResult]:
    study = stages.study
    yield from map(stages.generate, study.subjects)
    yield from stages.judge()
    yield from (reviews := list(stages.review()))
    paused = pause and _waiting(reviews)
    if study.reference and not (paused or stages.reference):
        log.warning("no rater is called %s, so it is not the reference", study.reference)
    yield stages.observe()
    if not paused:
        for model in study.subjects:
            yield from Experiments(stages).of(model)


def _report(stages: Stages, lacking: list[StageResult]) -> Path:
    study = stages.study
    notes = [f"{s.stage} {s.of} is {s.status}: {' '.join(s.lines)}" for s in lacking]
    return write_report(
        stages.workspace,
        stages.workspace.artifacts / f"{study.name}.html",
        by=stages.by,
        reference=stages.reference,
        selection=stages.finished(*study.subjects),
        notes=[*study.notes, *notes],
    )
