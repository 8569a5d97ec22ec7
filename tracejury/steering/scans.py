"""The saved result of `steer scan`."""

from dataclasses import dataclass
from typing import Literal

from tracejury.core.errors import InputError, listing
from tracejury.core.hints import command
from tracejury.core.saved import Saved
from tracejury.core.workspace import Workspace
from tracejury.stats.estimate import Estimate


@dataclass(frozen=True, kw_only=True)
class Dose:
    """One setting, and the change that it makes in the log-probability of a token, in nats."""

    condition: str
    alpha: float
    layer: int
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


@dataclass(frozen=True, kw_only=True)
class Scan:
    name: str
    probe: str
    weights_hash: str
    """The probe's."""
    model: str
    revision: str
    method: Literal["edit", "add"]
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
