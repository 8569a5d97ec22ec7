"""`steer scan`. What needs torch is imported once it is known to be there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from tracejury.annotate.labels.reference import Reference
from tracejury.annotate.labels.subsets import read_ratings
from tracejury.api.arguments import Seed
from tracejury.core.errors import InputError
from tracejury.core.extras import require
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.classes import Rule
from tracejury.datasets.exports.curation import curate
from tracejury.datasets.exports.spans import Dataset, read_spans
from tracejury.probing.probe import load_probe
from tracejury.steering import defaults
from tracejury.steering.scans import Scan


def steer_scan(
    workspace: Workspace,
    *,
    probe: str | None = None,
    model: str | None = None,
    alphas: Sequence[float] = (),
    layers: Sequence[int] = (),
    rows: Sequence[PositiveInt] = (defaults.ROWS,),
    method: Literal["edit", "add"] = "edit",
    raw: bool = False,
    relative: bool = False,
    controls: PositiveInt = defaults.CONTROLS,
    spans: PositiveInt = defaults.SPANS,
    data: str | Path | None = None,
    reference: str | None = None,
    selection: Selection = EVERYTHING,
    seed: Seed = 0,
    name: str | None = None,
) -> Scan:
    """How each layer, number of rows and alpha changes the likelihood of held-out spans.

    It generates nothing. It reads `spans` of each class from dev groups: the workspace's gold spans
    of the probe's question, or those in `data`, a folder that `export_spans` wrote. For each sign
    of alpha it chooses one setting, which `steer_eval` takes when given the scan's name.
    """
    require("local", "steering")
    from tracejury.steering.scanning import scan_steering
    from tracejury.steering.settings import Steering

    steering = Steering(
        method=method,
        alphas=alphas,
        layers=layers,
        rows=rows or [defaults.ROWS],
        raw=raw,
        relative=relative,
        controls=controls,
        seed=seed,
    )
    loaded = load_probe(workspace, probe)
    if data is None:
        rubric, question = loaded.manifest.rubric, loaded.manifest.question
        ratings = read_ratings(workspace, rubric, selection)
        curated = curate(ratings, Reference.named(ratings, reference), Rule(question=question))
        dataset = Dataset(rubric, question, list(curated.examples("dev")), str(selection))
    elif reference or selection != EVERYTHING:
        raise InputError(f"give {flag('--data')} without options that select")
    else:
        dataset = read_spans(data)
    return scan_steering(workspace, loaded, dataset, steering, spans=spans, model=model, name=name)
