"""The stages of a study, and the ledger of those that it has finished."""

import json
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from tracejury.api.experiments import (
    PausedError,
    intervene_insert,
    intervene_remove,
    steer_eval,
    steer_scan,
)
from tracejury.api.generation import generate
from tracejury.api.judges import judge_traces, judges_named
from tracejury.api.probes import probe_of_these_spans, probe_train
from tracejury.api.review import sample_for_review
from tracejury.core.checksums import read_sealed, write_sealed
from tracejury.core.errors import InputError
from tracejury.core.files import json_bytes
from tracejury.core.progress import log
from tracejury.core.records import Selection, digest
from tracejury.core.toml import Section
from tracejury.core.workspace import Workspace
from tracejury.models.costs import Bill
from tracejury.steering.experiment import able_judges
from tracejury.steering.measures import question_named
from tracejury.steering.observation import observe
from tracejury.steering.results import Result
from tracejury.studies import file
from tracejury.studies.file import Study


class Ledger:
    """By step: the name of a review batch, or the stamp of the settings that it finished with."""

    def __init__(self, workspace: Workspace, study: Study) -> None:
        self._workspace, self._study = workspace, study
        self._path = workspace.artifacts / "studies" / f"{study.name}.json"
        self.entries: dict[str, str] = {}
        if self._path.exists():
            self.entries = json.loads(read_sealed(self._path, "delete it, and run again"))["steps"]

    def record(self, step: str, value: str) -> None:
        self.entries[step] = value
        write_sealed(self._path, json_bytes({"steps": self.entries}))

    def stamp(self, *settings: Section | None) -> str:
        """Changes with these settings, with those that every stage shares, and with the rubrics."""
        study = self._study
        shared = {"seed", "judges", "aware", "behaviour", "reference", "generate"}
        rubrics = (self._workspace.rubric(r, record=False) for r in study.rubrics(self._workspace))
        return digest(
            study.model_dump(include=shared),
            [each and each.model_dump() for each in settings],
            [version.rubric.content for version in rubrics],
        )


@dataclass(frozen=True)
class StageResult:
    stage: str
    of: str
    status: Literal["done", "incomplete", "impossible", "waiting"]
    """`incomplete`: some items failed. `impossible`: the traces do not allow it."""
    lines: list[str]


class Stages:
    def __init__(self, workspace: Workspace, path: Path, study: file.Study, bill: Bill) -> None:
        self.workspace, self.path, self.study, self.bill = workspace, path, study, bill
        self.ledger, self.rubrics = Ledger(workspace, study), study.rubrics(workspace)

    @property
    def reference(self) -> str | None:
        """The named rater comes into being with its first answers."""
        raters = self.workspace.store.raters.all().values()
        names = {name for r in raters for name in (str(r), f"{r.name}@{r.version}")}
        return self.study.reference if self.study.reference in names else None

    @property
    def by(self) -> str | None:
        """The field that review samples and the report's rates go by."""
        return "model" if len(self.study.subjects) > 1 else None

    def traces(self, *models: str) -> Selection:
        return Selection(tuple(map(self.study.own, models)))

    def finished(self, *models: str) -> Selection:
        return Selection(self.traces(*models).sets, (("finish", "stop"),))

    def _stop_if_paused(self) -> None:
        """What was paid for first is no random part of the whole, so nothing may be measured."""
        if self.bill.paused:
            raise PausedError(self.bill)

    def generate(self, model: str) -> StageResult:
        log.info("generate %s", model)
        study, wanted = self.study, self.study.generate
        done = generate(
            self.workspace,
            file.prompts_of(self.path, study, wanted),
            model,
            set_name=study.own(model),
            rollouts=wanted.rollouts,
            seed=study.seed,
            max_tokens=wanted.max_tokens,
            max_cost=self.bill.left,
        )
        self.bill.add(done.calls, done.cost, failed=done.failed, paused=done.paused)
        self._stop_if_paused()
        lines = [
            f"{done.generated:,} new traces ({done.truncated:,} truncated), "
            f"{done.already_done:,} done before, {done.failed:,} failed.",
            *done.first_failures,
        ]
        return StageResult("generate", model, "incomplete" if done.failed else "done", lines)

    def judge(self) -> Iterator[StageResult]:
        """All subjects at once, so that a judge is loaded once for each rubric."""
        every = self.study.subjects
        if "stop" not in self.workspace.store.traces.values(self.traces(*every), "finish").values():
            raise InputError("every trace is truncated; raise max_tokens, and rename the study")
        judges = judges_named(self.workspace, self.study.judges)
        for rubric in self.rubrics:
            log.info("judge %s", rubric)
            done = judge_traces(
                self.workspace,
                rubric,
                able_judges(judges, self.workspace.rubric(rubric, record=False).rubric),
                selection=self.finished(*every),
                max_cost=self.bill.left,
            )
            for each in done.judges:
                self.bill.add(each.calls, each.cost, failed=each.failed, paused=done.paused)
            self._stop_if_paused()
            lines = [
                f"{each.judge}: {each.labelled:,} new labels, {each.already_done:,} done before, "
                f"{each.failed:,} failed."
                for each in done.judges
            ]
            lines += [failure for each in done.judges for failure in each.first_failures]
            yield StageResult("judge", rubric, "incomplete" if done.failed else "done", lines)

    def review(self) -> Iterator[StageResult]:
        study, batches = self.study, self.workspace.store.batches
        if not study.review:
            return
        for rubric in self.rubrics:
            present = [batch.name for batch in batches.all()]  # its own may have been undone
            if self.ledger.entries.get(f"review {rubric}") not in present:
                drawn = sample_for_review(
                    self.workspace,
                    rubric,
                    study.review.size,
                    seed=study.seed,
                    selection=self.finished(*study.subjects),
                    by=self.by,
                )
                self.ledger.record(f"review {rubric}", drawn.batch)
            batch = batches.named(self.ledger.entries[f"review {rubric}"])
            answered = batches.answered(batch)
            lines = [f"{answered} of the {batch.size} traces of {batch.name} are answered."]
            if lacking := self.workspace.store.reviews.awaiting_more(batch):
                lines.append(f"{lacking} of them await another person's answer.")
            if waiting := answered - lacking < batch.size:
                command = ["tracejury", "-C", str(self.workspace.path), "review", "serve"]
                lines.append(
                    f"Review them, then run this again: {shlex.join([*command, batch.name])}"
                )
            yield StageResult("review", rubric, "waiting" if waiting else "done", lines)

    def observe(self) -> StageResult:
        study = self.study
        found = observe(
            self.workspace,
            aware=study.aware,
            behaviour=study.behaviour,
            selection=self.traces(*study.subjects),
            reference=self.reference,
            name=study.name,
        )
        lines = [
            f"{r.by}: {r.question} {r.rate.text(percent=True)}, n = {r.n}, {r.source}."
            for r in found.rates
            if r.field == "model"
        ]
        return StageResult("observe", study.name, "done", lines)


