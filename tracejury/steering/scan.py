"""`steer scan`: what each setting does to the likelihood of held-out spans."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import torch
from scipy import sparse

from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.progress import progress
from tracejury.core.reading import step_of
from tracejury.core.records import digest, uniform
from tracejury.core.saved import check_name
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.span_classes import LabelledSpan, hash_of
from tracejury.datasets.exports.spans import Dataset
from tracejury.models.configs import VllmConfig
from tracejury.models.local.checkpoint import Checkpoint, cache_name
from tracejury.models.local.transcripts import wrote
from tracejury.models.local.turns import turns_of
from tracejury.models.request_batches import explained, padded
from tracejury.probing.layers import Layers
from tracejury.probing.positions import ranges_of
from tracejury.probing.probe import Probe
from tracejury.probing.samples import too_few
from tracejury.stats.bootstrap import FEWEST_GROUPS, reweighted
from tracejury.stats.estimate import Estimate, Floats, Mask, estimate, undefined
from tracejury.stats.posterior import DRAWS
from tracejury.steering import defaults
from tracejury.steering.changes import Change, gates_of
from tracejury.steering.results import SCANS, Condition, Dose, Scan
from tracejury.steering.settings import Steering

WINDOW = 48
"""A change acts on this many tokens at the end of a sequence. What comes before them is read once,
unchanged, so that a change costs the same however long the trace is."""


def log_probabilities(
    checkpoint: Checkpoint,
    sequences: Sequence[Sequence[int]],
    changes: Sequence[Change | None],
    advance: Callable[[int], None] = lambda count: None,
) -> Floats:
    """(change, sequence, place), for each sequence's last `WINDOW` tokens; NaN before its start."""
    found = np.full((len(changes), len(sequences), WINDOW), np.nan)
    for rows in _batches(sequences, checkpoint.batch_tokens):
        batch = [sequences[row] for row in rows]
        try:
            for number, scores in enumerate(_scored(checkpoint.network, batch, changes)):
                found[number, rows, WINDOW - scores.shape[1] :] = scores
                advance(len(rows))
        except torch.OutOfMemoryError as error:
            raise explained(error) from None
    return found


