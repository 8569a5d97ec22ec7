"""The saved result of an experiment, which is what the report shows."""

from dataclasses import dataclass, field

from tracejury.core.next_step import NextStep
from tracejury.core.saved import Saved
from tracejury.steering.experiment import Effect, Experiment
from tracejury.steering.plans import Plan


@dataclass(frozen=True, kw_only=True)
class Condition:
    """`control` numbers a random direction; 0 is the probe's own."""

    name: str
    alpha: float | None = None
    layer: int | None = None
    rows: int | None = None
    control: int = 0
    system: str | None = None
    sentences: tuple[str, ...] = ()
    """The phrasings that were inserted, in turn."""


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
