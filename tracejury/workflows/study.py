"""`run`: a study from prompts to report. One model is loaded at a time, and freed when done."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from tracejury.annotate.sampling import sample_for_review
from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.progress import log
from tracejury.core.records import Selection
from tracejury.core.toml import Section
from tracejury.core.workspace import CONFIG_FILE, Workspace
from tracejury.datasets.curation import Rule
from tracejury.datasets.examples import hash_of
from tracejury.datasets.rollouts import generate
from tracejury.judge.judging import judge_traces
from tracejury.models.backends import open_model
from tracejury.reports.pages import write_report
from tracejury.steering.interventions import Intervention, insert_sentence, remove_sentence
from tracejury.steering.measures import question_named
from tracejury.steering.observing import observe
from tracejury.steering.results import Result
from tracejury.workflows import study_file as file
from tracejury.workflows.study_ledger import Ledger


@dataclass(frozen=True)
class Step:
    stage: str
    of: str
    status: Literal["done", "incomplete", "impossible", "waiting"]
    """`incomplete`: some items failed. `impossible`: the traces do not allow it."""
    lines: list[str]


@dataclass(frozen=True, kw_only=True)
class StudyRun:
    study: str
    workspace: Path
    steps: list[Step]
    failed: int
    """Steps that are incomplete or impossible."""
    paused: bool
    report: Path
    notes: list[str]


def run_study(path: str | Path, directory: str | Path = ".", *, pause: bool = True) -> StudyRun:
    """Makes a workspace if `directory` is in none. Running it again resumes."""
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
        stages = _Stages(workspace, path, study)
        steps = [*map(stages.generate, study.subjects), *stages.judge(), *stages.review()]
        paused = pause and any(step.status == "waiting" for step in steps)
        if study.reference and not (paused or stages.reference):
            log.warning("no rater is called %s, so it is not the reference", study.reference)
        steps.append(stages.observe())
        for model in () if paused else study.subjects:
            steps += stages.experiments(model)
        lacking = [step for step in steps if step.status in ("incomplete", "impossible")]
        notes = [f"{s.stage} {s.of} is {s.status}: {' '.join(s.lines)}" for s in lacking]
        report = write_report(
            workspace,
            workspace.artifacts / f"{study.name}.html",
            by="model" if len(study.subjects) > 1 else None,
            reference=stages.reference,
            selection=stages.finished(*study.subjects),
            notes=[*study.notes, *notes],
        )
        return StudyRun(
            study=study.name,
            workspace=workspace.path,
            steps=steps,
            failed=len(lacking),
            paused=paused,
            report=report,
            notes=study.notes,
        )


class _Stages:
    def __init__(self, workspace: Workspace, path: Path, study: file.Study) -> None:
        self.workspace, self.path, self.study = workspace, path, study
        self.ledger, self.rubrics = Ledger(workspace, study), study.rubrics(workspace)

    @property
    def reference(self) -> str | None:
        """The named rater comes into being with its first answers."""
        raters = {rater.name for rater in self.workspace.store.raters.all().values()}
        return self.study.reference if self.study.reference in raters else None

    def traces(self, *models: str) -> Selection:
        return Selection(tuple(map(self.study.own, models)))

    def finished(self, *models: str) -> Selection:
        return Selection(self.traces(*models).sets, (("finish", "stop"),))

    def generate(self, model: str) -> Step:
        log.info("generate %s", model)
        study, wanted = self.study, self.study.generate
        done = generate(
            self.workspace,
            open_model(self.workspace, model),
            file.prompts_of(self.path, study, wanted).prompts,
            set_name=study.own(model),
            rollouts=wanted.rollouts,
            seed=study.seed,
            max_tokens=wanted.max_tokens,
        )
        lines = [
            f"{done.generated:,} new traces ({done.truncated:,} truncated), "
            f"{done.already_done:,} done before, {done.failed:,} failed.",
            *done.first_failures,
        ]
        return Step("generate", model, "incomplete" if done.failed else "done", lines)

    def judge(self) -> Iterator[Step]:
        """All subjects at once, so that a judge is loaded once for each rubric."""
        every = self.study.subjects
        if "stop" not in self.workspace.store.traces.values(self.traces(*every), "finish").values():
            raise InputError("every trace is truncated; raise max_tokens, and rename the study")
        for rubric in self.rubrics:
            log.info("judge %s", rubric)
            done = judge_traces(
                self.workspace, rubric, self.study.judges, selection=self.finished(*every)
            )
            lines = [
                f"{each.judge}: {each.labelled:,} new labels, {each.already_done:,} done before, "
                f"{each.failed:,} failed."
                for each in done.judges
            ]
            lines += [failure for each in done.judges for failure in each.first_failures]
            yield Step("judge", rubric, "incomplete" if done.failed else "done", lines)

    def review(self) -> Iterator[Step]:
        study, batches = self.study, self.workspace.store.batches
        for rubric in self.rubrics if study.review else ():
            if study.review and f"review {rubric}" not in self.ledger.entries:
                drawn = sample_for_review(
                    self.workspace,
                    rubric,
                    study.review.size,
                    seed=study.seed,
                    selection=self.finished(*study.subjects),
                    by="model" if len(study.subjects) > 1 else None,
                )
                self.ledger.record(f"review {rubric}", drawn.batch)
            batch = batches.named(self.ledger.entries[f"review {rubric}"])
            answered = batches.answered(batch)
            lines = [f"{answered} of the {batch.size} traces of {batch.name} are answered."]
            if answered < batch.size:
                command = ["tracejury", "-C", str(self.workspace.path), "review", "serve"]
                lines.append(
                    f"Review them, then run this again: {shlex.join([*command, batch.name])}"
                )
            yield Step("review", rubric, "waiting" if answered < batch.size else "done", lines)

    def observe(self) -> Step:
        study = self.study
        found = observe(
            self.workspace,
            aware=study.aware,
            behaviour=study.behaviour,
            selection=self.traces(*study.subjects),
            reference=self.reference,
            seed=study.seed,
            name=study.name,
        )
        lines = [
            f"{r.by}: {r.question} {r.rate.text(percent=True)}, n = {r.n}, {r.source}."
            for r in found.rates
            if r.field == "model"
        ]
        return Step("observe", study.name, "done", lines)

    def experiments(self, model: str) -> Iterator[Step]:
        study = self.study
        if study.probe:
            yield (probed := self._probe(model, study.probe))
            for number, steer in enumerate(study.steer if probed.status == "done" else (), 1):
                work = partial(self._steer, model, steer)
                yield self._experiment(f"steer-{number}", model, work, study.probe, steer)
        if study.insert:
            setup, insertion = self._intervention(model, study.insert), study.insert.insertion
            work = partial(insert_sentence, self.workspace, model, setup, insertion)
            yield self._experiment("insert", model, work, study.insert)
        if study.remove:
            setup = self._intervention(model, study.remove)
            work = partial(remove_sentence, self.workspace, model, setup)
            yield self._experiment("remove", model, work, study.remove)

    def _experiment(
        self, stage: str, model: str, work: Callable[[], Result], *settings: Section
    ) -> Step:
        """A model that is too seldom aware must not keep the others from being studied."""
        log.info("%s %s", stage, model)
        try:
            result = work()
        except InputError as error:
            return Step(stage, model, "impossible", [str(error)])
        self.ledger.record(
            f"{stage} {model}", "" if result.failed else self.ledger.stamp(*settings)
        )
        failures = [note for note in result.notes if note.startswith("Failed")]
        status: Literal["done", "incomplete"] = "incomplete" if result.failed else "done"
        return Step(stage, model, status, [*result.findings, *failures])

    def _probe(self, model: str, wanted: file.Probe) -> Step:
        from tracejury.probing.positions import POSITIONS
        from tracejury.probing.probe import load_probe, probe_names
        from tracejury.probing.training import Recipe, gather, train_probe

        log.info("probe %s", model)
        workspace, name, stamp = self.workspace, self.study.own(model), self.ledger.stamp(wanted)
        rubric, question = question_named(workspace, self.study.aware)
        positions = POSITIONS if wanted.compare_positions else Recipe().positions
        recipe = Recipe(method=wanted.method, positions=positions, seed=self.study.seed)
        rule = Rule(question=question, balance=wanted.balance)
        try:
            material = gather(
                workspace, rubric, rule, reference=self.reference, selection=self.finished(model)
            )
            done = self.ledger.entries.get(f"probe {model}") == stamp
            probe = load_probe(workspace, name).manifest if name in probe_names(workspace) else None
            # Weights that differed in their last digit would start every steering run afresh.
            if not (done and probe and probe.dataset_hash == hash_of(material.dataset.examples)):
                probe = train_probe(workspace, model, material, name=name, recipe=recipe)
        except InputError as error:
            return Step("probe", model, "impossible", [str(error)])
        self.ledger.record(f"probe {model}", stamp)
        return Step("probe", model, "done", [f"Layer {probe.layer}. {probe.verdict}"])

    def _steer(self, model: str, wanted: file.Steer) -> Result:
        from tracejury.steering.evaluation import Setup, evaluate_steering
        from tracejury.steering.settings import Steering

        study = self.study
        setup = Setup(
            suites=[file.prompts_of(self.path, study, each) for each in wanted.prompts],
            judges=study.judges,
            rubrics=self.rubrics,
            reference=self.reference,
            rollouts=wanted.rollouts,
            max_tokens=wanted.max_tokens,
        )
        given = wanted.model_dump(exclude={"prompts", "rollouts", "max_tokens"})
        steering = Steering(**given, seed=study.seed)
        return evaluate_steering(
            self.workspace, setup, steering, probe=study.own(model), model=model
        )

    def _intervention(self, model: str, wanted: file.Remove) -> Intervention:
        return Intervention(
            judges=self.study.judges,
            selection=self.traces(model),
            aware=self.study.aware,
            behaviour=self.study.behaviour,
            reference=self.reference,
            bases=wanted.bases,
            continuations=wanted.continuations,
            max_tokens=wanted.max_tokens,
            seed=self.study.seed,
        )
