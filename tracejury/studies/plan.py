"""`run --dry-run`: the work and the cost that a study has ahead. It loads and calls no model."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np

from tracejury.annotate.labels.columns import FAILED
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.api.judges import is_model, trained_on
from tracejury.core.records import Selection
from tracejury.core.store.traces import group_of, split_of
from tracejury.core.toml import Section
from tracejury.core.workspace import CONFIG_FILE, Workspace
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.datasets.rollouts import rollouts_of
from tracejury.models.costs import BYTES_PER_TOKEN, cost_of, estimated_tokens
from tracejury.models.interface import Request, backend_of, conversation
from tracejury.stats.sample_size import Detectable, detectable
from tracejury.steering.interventions import SENTENCES
from tracejury.steering.results import ASSUMED, TOO_FEW, detectable_on
from tracejury.studies import file
from tracejury.studies.stages import Ledger

_UNCAPPED = 8192
_VERDICT = 1000
"""Tokens in a judge's reply, thinking included, where its config sets no cap."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    """`model` writes, reads or judges `traces` traces. `cost` is None where it has no prices."""

    stage: str
    of: str
    model: str
    traces: int
    input_tokens: int
    output_tokens: int
    cost: float | None


@dataclass(frozen=True)
class Power:
    """What an experiment that is still ahead could find, for any one subject."""

    stage: str
    detectable: Detectable | None


@dataclass(frozen=True, kw_only=True)
class StudyPlan:
    study: str
    workspace: Path
    work: list[Workload]
    cost: float | None
    notes: list[str]
    power: list[Power]


def plan_study(path: str | Path, directory: str | Path = ".") -> StudyPlan:
    path = Path(path)
    study = file.read_study(path)
    home = file.home_of(study, Path(directory))
    with ExitStack() as stack:
        if (home / CONFIG_FILE).exists():
            workspace = stack.enter_context(Workspace(home))
        else:
            scratch = stack.enter_context(TemporaryDirectory())
            workspace = stack.enter_context(Workspace.create(scratch))
        planner = _Planner(workspace, path, study)
        work = [each for model in study.subjects for each in planner.work(model) if each.traces]
    costs = [each.cost for each in work if each.cost is not None]
    notes = [
        "These are high estimates: every reply reaches its cap, and every base is found. "
        "An experiment that was interrupted is counted whole."
        if work
        else "Nothing is left to generate or judge, unless a review has changed labels."
    ]
    notes += [
        f"{name} has no price_input and price_output, so its cost is not counted."
        for name in dict.fromkeys(each.model for each in work if each.cost is None)
        if is_model(name) and backend_of(planner.config.model(name)).costs_money
    ]
    if study.review:
        notes.append(f"It pauses until {study.review.size} traces for each rubric are reviewed.")
    power = [each for each in planner.power() if each.stage in {w.stage for w in work}]
    notes += [f"{p.stage}: {p.detectable.text() if p.detectable else TOO_FEW}" for p in power]
    if any(each.detectable for each in power):
        notes.append(ASSUMED)
    total = sum(costs) if costs else None
    return StudyPlan(
        study=study.name, workspace=home, work=work, cost=total, notes=notes, power=power
    )


def _mean_tokens(prompts: list[Prompt]) -> int:
    requests = (Request(messages=conversation(p.as_trace()), tools=p.tools) for p in prompts)
    return sum(map(estimated_tokens, requests)) // max(1, len(prompts))


