"""Has a rater changed by more than it varies by itself? A permutation test on its repeated answers.

If nothing changed, a unit's answers are exchangeable: any one of them might have been the first.
The test puts a random one in the first place, and compares several totals with the real ones, by
their largest |z| (Westfall and Young, 1993).

A review oversamples traces by their first answer, so chance errors are commoner there than in any
later one. An answer is therefore put first in proportion to the chance of review that it gives.
"""

import numpy as np

from tracejury.stats.estimate import Floats, Ints

_DRAWS = 4000
_MOST_UNITS = 2000
_LEVELS = (0.005, 0.005, 0.005, 0.005, 0.025)
"""For each round of new answers. Together they are under 5%."""
ROUNDS = len(_LEVELS)
_FEWEST_CHANGES = 3
_HOPELESS = 0.25


def drift_p_value(
    answers: Ints, truth: Ints, weight: Floats, outcomes: int, *, ordinal: bool = False
) -> float:
    """`answers` is (unit, occasion), with the first occasion under test, and below 0 for no label.

    `truth` sorts the units, and `weight` is one over each one's chance of being among them.
    """
    answers = np.where(answers < 0, outcomes, answers)
    chances = _chances(answers, truth, weight, outcomes + 1)
    rng = np.random.default_rng(0)
    varying = rng.permutation(np.flatnonzero(np.ptp(answers, axis=1)))[:_MOST_UNITS]
    if not len(varying):
        return 1.0
    answers, chances = answers[varying], chances[varying]
    totals = _amounts(answers, truth[varying], outcomes, ordinal)

    luck = rng.random((_DRAWS, len(answers)))
    first = sum(luck > edge for edge in chances.cumsum(1).T[:-1])
    drawn = sum((first == each) @ totals[:, each] for each in range(answers.shape[1]))
    means = np.einsum("uo,uot->ut", chances, totals)
    variance = np.einsum("uo,uot->t", chances, (totals - means[:, None]) ** 2)

    def largest_z(sums: Floats) -> Floats:
        return np.asarray((np.abs(sums - means.sum(0)) / np.sqrt(variance + 1e-9)).max(-1))

    as_extreme = largest_z(np.asarray(drawn)) >= largest_z(totals[:, 0].sum(0)) - 1e-6
    return float((1 + as_extreme.sum()) / (1 + _DRAWS))


def has_drifted(p_value: float, changes: int, rounds: int) -> bool | None:
    """After so many rounds of new answers. None if another round is needed to tell."""
    if p_value <= _LEVELS[rounds - 1]:
        return True
    is_hopeless = changes < _FEWEST_CHANGES or (rounds > 1 and p_value > _HOPELESS)
    return False if is_hopeless or rounds == ROUNDS else None


def _chances(answers: Ints, truth: Ints, weight: Floats, width: int) -> Floats:
    """(unit, occasion). A pair of truth and first answer has the chance n / N of review."""
    counts, sizes = np.zeros((2, truth.max() + 1, width))
    np.add.at(counts, (truth, answers[:, 0]), 1)
    np.add.at(sizes, (truth, answers[:, 0]), weight)
    chance = np.full(counts.shape, len(weight) / weight.sum())
    np.divide(counts.sum(0), sizes.sum(0), out=chance, where=counts.any(0))
    np.divide(counts, sizes, out=chance, where=counts > 0)
    own = chance[truth[:, None], answers]
    return np.asarray(own / own.sum(1, keepdims=True))


def _amounts(answers: Ints, truth: Ints, outcomes: int, ordinal: bool) -> Floats:
    """(unit, occasion, total): what each answer would add to each total, if it were the first."""
    has_label, reference = answers < outcomes, truth[:, None]
    alike = (answers[:, :, None] == answers[:, None, :]).sum(-1)
    if outcomes == 2:  # recall, and false alarms
        own = [(answers == 1) & (reference == side) for side in (0, 1)]
    elif ordinal:
        off = (answers - reference) * has_label
        own = [off, np.abs(off)]
    else:
        own = [answers == reference, *(answers == each for each in range(outcomes))]
    return np.stack([has_label, alike, *own], axis=-1).astype(np.float64)
