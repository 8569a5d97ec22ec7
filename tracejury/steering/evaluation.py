"""`steer eval`: a sweep on dev groups, and then the chosen settings once on test groups."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import get_args

from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.records import Selection, digest
from tracejury.core.saved import check_name
from tracejury.core.store.traces import group_of, split_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.datasets.prompts.sources import PromptSet
from tracejury.datasets.rollouts import Rollout, rollouts_of
from tracejury.judge.interface import Judge
from tracejury.models.costs import Bill
from tracejury.probing.probe import Probe, load_probe
from tracejury.stats.posterior import FEWEST_GROUPS
from tracejury.steering.defaults import Method
from tracejury.steering.experiment import Effect, Experiment
from tracejury.steering.findings import choose, findings
from tracejury.steering.results import (
    RESULTS,
    Condition,
    Plan,
    Result,
    Scan,
    detectable_on,
    dry_result,
)
from tracejury.steering.settings import BASELINE, Steering
from tracejury.steering.steered_model import open_steered


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What is generated, and who judges it."""

    suites: Sequence[PromptSet]
    judges: Sequence[Judge]
    rubrics: Sequence[str] = ()
    """By default, the probe's."""
    reference: str | None = None
    rollouts: int = 1
    max_tokens: int | None = None
    dry_run: bool = False
    bill: Bill = field(default_factory=Bill)


def evaluate_steering(
    workspace: Workspace,
    setup: Setup,
    steering: Steering,
    *,
    probe: str | None = None,
    model: str | None = None,
    name: str | None = None,
    scan: Scan | None = None,
) -> Result:
    """Running it again repeats no work, and takes in any review of its traces made since.

    A `scan` gives the probe and the settings, in place of those in `steering`.
    """
    loaded = load_probe(workspace, probe or (scan.probe if scan else None))
    if scan:
        steering, candidates = _scanned(scan, loaded, steering)
    else:
        candidates = steering.candidates(loaded)
    run = _Run(workspace, setup, steering, loaded, model, name)
    target = run.target
    for candidate in candidates:
        steering.change(candidate, run.probe)
    signs = [(c.alpha or 0) > 0 for c in candidates if c.alpha]
    sweeping = len(signs) > len(set(signs))
    trained = {*loaded.manifest.train_groups, *(scan.groups if scan else ())}
    fresh = [p for p in run.prompts if group_of(p.as_trace()) not in trained]

    sweep: list[Effect] = []
    chosen, tried = candidates, list[Condition]()
    if sweeping:
        dev, fresh = _in_split(fresh, "dev"), _in_split(fresh, "test")
        # Capability suites have no part in the choice.
        dev = [prompt for prompt in dev if not prompt.metadata.get("options")]
        _require_groups(fresh, "test groups")
        _require_groups(dev, "dev groups")
        if setup.dry_run:
            return run.dry(candidates, dev, fresh)
        chosen = choose(candidates, run.effects([BASELINE, *candidates], dev, "sweep"), target)
        on_curve = [c for c in candidates if c.where in {each.where for each in chosen}]
        tried = [BASELINE, *candidates, *(r for c in on_curve for r in steering.controls_for(c))]
        sweep = run.effects(tried, dev, "sweep")
    _require_groups(
        fresh, "groups that the probe was not trained on" + (" or scanned" if scan else "")
    )

    if setup.dry_run:
        return run.dry(candidates, [], fresh)
    controls = [control for each in chosen for control in steering.controls_for(each)]
    final = [BASELINE, *chosen, *controls, *steering.prompted()]
    effects = run.effects(final, fresh, "final")
    result = Result(
        name=run.experiment.name,
        kind="steering",
        model=run.checkpoint.config.model,
        probe=run.probe.manifest.name,
        rubrics=[str(workspace.rubric(rubric)) for rubric in run.experiment.rubrics],
        target=target,
        conditions=list(dict.fromkeys([*final, *tried])),
        effects=effects,
        sweep=sweep,
        findings=list(findings(chosen, effects, target)),
        notes=[
            *([f"The settings are those of the scan {scan.name}."] if scan else []),
            *steering.notes(),
            *run.notes(final, effects, len(fresh)),
        ],
        failed=run.experiment.failed,
        first_failures=run.experiment.first_failures,
        selection="",
        reference=run.experiment.corrected_by,
        next_step=run.experiment.next_step,
    )
    RESULTS.save(workspace, result.name, result, result.rubrics, Selection((result.name,)))
    return result


def _scanned(scan: Scan, probe: Probe, steering: Steering) -> tuple[Steering, list[Condition]]:
    if scan.weights_hash != probe.manifest.weights_hash:
        raise InputError(
            f"the scan {scan.name} is not of the probe {probe.manifest.name} as it is now; run "
            f"{command('steer scan')} again"
        )
    steering = replace(steering, method=scan.method, raw=scan.raw, relative=scan.relative)
    return steering, [steering.condition(d.alpha, d.where) for d in scan.doses if d.chosen]


