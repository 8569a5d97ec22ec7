"""The saved results of experiments and scans, which are what the report shows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.saved import Saved
from tracejury.core.status import NextStep
from tracejury.core.store.traces import group_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.prompts.prompt import Prompt
from tracejury.stats.estimate import Estimate
from tracejury.stats.sample_size import Detectable, detectable
from tracejury.steering.defaults import Method
from tracejury.steering.experiment import Effect, Experiment

TOO_FEW = "Too few groups would be judged to find any change."
ASSUMED = (
    "Those sizes assume that every prompt has the effect, and every rollout a label. An effect on "
    "a few prompts needs more groups, and a corrected rate enough reviews."
)


@dataclass(frozen=True)
class Plan:
    rollouts: int
    """The most that the experiment would have, those stored already included."""
    detectable: Detectable | None
    """Where its findings are measured, if that is on enough groups."""

    def notes(self) -> list[str]:
        size = f"This was a dry run. The experiment has at most {self.rollouts:,} rollouts."
        return [size, self.detectable.text(), ASSUMED] if self.detectable else [size, TOO_FEW]


def detectable_on(prompts: Iterable[Prompt], rollouts: int) -> Detectable | None:
    """Findings are on the first suite that is judged, which a multiple-choice one is not."""
    judged = [prompt for prompt in prompts if not prompt.metadata.get("options")]
    first = (p for p in judged if p.metadata.get("suite") == judged[0].metadata.get("suite"))
    groups = Counter(group_of(prompt.as_trace()) for prompt in first)
    return detectable([count * rollouts for count in groups.values()])


class Where(NamedTuple):
    """All of a setting but its strength."""

    layer: int
    last_layer: int | None
    rows: int | None

    @property
    def layers(self) -> range:
        return range(self.layer, (self.last_layer or self.layer) + 1)

    def __str__(self) -> str:
        layers = (
            f"layers {self.layer}-{self.last_layer}" if self.last_layer else f"layer {self.layer}"
        )
        return f"{layers}, {self.rows} rows" if self.rows else layers


@dataclass(frozen=True, kw_only=True)
class Dose:
    """One setting, and the change that it makes in the log-probability of a token, in nats."""

    condition: str
    alpha: float
    layer: int
    last_layer: int | None = None
    """If it acts on several at once, from `layer` to this one."""
    rows: int | None
    control: int
    """The number of a random direction; 0 is the probe's own."""
    positive: float
    negative: float
    other: float | None
    """Of the model's words just before the spans, if it has any there."""
    gap: Estimate
    """`positive` less `negative`."""
    damaging: bool
    chosen: bool = False

    @property
    def where(self) -> "Where":
        return Where(self.layer, self.last_layer, self.rows)


@dataclass(frozen=True, kw_only=True)
class Scan:
    name: str
    probe: str
    weights_hash: str
    """The probe's."""
    model: str
    revision: str
    method: Method | Literal["both"]
    """With `both`, a setting that has rows is an edit, and any other an addition."""
    raw: bool
    relative: bool
    seed: int
    rubric: str
    question: str
    spans: dict[str, int]
    dataset_hash: str
    groups: list[str]
    """Those of the spans. `steer eval` does not score the chosen settings on them."""
    inputs_hash: str
    """Of all that can change the result."""
    doses: list[Dose]
    findings: list[str]
    notes: list[str]
    selection: str | None = None
    """Of the spans' traces. Empty for all, and None where it is not on record."""


SCANS = Saved(Scan, "scans")


def load_scan(workspace: Workspace, name: str) -> Scan:
    scans = {scan.name: scan for scan in SCANS.load_all(workspace)}
    if name not in scans:
        remedy = f"there are {listing(list(scans))}" if scans else f"run {command('steer scan')}"
        raise InputError(f'there is no scan "{name}"; {remedy}')
    return scans[name]


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`control` numbers a random direction; 0 is the probe's own."""

    name: str
    alpha: float | None = None
    layer: int | None = None
    last_layer: int | None = None
    rows: int | None = None
    control: int = 0
    system: str | None = None
    sentences: tuple[str, ...] = ()
    """The phrasings that were inserted, in turn."""

    @property
    def where(self) -> Where | None:
        """None unless it steers."""
        return None if self.layer is None else Where(self.layer, self.last_layer, self.rows)


@dataclass(frozen=True, kw_only=True)
class Result:
    """`name` is also the set that holds the traces."""

    name: str
    kind: str
    model: str
    probe: str | None = None
    rubrics: list[str]
    target: str
    """The measure that the experiment means to move."""
    conditions: list[Condition]
    effects: list[Effect]
    sweep: list[Effect] = field(default_factory=list)
    """On dev groups, where settings were chosen. `effects` are then on test groups."""
    findings: list[str]
    notes: list[str]
    failed: int
    first_failures: list[str] = field(default_factory=list)
    selection: str | None = None
    """Of the traces that were cut. Empty for all, and None where it is not on record."""
    reference: str | None = None
    next_step: NextStep | None = None
    plan: Plan | None = None
    """Only a dry run has this. It has no conditions, effects or findings, and is not saved."""


def dry_result(experiment: Experiment, model: str, target: str, plan: Plan) -> Result:
    return Result(
        name=experiment.name,
        kind=experiment.kind,
        model=model,
        rubrics=list(experiment.rubrics),
        target=target,
        conditions=[],
        effects=[],
        findings=[],
        notes=plan.notes(),
        failed=0,
        plan=plan,
    )


RESULTS = Saved(Result, "experiments")