def _batches(sequences: Sequence[Sequence[int]], tokens: int) -> Iterator[list[int]]:
    """Padding costs little here: every change reads only the windows, which are of one length."""
    batch: list[int] = []
    for row in sorted(range(len(sequences)), key=lambda row: len(sequences[row])):
        if batch and (len(batch) + 1) * max(WINDOW, len(sequences[row]) // 4) > tokens:
            yield batch
            batch = []
        batch.append(row)
    yield batch


@torch.inference_mode()
def _scored(
    network: Any, batch: Sequence[Sequence[int]], changes: Sequence[Change | None]
) -> Iterator[Floats]:
    ids, mask = padded(batch, network.device, left=True)
    places, cut = (mask.cumsum(1) - 1).clamp(min=0), max(0, ids.shape[1] - 1 - WINDOW)

    def read(start: int, end: int, **options: object) -> Any:
        return network(
            input_ids=ids[:, start:end],
            attention_mask=mask[:, :end],
            position_ids=places[:, start:end],
            **options,
        )

    cache = cache_name(network)
    earlier = read(0, cut, use_cache=True, logits_to_keep=1)[cache] if cut else None
    for change in changes:
        with change.applied(network) if change else nullcontext():
            output = read(cut, -1, use_cache=bool(cut), **{cache: copy.deepcopy(earlier)})
        losses = [
            torch.nn.functional.cross_entropy(row.float(), wanted.to(row.device), reduction="none")
            for row, wanted in zip(output.logits, ids[:, cut + 1 :], strict=True)
        ]
        # A model that overflows has no finite log-probability, which must not pass for padding.
        scores = -torch.stack(losses).nan_to_num(nan=1e4, posinf=1e4).cpu().double()
        yield scores.masked_fill(mask[:, cut:-1].cpu() == 0, torch.nan).numpy()


LONGEST_SPAN = 32
"""In tokens. Of a longer span only the beginning is read, which leaves room for other text."""


@dataclass(frozen=True)
class ScanPassage:
    """`ids` ends with the span. The masks pick among its last `WINDOW` tokens."""

    example: LabelledSpan
    ids: list[int]
    span: Mask
    other: Mask
    """What the model wrote before the span, which leaves out the prompt."""


def held_out(
    examples: Sequence[LabelledSpan], probe: Probe, checkpoint: Checkpoint, count: int, seed: int
) -> list[ScanPassage]:
    """Up to `count` of each class, from as many groups as there are."""
    trained = set(probe.manifest.train_groups)
    dev = [each for each in examples if each.split == "dev" and each.trace.group not in trained]
    dev.sort(key=lambda each: uniform(seed, each.trace.id, each.span.start, each.text))
    passages: list[ScanPassage] = []
    for side in (True, False):
        groups: dict[str | None, list[LabelledSpan]] = {}
        for example in (each for each in dev if each.positive == side):
            groups.setdefault(example.trace.group, []).append(example)
        in_turn = sorted((p for g in groups.values() for p in enumerate(g)), key=lambda p: p[0])
        readable = filter(None, (_passage(checkpoint, example) for _, example in in_turn))
        passages += (passage for _, passage in zip(range(count), readable, strict=False))
    if lack := too_few([passage.example for passage in passages], ["dev"]):
        raise InputError(
            f"too few spans for a scan: {lack}; choose them as for the probe, with its "
            f"{flag('--data')}, or its {flag('--reference')} and {flag('--set')}"
        )
    return passages


def _passage(checkpoint: Checkpoint, example: LabelledSpan) -> ScanPassage | None:
    step = step_of(example.trace, example.span)
    (turn,) = turns_of(checkpoint, example.trace, [step])
    ranges = ranges_of(checkpoint, turn, step, example, ["span_mean"])
    if isinstance(ranges, str):
        return None
    start, end = ranges["span_mean"]
    end = min(end, start + LONGEST_SPAN)
    places = np.arange(end - WINDOW, end)
    span = places >= max(1, start)  # nothing predicts the very first token
    other = (places >= max(1, turn.prompt)) & ~span
    return ScanPassage(example, turn.ids[:end], span, other) if span.any() else None


MOST_LOST = 0.1
"""In nats a token. To make text less likely than this, unless that is the aim, is damage."""


def scan_steering(
    workspace: Workspace,
    probe: Probe,
    dataset: Dataset,
    steering: Steering,
    *,
    spans: int = defaults.SPANS,
    model: str | None = None,
    name: str | None = None,
) -> Scan:
    """Saves the scan in place of any earlier one of its name. The same scan is not made twice.

    The method `both` tries the edit and addition, as far as the model and its backend allow.
    """
    manifest, checkpoint = probe.manifest, probe.checkpoint(workspace, model)
    if steering.method == "both" and isinstance(checkpoint.config, VllmConfig):
        steering = replace(steering, method="edit")
    grids = _grids(steering, probe)
    steering = grids[-1] if len(grids) == 1 else replace(grids[-1], method="both")
    name = name or f"{manifest.name}-{steering.method}"
    check_name(name, "a scan")
    if dataset.question != manifest.question:
        raise InputError(
            f"the spans are of {dataset.question}, and the probe of {manifest.question}"
        )
    candidates = [each for grid in grids for each in grid.candidates(probe) if each.alpha]
    if not candidates:
        raise InputError(f"a scan needs an {flag('--alpha')} other than 0")
    passages = held_out(dataset.examples, probe, checkpoint, spans, steering.seed)
    examples = [passage.example for passage in passages]
    rubrics = [dataset.rubric] if dataset.rubric else []
    inputs = digest(
        *(name, manifest.name, manifest.weights_hash, checkpoint.weights, asdict(steering)),
        *(hash_of(examples), [passage.ids for passage in passages]),
    )
    if same := [scan for scan in SCANS.load_all(workspace) if scan.inputs_hash == inputs]:
        SCANS.save(workspace, name, same[0], rubrics)  # it is not stale, then
        return same[0]

    trial = _Trial(checkpoint, passages, steering, probe)
    try:
        refusal = _why_no_edit(checkpoint, steering) if steering.method == "both" else None
        candidates = [each for each in candidates if not (refusal and each.rows)]
        doses = trial.doses(candidates)
        chosen = choose(doses)
        methods = [[dose for dose in doses if bool(dose.rows) == edit] for edit in (True, False)]
        best = [dose for own in methods for dose in choose(own)]
        curves = {(each.where, each.alpha > 0) for each in chosen}
        compared = [d for d in doses if d in best or (d.where, d.alpha > 0) in curves]
        settings = [steering.condition(dose.alpha, dose.where) for dose in compared]
        doses += trial.doses([r for each in settings for r in steering.controls_for(each)])
    finally:
        checkpoint.unload()
    positives = sum(example.positive for example in examples)
    scan = Scan(
        name=name,
        probe=manifest.name,
        selection=dataset.selection,
        weights_hash=manifest.weights_hash,
        model=checkpoint.config.model,
        revision=checkpoint.revision,
        method=steering.method,
        raw=steering.raw,
        relative=steering.relative,
        seed=steering.seed,
        rubric=dataset.rubric,
        question=dataset.question,
        spans={"positive": positives, "negative": len(examples) - positives},
        dataset_hash=hash_of(examples),
        groups=sorted({example.trace.group for example in examples}),
        inputs_hash=inputs,
        doses=[replace(each, chosen=each in chosen) for each in doses],
        findings=[
            *(trial.finding(each, doses) for each in best),
            *([trial.which_acts(best, doses)] if all(methods) else []),
        ],
        notes=[*filter(None, [refusal]), *_notes(checkpoint, passages, steering, doses, chosen)],
    )
    SCANS.save(workspace, name, scan, rubrics)
    return scan


def _grids(steering: Steering, probe: Probe) -> list[Steering]:
    """For each method that is tried, its settings with the defaults filled in."""
    if steering.method == "both":
        return [_grids(replace(steering, method=each), probe)[0] for each in ("edit", "add")]
    depth = len(probe.layers) - 1
    layers: list[Layers] = [
        *sorted({probe.manifest.layer, round(depth / 2) or 1, round(3 * depth / 4)})
    ]
    if steering.method != "edit":
        layers.append(f"{round(depth / 3) or 1}-{round(2 * depth / 3)}")
    steering = replace(steering, layers=steering.layers or layers)
    if steering.alphas:
        return [steering]
    if steering.method == "project":
        return [replace(steering, alphas=defaults.SCANNED_PROJECTIONS)]
    relative = steering.method == "add" and not steering.raw
    sizes = defaults.SCANNED_SHARES if relative else defaults.SCANNED_ALPHAS
    return [replace(steering, relative=relative, alphas=[*sizes, *(-size for size in sizes)])]


def _why_no_edit(checkpoint: Checkpoint, steering: Steering) -> str | None:
    try:
        rows = sum(map(len, gates_of(checkpoint.network).values()))
    except InputError as error:
        return f"Only addition was tried: {error}."
    if rows < max(steering.rows):
        return f"Only addition was tried: the model has just {rows} gate rows to edit."
    return None


def _lost(alpha: float, positive: float, negative: float, other: float | None) -> float:
    """The most that is lost by the other text, or by the class that this sign should favour."""
    return -min(positive if alpha > 0 else negative, other or 0.0)


def choose(doses: Sequence[Dose]) -> list[Dose]:
    """For each sign of alpha, the undamaging setting that opens the widest gap that way."""

    def merit(dose: Dose) -> tuple[float, float]:
        excess = _lost(dose.alpha, dose.positive, dose.negative, dose.other) - MOST_LOST
        return -max(0.0, excess), (dose.positive - dose.negative) * np.sign(dose.alpha)

    sides = ([dose for dose in doses if dose.alpha * sign > 0] for sign in (-1, 1))
    return [max(side, key=merit) for side in sides if side]


def _leads(gap: Estimate, dose: Dose) -> bool:
    return gap.excludes_zero and (gap.value or 0) * dose.alpha > 0


_WAYS = {
    frozenset[bool](): "is not shown to act",
    frozenset({True}): "acts with a positive alpha",
    frozenset({False}): "acts with a negative alpha",
    frozenset({True, False}): "acts both ways",
}


class _Trial:
    def __init__(
        self, checkpoint: Checkpoint, passages: list[ScanPassage], steering: Steering, probe: Probe
    ) -> None:
        self._checkpoint, self._steering, self._probe = checkpoint, steering, probe
        self._sequences = [passage.ids for passage in passages]
        self._span = np.array([passage.span for passage in passages])
        self._other = np.array([passage.other for passage in passages])
        self._positive = np.array([passage.example.positive for passage in passages])
        names, group = np.unique([p.example.trace.group for p in passages], return_inverse=True)
        self._groups = len(names)
        members = sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))))
        self._weights = reweighted(members, len(names), DRAWS, np.random.default_rng(0))
        self._plain: Floats | None = None
        self._shifts: dict[str, Floats] = {}
        """By condition, each span's mean change in log-probability."""

    def doses(self, conditions: list[Condition]) -> list[Dose]:
        changes = [self._steering.change(each, self._probe) for each in conditions]
        wanted = [None, *changes] if self._plain is None else changes
        with progress("trying settings", len(wanted) * len(self._sequences)) as advance:
            found = log_probabilities(self._checkpoint, self._sequences, wanted, advance)
        if self._plain is None:
            self._plain, found = found[0], found[1:]
        return [self._dose(c, f - self._plain) for c, f in zip(conditions, found, strict=True)]

    def _dose(self, condition: Condition, moved: Floats) -> Dose:
        assert condition.alpha is not None
        assert condition.layer is not None
        shifts = self._shifts[condition.name] = moved.mean(1, where=self._span)
        positive, negative = (float(shifts[s].mean()) for s in (self._positive, ~self._positive))
        other = float(moved[self._other].mean()) if self._other.any() else None
        return Dose(
            condition=condition.name,
            alpha=condition.alpha,
            layer=condition.layer,
            last_layer=condition.last_layer,
            rows=condition.rows,
            control=condition.control,
            positive=positive,
            negative=negative,
            other=other,
            gap=self._gap(shifts),
            damaging=_lost(condition.alpha, positive, negative, other) > MOST_LOST,
        )

    def _gap(self, shifts: Floats) -> Estimate:
        if self._groups < FEWEST_GROUPS:
            return undefined("prompts", f"the spans are from fewer than {FEWEST_GROUPS} groups")
        sides, weights = (self._positive, ~self._positive), self._weights + 1e-300
        high, low = (shifts[side] @ weights[side] / weights[side].sum(0) for side in sides)
        value = shifts[sides[0]].mean() - shifts[sides[1]].mean()
        return estimate(value, [high - low], "prompts", if_nan="the model overflowed")

    def _beaten(self, dose: Dose, doses: list[Dose]) -> list[bool]:
        """For each random direction of the same setting, whether this one's gap exceeds its."""
        own = self._shifts[dose.condition]
        return [
            _leads(self._gap(own - self._shifts[each.condition]), dose)
            for each in doses
            if each.control and (each.alpha, each.where) == (dose.alpha, dose.where)
        ]

    def which_acts(self, best: list[Dose], doses: list[Dose]) -> str:
        acting = [
            dose
            for dose in best
            if _leads(dose.gap, dose) and all(self._beaten(dose, doses)) and not dose.damaging
        ]
        edit, addition = (
            _WAYS[frozenset(dose.alpha > 0 for dose in acting if bool(dose.rows) == is_edit)]
            for is_edit in (True, False)
        )
        return f"Beyond every random direction, the edit {edit}, and addition {addition}."

    def finding(self, dose: Dose, doses: list[Dose]) -> str:
        favoured, beaten = "positive" if dose.alpha > 0 else "negative", self._beaten(dose, doses)
        if dose.gap.value is None:
            text = f"the gap has no interval, since {dose.gap.reason}"
        elif _leads(dose.gap, dose):
            text = (
                f"favours the {favoured} spans (a gap of {dose.gap.text()}), which exceeds that "
                f"of {sum(beaten)} of the {len(beaten)} random directions"
            )
        else:
            text = f"does not detectably favour the {favoured} spans (a gap of {dose.gap.text()})"
        harm = "; every setting of this sign damages the text, so try smaller alphas"
        return f"{dose.condition}: {text}{harm * dose.damaging}."


def _notes(
    checkpoint: Checkpoint,
    passages: list[ScanPassage],
    steering: Steering,
    doses: list[Dose],
    chosen: list[Dose],
) -> Iterator[str]:
    for dose in chosen:
        larger = any(each.alpha / dose.alpha > 1 for each in doses if each.where == dose.where)
        if not (larger or dose.damaging or steering.method == "project"):
            yield f"{dose.alpha:+g} is the strongest alpha of its sign here; try a stronger one."
    yield from steering.notes()
    if others := sum(not wrote(checkpoint, passage.example.trace) for passage in passages):
        yield f"{checkpoint.config.model} did not write {others} of these spans."
    yield (
        "The settings were chosen on these spans, which flatters their gaps. Only "
        f"{command('steer eval')} shows what they do to the model's own replies."
    )
