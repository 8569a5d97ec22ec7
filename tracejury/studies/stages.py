"""The stages of a study that cover all its subjects: generate, judge, review and observe."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tracejury.api.experiments import PausedError
from tracejury.api.generation import generate
from tracejury.api.judges import judge_traces, judges_named
from tracejury.api.review import sample_for_review
from tracejury.core.errors import InputError
from tracejury.core.progress import log
from tracejury.core.records import Selection
from tracejury.core.workspace import Workspace
from tracejury.models.bill import Bill
from tracejury.steering.observing import observe
from tracejury.steering.runs import able_judges
from tracejury.studies import file
from tracejury.studies.ledger import Ledger


@dataclass(frozen=True)
class Step:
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

    def generate(self, model: str) -> Step:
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
        return Step("generate", model, "incomplete" if done.failed else "done", lines)

    def judge(self) -> Iterator[Step]:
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
            yield Step("judge", rubric, "incomplete" if done.failed else "done", lines)

    def review(self) -> Iterator[Step]:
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
            yield Step("review", rubric, "waiting" if waiting else "done", lines)

    def observe(self) -> Step:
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
        return Step("observe", study.name, "done", lines)