class _Planner:
    def __init__(self, workspace: Workspace, path: Path, study: file.Study) -> None:
        self.workspace, self.path, self.study = workspace, path, study
        self.config, self.ledger = study.config_in(workspace), Ledger(workspace, study)
        self.rubrics = study.rubrics(workspace)
        self.prompts = file.prompts_of(path, study, study.generate).prompts
        self.suites = [
            [p for each in steer.prompts for p in file.prompts_of(path, study, each).prompts]
            for steer in study.steer
        ]

    def work(self, model: str) -> Iterator[Workload]:
        study, wanted, name = self.study, self.study.generate, self.study.own(model)
        planned = rollouts_of(
            self.prompts, set_name=name, rollouts=wanted.rollouts, seed=study.seed, max_tokens=None
        )
        missing = sum(not self.workspace.store.traces.find(name, r.trace.id) for r in planned)
        asked, cap = _mean_tokens(self.prompts), self._cap(model, wanted.max_tokens)
        yield self._work("generate", model, model, missing, asked, cap)
        unlabelled = missing
        for rubric in self.rubrics:
            for judge in self._judges(rubric):
                count = missing + self._unjudged(name, rubric, judge)
                unlabelled += count
                yield self._judging("judge", model, rubric, judge, count, asked + cap)

        def ahead(stage: str, *settings: Section | None) -> bool:
            done = self.ledger.entries.get(f"{stage} {model}") == self.ledger.stamp(*settings)
            return bool(unlabelled) or not done

        if study.probe and ahead("probe", study.probe):
            count = len(self.prompts) * wanted.rollouts
            yield self._work("probe", model, model, count, asked + cap, 0)
        for number, (steer, prompts) in enumerate(zip(study.steer, self.suites, strict=True), 1):
            if ahead(stage := f"steer-{number}", study.probe, steer):
                runs = [(p, _conditions(steer, p) * steer.rollouts) for p in prompts]
                judged = sum(count for p, count in runs if not p.metadata.get("options"))
                size = (_mean_tokens(prompts), self._cap(model, steer.max_tokens))
                yield from self._experiment(stage, model, sum(n for _, n in runs), judged, *size)
        for stage, arms, each in (
            ("insert", len(SENTENCES) + 1, study.insert),
            ("remove", 2, study.remove),
        ):
            if each and ahead(stage, each):
                count = min(each.bases, len(self.prompts)) * each.continuations * arms
                size = (asked + cap // 2, self._cap(model, each.max_tokens))
                yield from self._experiment(stage, model, count, count, *size)

    def power(self) -> Iterator[Power]:
        """As if probes and scans took spans from all their groups, and every base were found."""
        study, groups = self.study, [group_of(prompt.as_trace()) for prompt in self.prompts]
        trained = {group for group in groups if split_of(group) == "train"}
        for number, steer in enumerate(study.steer, 1):
            seen = {g for g in groups if split_of(g) != "test"} if steer.scan else trained
            scored = [
                replace(prompt, metadata=prompt.metadata | {"suite": suite})
                for suite, each in enumerate(steer.prompts)
                for prompt in file.prompts_of(self.path, study, each).prompts
                if (group := group_of(prompt.as_trace())) not in seen
                and (split_of(group) == "test" or not _sweeps(steer))
            ]
            yield Power(f"steer-{number}", detectable_on(scored, steer.rollouts))
        for stage, wanted in (("insert", study.insert), ("remove", study.remove)):
            if wanted:
                bases = Counter(Random(study.seed).sample(groups, min(wanted.bases, len(groups))))
                yield Power(stage, detectable([n * wanted.continuations for n in bases.values()]))

    def _judges(self, rubric: str) -> list[str]:
        """A probe or a learned judge answers only the question that it was trained on."""
        asked = self.workspace.rubric(rubric, record=False).rubric.questions
        return [
            name
            for name in self.study.judges
            if is_model(name) or trained_on(self.workspace, name) in asked
        ]

    def _cap(self, model: str, given: int | None) -> int:
        return given or self.config.model(model).max_tokens or _UNCAPPED

    def _unjudged(self, name: str, rubric: str, judge: str) -> int:
        """Stored traces on which the judge has failed, or has not been run."""
        traces = self.workspace.store.traces
        stored = name in {each.name for each in traces.sets()}
        if not (stored and "stop" in traces.values(Selection((name,)), "finish").values()):
            return 0
        ratings = read_ratings(self.workspace, rubric, Selection((name,), (("finish", "stop"),)))
        left = []
        for question in ratings.questions:
            for column in (c for c in ratings.judges(question) if c.name == judge):
                left.append(
                    ratings.applies(question) & (~column.answered | (column.code == FAILED))
                )
        return int(np.any(left or [ratings.applies(q) for q in ratings.questions], axis=0).sum())

    def _experiment(
        self, stage: str, model: str, written: int, judged: int, asked: int, cap: int
    ) -> Iterator[Workload]:
        yield self._work(stage, model, model, written, asked, cap)
        for rubric in self.rubrics:
            for judge in self._judges(rubric):
                yield self._judging(stage, model, rubric, judge, judged, asked + cap)

    def _judging(
        self, stage: str, model: str, rubric: str, judge: str, traces: int, tokens: int
    ) -> Workload:
        if not is_model(judge):
            return self._work(stage, f"{model}, {rubric}", judge, traces, tokens, 0)
        config, version = self.config.model(judge), self.workspace.rubric(rubric, record=False)
        judges_by = backend_of(config).judges_by
        read = tokens
        if judges_by != "entailment":
            read += len(version.rubric.content) // BYTES_PER_TOKEN
        reply = (config.max_tokens or _VERDICT) if judges_by == "json" else 0
        return self._work(stage, f"{model}, {rubric}", judge, traces, read, reply)

    def _work(
        self, stage: str, of: str, model: str, traces: int, read: int, written: int
    ) -> Workload:
        priced = self.config.models.get(model)
        return Workload(
            stage=stage,
            of=of,
            model=model,
            traces=traces,
            input_tokens=traces * read,
            output_tokens=traces * written,
            cost=cost_of(priced, traces * read, traces * written) if priced else None,
        )


def _sweeps(steer: file.Steer) -> bool:
    alphas = {alpha for alpha in steer.alphas if alpha}
    return not steer.scan and _settings(steer) * len(alphas) > len({alpha > 0 for alpha in alphas})


def _settings(steer: file.Steer) -> int:
    return len(steer.layers or [0]) * (len(steer.rows) if steer.method == "edit" else 1)


def _conditions(steer: file.Steer, prompt: Prompt) -> int:
    """The most conditions under which `steer eval` runs a prompt."""
    settings, alphas = _settings(steer), {alpha for alpha in steer.alphas if alpha}
    signs, others = len({alpha > 0 for alpha in alphas}), 1 + len(steer.system_prompts)
    if not _sweeps(steer):
        return (
            others
            + signs * (1 + steer.controls)
            + settings * (0 in steer.alphas and not steer.scan)
        )
    split = split_of(group_of(prompt.as_trace()))
    if split == "dev" and not prompt.metadata.get("options"):
        curves = min(signs, settings) * len(alphas)
        return 1 + settings * len(set(steer.alphas)) + curves * steer.controls
    return (others + signs * (1 + steer.controls)) * (split == "test")