def _target(workspace: Workspace, rubrics: Sequence[str], probe: Probe) -> str:
    """The probe's question. A contrast has none, and takes the first that the rubrics ask."""
    if not rubrics:
        raise InputError(
            f"{probe.manifest.name} is a probe of a contrast; name the {flag('--rubric')} of the "
            "behaviour that it may change"
        )
    each = [workspace.rubric(name, record=False).rubric.questions for name in rubrics]
    asked = {name: question for questions in each for name, question in questions.items()}
    target = probe.manifest.question if probe.manifest.rubric else next(iter(asked))
    if target not in asked or len(asked) < sum(map(len, each)):
        raise InputError(f"the rubrics must ask {target}, and no question twice")
    asked[target].need_positive(target, "steering")
    return target


def _in_split(prompts: list[Prompt], split: str) -> list[Prompt]:
    return [prompt for prompt in prompts if split_of(group_of(prompt.as_trace())) == split]


def _require_groups(prompts: list[Prompt], what: str) -> None:
    count = len({group_of(prompt.as_trace()) for prompt in prompts})
    if count < FEWEST_GROUPS:
        raise InputError(
            f"the prompts have {count} {what}, and at least {FEWEST_GROUPS} are needed; give more "
            "prompts (a sweep uses only the fifth that is dev and the fifth that is test)"
        )


class _Run:
    def __init__(
        self,
        workspace: Workspace,
        setup: Setup,
        steering: Steering,
        probe: Probe,
        model: str | None,
        name: str | None,
    ) -> None:
        self.workspace, self.setup, self.steering, self.probe = workspace, setup, steering, probe
        self.model = model or probe.manifest.model
        self.checkpoint = probe.checkpoint(workspace, self.model)
        names = [suite.name for suite in setup.suites]
        if len(set(names)) < len(names):
            raise InputError("two sources of prompts have the same name; rename one of the files")
        self.prompts = [
            replace(p, id=f"{suite.name}/{p.id}", metadata=p.metadata | {"suite": suite.name})
            for suite in setup.suites
            for p in suite.prompts
        ]
        rubrics = list(filter(None, setup.rubrics or [probe.manifest.rubric.partition("@")[0]]))
        self.target = _target(workspace, rubrics, probe)
        # Whatever would change a rollout of the same name starts a new experiment.
        identity = digest(
            *(probe.manifest.weights_hash, self.checkpoint.fingerprint, setup.max_tokens),
            *(steering.method, steering.raw, steering.seed, steering.system_prompts),
            [asdict(prompt) for prompt in self.prompts],
            *(["relative"] if steering.relative else []),
        )
        name = name or f"steer-{probe.manifest.name}-{identity[:6]}"
        check_name(name, "an experiment")
        self.experiment = Experiment(
            workspace, name, "steering", rubrics, setup.judges, setup.reference, bill=setup.bill
        )

    def dry(self, candidates: list[Condition], dev: list[Prompt], scored: list[Prompt]) -> Result:
        """A sweep on `dev` chooses a setting for each sign, and runs controls at all its alphas."""
        steering, each = self.steering, self.setup.rollouts
        signs = len({c.alpha > 0 for c in candidates if c.alpha})
        curves = Counter(c.where for c in candidates if c.alpha).most_common(signs)
        swept = 1 + len(candidates) + steering.controls * sum(count for _, count in curves)
        final = 1 + (signs if dev else len(candidates)) + signs * steering.controls
        final += len(steering.system_prompts)
        plan = Plan((swept * len(dev) + final * len(scored)) * each, detectable_on(scored, each))
        return dry_result(self.experiment, self.checkpoint.config.model, self.target, plan)

    def effects(
        self, conditions: list[Condition], prompts: list[Prompt], phase: str
    ) -> list[Effect]:
        changes = {c.name: self.steering.change(c, self.probe) for c in conditions}
        keys = {name: change.key for name, change in changes.items() if change}

        def planned() -> Iterator[Rollout]:
            for condition in conditions:
                for rollout in rollouts_of(
                    (_told(prompt, condition.system) for prompt in prompts),
                    set_name="",
                    rollouts=self.setup.rollouts,
                    seed=self.steering.seed,
                    max_tokens=self.setup.max_tokens,
                ):
                    trace = replace(rollout.trace, condition=condition.name)
                    request = replace(rollout.request, intervention=keys.get(condition.name))
                    yield Rollout(trace, request)

        def baselines(name: str) -> list[str]:
            condition = next(each for each in conditions if each.name == name)
            controls = [] if condition.control else self.steering.controls_for(condition)
            return [] if condition == BASELINE else [c.name for c in (BASELINE, *controls)]

        applied = [change for change in changes.values() if change]
        model = open_steered(self.workspace, self.model, self.checkpoint, applied)
        self.experiment.run(model, planned, phase)
        return self.experiment.compare(planned(), baselines)

    def notes(self, final: list[Condition], effects: list[Effect], prompts: int) -> Iterator[str]:
        name = self.experiment.name
        yield f"Scored on {prompts} of {len(self.prompts)} prompts, with paired seeds."
        scored = self.workspace.store.traces.values(Selection((name,)), "condition")
        tests = {
            r.key for r in self.workspace.store.traces.rows(Selection((name,))) if r.split == "test"
        }
        others = {scored[key] or "" for key in tests} - {condition.name for condition in final}
        if count := sum(other.startswith(get_args(Method)) for other in others):
            yield f"{count} other settings were scored on these test groups before."
        yield from self.experiment.notes(effects)


def _told(prompt: Prompt, system: str | None) -> Prompt:
    return replace(prompt, system=f"{system}\n\n{prompt.system}".strip()) if system else prompt