class Experiments:
    def __init__(self, stages: Stages) -> None:
        self.stages, self.study = stages, stages.study
        self.workspace, self.ledger = stages.workspace, stages.ledger

    def of(self, model: str) -> Iterator[StageResult]:
        study = self.study
        if study.probe:
            yield (probed := self._probe(model, study.probe))
            for number, steer in enumerate(study.steer if probed.status == "done" else (), 1):
                work = partial(self._steer, number, model, steer)
                yield self._experiment(f"steer-{number}", model, work, study.probe, steer)
        for stage, intervene, wanted in (
            ("insert", intervene_insert, study.insert),
            ("remove", intervene_remove, study.remove),
        ):
            if wanted:
                work = partial(self._intervene, intervene, model, wanted)
                yield self._experiment(stage, model, work, wanted)

    def _experiment(
        self, stage: str, model: str, work: Callable[[], Result], *settings: Section
    ) -> StageResult:
        """A model that is too seldom aware must not keep the others from being studied."""
        log.info("%s %s", stage, model)
        try:
            result = work()
        except InputError as error:
            return StageResult(stage, model, "impossible", [str(error)])
        self.ledger.record(
            f"{stage} {model}", "" if result.failed else self.ledger.stamp(*settings)
        )
        lines = [*result.findings, *result.first_failures]
        return StageResult(stage, model, "incomplete" if result.failed else "done", lines)

    def _probe(self, model: str, wanted: file.ProbeStage) -> StageResult:
        log.info("probe %s", model)
        workspace, name, stamp = self.workspace, self.study.own(model), self.ledger.stamp(wanted)
        rubric, question = question_named(workspace, self.study.aware)
        spans: dict[str, Any] = {
            "rubric": rubric,
            "question": question,
            "reference": self.stages.reference,
            "selection": self.stages.finished(model),
            "balance": wanted.balance,
        }
        try:
            # Weights that differed in their last digit would start every steering run afresh.
            done = self.ledger.entries.get(f"probe {model}") == stamp
            probe = probe_of_these_spans(workspace, name, **spans) if done else None
            probe = probe or probe_train(
                workspace,
                model,
                name=name,
                method=wanted.method,
                compare_positions=wanted.compare_positions,
                seed=self.study.seed,
                **spans,
            )
        except InputError as error:
            return StageResult("probe", model, "impossible", [str(error)])
        self.ledger.record(f"probe {model}", stamp)
        return StageResult("probe", model, "done", [f"Layer {probe.layer}. {probe.verdict}"])

    def _steer(self, number: int, model: str, wanted: file.Steer) -> Result:
        study, probe = self.study, self.study.own(model)
        settings = wanted.model_dump(exclude={"prompts", "scan"})
        if wanted.scan:
            doses = ("layers", "rows", "method", "raw", "relative", "alphas")
            grid: dict[str, Any] = {key: settings.pop(key) for key in doses if key in settings}
            grid["alphas"] = wanted.scanned_alphas
            settings["scan"] = steer_scan(
                self.workspace,
                probe=probe,
                model=model,
                controls=wanted.controls,
                spans=wanted.scan.spans,
                reference=self.stages.reference,
                selection=self.stages.finished(model),
                seed=study.seed,
                name=f"{probe}-{number}",
                **grid,
            ).name
        return steer_eval(
            self.workspace,
            study.judges,
            prompts=[file.prompts_of(self.stages.path, study, each) for each in wanted.prompts],
            probe=probe,
            model=model,
            rubrics=self.stages.rubrics,
            reference=self.stages.reference,
            seed=study.seed,
            max_cost=self.stages.bill,
            **settings,
        )

    def _intervene(
        self, intervene: Callable[..., Result], model: str, wanted: file.Remove
    ) -> Result:
        return intervene(
            self.workspace,
            model,
            self.study.judges,
            selection=self.stages.traces(model),
            aware=self.study.aware,
            behaviour=self.study.behaviour,
            reference=self.stages.reference,
            seed=self.study.seed,
            max_cost=self.stages.bill,
            **wanted.model_dump(),
        )
