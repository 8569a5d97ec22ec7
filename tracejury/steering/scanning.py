"""`steer scan`: what each setting does to the likelihood of held-out spans."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np
from scipy import sparse

from tracejury.core.errors import InputError
from tracejury.core.hints import command, flag
from tracejury.core.progress import progress
from tracejury.core.records import digest
from tracejury.core.saved import check_name
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.examples import hash_of
from tracejury.datasets.exports.spans import Dataset
from tracejury.models.local.checkpoint import Checkpoint
from tracejury.models.local.transcripts import wrote
from tracejury.probing.probe import Probe
from tracejury.stats.bootstrap import FEWEST_GROUPS, reweighted
from tracejury.stats.estimate import Estimate, Floats, estimate, undefined
from tracejury.stats.posterior import DRAWS
from tracejury.steering import defaults
from tracejury.steering.likelihood import log_probabilities
from tracejury.steering.passages import Passage, held_out
from tracejury.steering.results import Condition
from tracejury.steering.scans import SCANS, Dose, Scan
from tracejury.steering.settings import Steering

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
    """Saves the scan in place of any earlier one of its name. The same scan is not made twice."""
    manifest, steering = probe.manifest, _filled_in(steering, probe)
    name = name or f"{manifest.name}-{steering.method}"
    check_name(name, "a scan")
    if dataset.question != manifest.question:
        raise InputError(
            f"the spans are of {dataset.question}, and the probe of {manifest.question}"
        )
    candidates = [each for each in steering.candidates(probe) if each.alpha]
    if not candidates:
        raise InputError(f"a scan needs an {flag('--alpha')} other than 0")
    checkpoint = probe.checkpoint(workspace, model)
    passages = held_out(dataset.examples, probe, checkpoint, spans, steering.seed)
    examples = [passage.example for passage in passages]
    inputs = digest(
        *(name, manifest.name, manifest.weights_hash, checkpoint.weights, asdict(steering)),
        *(hash_of(examples), [passage.ids for passage in passages]),
    )
    if same := [scan for scan in SCANS.load_all(workspace) if scan.inputs_hash == inputs]:
        SCANS.save(workspace, name, same[0], [dataset.rubric])  # it is not stale, then
        return same[0]

    trial = _Trial(checkpoint, passages, steering, probe)
    try:
        doses = trial.doses(candidates)
        chosen = choose(doses)
        curves = {(each.layer, each.rows, each.alpha > 0) for each in chosen}
        on_curve = [c for c in candidates if (c.layer, c.rows, (c.alpha or 0) > 0) in curves]
        doses += trial.doses([r for each in on_curve for r in steering.controls_for(each)])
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
        findings=[trial.finding(each, doses) for each in chosen],
        notes=list(_notes(checkpoint, passages, steering, chosen)),
    )
    SCANS.save(workspace, name, scan, [dataset.rubric])
    return scan


def _filled_in(steering: Steering, probe: Probe) -> Steering:
    depth = len(probe.layers) - 1
    layers = sorted({probe.manifest.layer, round(depth / 2) or 1, round(3 * depth / 4)})
    steering = replace(steering, layers=steering.layers or layers)
    if steering.alphas:
        return steering
    relative = steering.relative or (steering.method == "add" and not steering.raw)
    sizes = defaults.SCANNED_SHARES if relative else defaults.SCANNED_ALPHAS
    return replace(steering, relative=relative, alphas=[*sizes, *(-size for size in sizes)])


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


class _Trial:
    def __init__(
        self, checkpoint: Checkpoint, passages: list[Passage], steering: Steering, probe: Probe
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

    def finding(self, dose: Dose, doses: list[Dose]) -> str:
        def leads(gap: Estimate) -> bool:
            return gap.excludes_zero and (gap.value or 0) * dose.alpha > 0

        favoured = "positive" if dose.alpha > 0 else "negative"
        setting = (dose.alpha, dose.layer, dose.rows)
        controls = [d for d in doses if d.control and (d.alpha, d.layer, d.rows) == setting]
        own = self._shifts[dose.condition]
        beaten = sum(leads(self._gap(own - self._shifts[each.condition])) for each in controls)
        if dose.gap.value is None:
            text = f"the gap has no interval, since {dose.gap.reason}"
        elif leads(dose.gap):
            text = (
                f"favours the {favoured} spans (a gap of {dose.gap.text()}), which exceeds that "
                f"of {beaten} of the {len(controls)} random directions"
            )
        else:
            text = f"does not detectably favour the {favoured} spans (a gap of {dose.gap.text()})"
        harm = "; every setting of this sign damages the text, so try smaller alphas"
        return f"{dose.condition}: {text}{harm * dose.damaging}."


def _notes(
    checkpoint: Checkpoint, passages: list[Passage], steering: Steering, chosen: list[Dose]
) -> Iterator[str]:
    for dose in chosen:
        larger = any(alpha / dose.alpha > 1 for alpha in steering.alphas)
        if not (larger or dose.damaging):
            yield f"{dose.alpha:+g} is the strongest alpha of its sign here; try a stronger one."
    yield from steering.notes()
    if others := sum(not wrote(checkpoint, passage.example.trace) for passage in passages):
        yield f"{checkpoint.config.model} did not write {others} of these spans."
    yield (
        "The settings were chosen on these spans, which flatters their gaps. Only "
        f"{command('steer eval')} shows what they do to the model's own replies."
    )
