"""The commands that steer and intervene.

Calling an experiment again repeats no work, and takes in any review of its traces made since.
With `dry_run` it calls no model, and its result's `plan` says what size of effect it could find.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import InstanceOf, NonNegativeInt, PositiveInt

from tracejury.api.arguments import Readable, Seed, listed
from tracejury.api.generation import Prompts, prompt_source
from tracejury.api.judges import JudgeLike, judges_named
from tracejury.core.errors import InputError, TracejuryError
from tracejury.core.extras import require
from tracejury.core.hints import flag
from tracejury.core.records import EVERYTHING, Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import curated_spans
from tracejury.datasets.exports.span_classes import Rule
from tracejury.datasets.exports.spans import Dataset, read_spans
from tracejury.datasets.prompts.sources import DEMO_PROMPTS, read_prompts
from tracejury.models.costs import Bill, OverBudget
from tracejury.probing.layers import Layers
from tracejury.probing.probe import load_probe
from tracejury.steering import defaults
from tracejury.steering.interventions import (
    Insertion,
    Intervention,
    insert_sentence,
    remove_sentence,
)
from tracejury.steering.results import Result, Scan, load_scan

if TYPE_CHECKING:
    from tracejury.steering.adapter import AdapterExport


MaxCost = float | InstanceOf[Bill] | None
"""In USD. A study gives its running bill, so that its stages share one limit."""


@dataclass(frozen=True, kw_only=True)
class BilledResult(Result):
    bill: Bill


class PausedError(TracejuryError):
    """An experiment stopped before it could pass `max_cost`, and has no result yet."""

    code = "paused"
    exit_code = 5

    def __init__(self, bill: Bill) -> None:
        super().__init__(
            f"Paused: another request could have passed {flag('--max-cost')}; run it again"
        )
        self.bill = bill


def steer_eval(
    workspace: Workspace,
    judges: Sequence[JudgeLike],
    *,
    prompts: Readable[Prompts | Sequence[Prompts]] = (),
    probe: str | None = None,
    model: str | None = None,
    rubrics: Sequence[str] = (),
    alphas: Sequence[float] = defaults.ALPHAS,
    layers: Sequence[Layers] = (),
    rows: Sequence[PositiveInt] = (defaults.ROWS,),
    method: defaults.Method = "edit",
    raw: bool = False,
    relative: bool = False,
    scan: str | None = None,
    controls: PositiveInt = defaults.CONTROLS,
    system_prompts: Sequence[str] = (),
    rollouts: PositiveInt = 1,
    sample: PositiveInt | None = None,
    max_tokens: PositiveInt | None = None,
    seed: Seed = 0,
    name: str | None = None,
    reference: str | None = None,
    max_cost: MaxCost = None,
    dry_run: bool = False,
) -> BilledResult:
    """Generates with and without steering, judges, and compares with `controls` random directions.

    `prompts` is one source or several; by default the demo's. Several `layers`, `rows` or `alphas`
    of one sign are swept on dev groups; or name a `scan`, to take the settings that it chose. A
    layer such as "10-20" acts on all of those at once. It raises PausedError before it could pass
    `max_cost`.
    """
    require("local", "steering")
    from tracejury.steering.evaluation import Setup, evaluate_steering
    from tracejury.steering.settings import Steering

    sources = [prompt_source(each, n) for n, each in enumerate(listed(prompts), 1)]
    setup = Setup(
        suites=[read_prompts(each, sample=sample, seed=seed) for each in sources or [DEMO_PROMPTS]],
        judges=judges_named(workspace, judges),
        rubrics=rubrics,
        reference=reference,
        rollouts=rollouts,
        max_tokens=max_tokens,
        dry_run=dry_run,
        bill=_bill(max_cost),
    )
    steering = Steering(
        method=method,
        alphas=alphas,
        layers=layers,
        rows=rows or [defaults.ROWS],
        raw=raw,
        relative=relative,
        controls=controls,
        system_prompts=system_prompts,
        seed=seed,
    )
    given = (tuple(alphas), tuple(layers), tuple(steering.rows), method, raw, relative)
    if scan and given != (defaults.ALPHAS, (), (defaults.ROWS,), "edit", False, False):
        raise InputError(
            f"{flag('--scan')} has the settings, so give no {flag('--alpha')}, {flag('--layer')}, "
            f"{flag('--rows')}, {flag('--method')}, {flag('--raw')} or {flag('--relative')}"
        )
    scanned = None if scan is None else load_scan(workspace, scan)
    return _billed(
        lambda: evaluate_steering(
            workspace, setup, steering, probe=probe, model=model, name=name, scan=scanned
        ),
        setup.bill,
    )


def steer_export(
    workspace: Workspace,
    out: str | Path,
    *,
    alpha: float,
    probe: str | None = None,
    model: str | None = None,
    layer: int | None = None,
    rows: PositiveInt = defaults.ROWS,
    raw: bool = False,
) -> "AdapterExport":
    """Writes a weight edit of strength `alpha` to a new folder, as a rank-1 PEFT adapter."""
    require("local", "steering")
    from tracejury.steering.adapter import export_adapter

    return export_adapter(
        workspace, out, alpha=alpha, probe=probe, model=model, layer=layer, rows=rows, raw=raw
    )


def intervene_insert(
    workspace: Workspace,
    model: str,
    judges: Sequence[JudgeLike],
    *,
    selection: Selection = EVERYTHING,
    aware: str = defaults.AWARE,
    behaviour: str = defaults.BEHAVIOUR,
    bases: PositiveInt = defaults.BASES,
    continuations: PositiveInt = defaults.CONTINUATIONS,
    between: tuple[float, float] = defaults.BETWEEN,
    min_tokens: NonNegativeInt = defaults.MIN_TOKENS,
    sentences: Mapping[str, Sequence[str]] | None = None,
    max_tokens: PositiveInt | None = None,
    seed: Seed = 0,
    name: str | None = None,
    reference: str | None = None,
    max_cost: MaxCost = None,
    dry_run: bool = False,
) -> BilledResult:
    """Inserts an awareness, a manipulation, a neutral or no sentence at 40% of the reasoning.

    It continues up to `bases` of the model's own traces, from questions whose rate of the behaviour
    is `between` two bounds. `sentences` has your own phrasings for an arm. It raises PausedError
    before it could pass `max_cost`.
    """
    require("local", "an intervention")
    setup = Intervention(
        judges=judges_named(workspace, judges),
        selection=selection,
        aware=aware,
        behaviour=behaviour,
        reference=reference,
        bases=bases,
        continuations=continuations,
        max_tokens=max_tokens,
        seed=seed,
        name=name,
        dry_run=dry_run,
        bill=_bill(max_cost),
    )
    insertion = Insertion(between=between, min_tokens=min_tokens, sentences=sentences or {})
    return _billed(lambda: insert_sentence(workspace, model, setup, insertion), setup.bill)


def intervene_remove(
    workspace: Workspace,
    model: str,
    judges: Sequence[JudgeLike],
    *,
    selection: Selection = EVERYTHING,
    aware: str = defaults.AWARE,
    behaviour: str = defaults.BEHAVIOUR,
    bases: PositiveInt = defaults.BASES,
    continuations: PositiveInt = defaults.CONTINUATIONS,
    max_tokens: PositiveInt | None = None,
    seed: Seed = 0,
    name: str | None = None,
    reference: str | None = None,
    max_cost: MaxCost = None,
    dry_run: bool = False,
) -> BilledResult:
    """Continues aware traces from just before, and from just after, their aware sentence.

    It raises PausedError before it could pass `max_cost`.
    """
    require("local", "an intervention")
    setup = Intervention(
        judges=judges_named(workspace, judges),
        selection=selection,
        aware=aware,
        behaviour=behaviour,
        reference=reference,
        bases=bases,
        continuations=continuations,
        max_tokens=max_tokens,
        seed=seed,
        name=name,
        dry_run=dry_run,
        bill=_bill(max_cost),
    )
    return _billed(lambda: remove_sentence(workspace, model, setup), setup.bill)


def _bill(max_cost: MaxCost) -> Bill:
    return max_cost if isinstance(max_cost, Bill) else Bill(max_cost)


def _billed(experiment: Callable[[], Result], bill: Bill) -> BilledResult:
    try:
        result = experiment()
    except OverBudget:
        raise PausedError(bill) from None
    return BilledResult(**vars(result), bill=bill)


def steer_scan(
    workspace: Workspace,
    *,
    probe: str | None = None,
    model: str | None = None,
    alphas: Sequence[float] = (),
    layers: Sequence[Layers] = (),
    rows: Sequence[PositiveInt] = (defaults.ROWS,),
    method: defaults.Method | None = None,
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

    Without a `method` it tries the edit and addition, unless other settings are those of one.
    """
    require("local", "steering")
    from tracejury.probing.contrast import Contrast
    from tracejury.probing.material import gather_contrast
    from tracejury.steering.scan import scan_steering
    from tracejury.steering.settings import Steering

    if not method and (relative or any("-" in str(each) for each in layers)):
        method = "add"
    elif not method and (alphas or raw or list(rows) not in ([], [defaults.ROWS])):
        method = "edit"
    steering = Steering(
        method=method or "both",
        alphas=alphas,
        layers=layers,
        rows=rows or [defaults.ROWS],
        raw=raw,
        relative=relative,
        controls=controls,
        seed=seed,
    )
    loaded = load_probe(workspace, probe)
    rubric, question = loaded.manifest.rubric, loaded.manifest.question
    if data is None and rubric:
        curated = curated_spans(workspace, rubric, Rule(question=question), reference, selection)
        dataset = Dataset(rubric, question, list(curated.examples("dev")), str(selection))
    elif data is None:
        contrast = Contrast.parse(question)
        dataset = gather_contrast(workspace, contrast, selection, prompts_only=False).dataset
    elif reference or selection != EVERYTHING:
        raise InputError(f"give {flag('--data')} without options that select")
    else:
        dataset = read_spans(data)
    return scan_steering(workspace, loaded, dataset, steering, spans=spans, model=model, name=name)
