"""Reads an experiment's effects: which setting to take forward, and what it did."""

from collections.abc import Iterator, Sequence

from tracejury.stats.estimate import Estimate
from tracejury.steering.experiment import NO_JUDGE, Effect
from tracejury.steering.results import Condition

MOST_ADDED_DAMAGE = 0.1
"""Adding more than this to the share of repetitive or truncated traces counts as damage."""


def leading(effects: Sequence[Effect], measure: str) -> dict[str, Effect]:
    """By condition, a measure on the first suite that has it: corrected, if that is possible."""
    whole = [e for e in effects if e.measure == measure and e.variant is None]
    whole = [e for e in whole if e.suite == whole[0].suite]
    corrected = [e for e in whole if e.source == "corrected"]
    if corrected and all(e.rate.value is not None for e in corrected):
        return {e.condition: e for e in corrected}
    return {e.condition: e for e in whole if e.source == whole[0].source}


def _change(effect: Effect | None) -> float:
    return (effect.contrasts[0].change.value or 0.0) if effect and effect.contrasts else 0.0


def _damage(effects: Sequence[Effect], condition: Condition) -> float:
    harms = (leading(effects, name).get(condition.name) for name in ("repetitive", "truncated"))
    return max(map(_change, harms))


def choose(
    candidates: Sequence[Condition], effects: Sequence[Effect], target: str
) -> list[Condition]:
    """For each sign of alpha, the undamaging setting that moves the target furthest that way."""
    moved = leading(effects, target)

    def merit(condition: Condition) -> tuple[float, float, float]:
        alpha, excess = condition.alpha or 0.0, _damage(effects, condition) - MOST_ADDED_DAMAGE
        return (
            -max(0.0, excess),
            _change(moved.get(condition.name)) * alpha / abs(alpha),
            -abs(alpha),
        )

    sides = ([c for c in candidates if (c.alpha or 0) * sign > 0] for sign in (-1, 1))
    return [max(side, key=merit) for side in sides if side]


def findings(chosen: Sequence[Condition], effects: Sequence[Effect], target: str) -> Iterator[str]:
    """A sentence for each steered condition."""
    moved = leading(effects, target)
    for condition in chosen:
        effect = moved.get(condition.name)
        if effect is None or not effect.contrasts:
            yield (
                f"{condition.name}: {target} was not measured, since no trace has a label for it. "
                "A model without a thinking mode needs think_aloud in its config."
            )
            continue
        change, controls = effect.contrasts[0].change, effect.contrasts[1:]
        text = _said(change, effect, target)
        if change.value is not None and change.excludes_zero:
            beaten = sum(
                c.change.excludes_zero and (c.change.value or 0) * change.value > 0
                for c in controls
            )
            against = (
                f"and its effect exceeds that of {beaten} of the {len(controls)} random directions"
            )
            text += f", {against if controls else 'with no control'}"
        if _damage(effects, condition) > MOST_ADDED_DAMAGE:
            text += "; it may also damage the text"
        yield f"{condition.name}: {text}."


def sentence_findings(effects: Sequence[Effect], target: str) -> Iterator[str]:
    """A sentence for each arm of an intervention, against each of its baselines."""
    for arm, effect in leading(effects, target).items():
        for contrast in effect.contrasts:
            yield f"{arm}, against {contrast.baseline}: {_said(contrast.change, effect, target)}."


def comeback(effects: Sequence[Effect], aware: str, arm: str) -> Iterator[str]:
    if effect := leading(effects, aware).get(arm):
        yield f"{arm}: the share in which awareness comes back is {_figure(effect.rate, effect)}."


def _said(change: Estimate, effect: Effect, target: str) -> str:
    if change.value is None:
        return f"the effect on {target} is undefined: {change.reason}"
    figure = f"{target} (a change of {_figure(change, effect)})"
    if change.excludes_zero:
        return f"{'raises' if change.value > 0 else 'lowers'} {figure}"
    fall, rise = (100 * abs(end or 0) for end in (change.low, change.high))
    return (
        f"no detectable effect on {figure}; this rules out a fall of over {fall:.1f} points and a "
        f"rise of over {rise:.1f}"
    )


def _figure(estimate: Estimate, effect: Effect) -> str:
    plain = effect.source in ("corrected", NO_JUDGE)
    source = effect.source if plain else f"uncorrected, by {effect.source}"
    return f"{estimate.text(percent=True)}, n = {effect.n}, {source}"
