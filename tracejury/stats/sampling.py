"""Draws stratified samples, plain or adaptive, in which every unit has a known chance above zero.

The model decides only how narrow an interval is. `layers` keeps estimates unbiased under any model.
"""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse

from tracejury.stats.codes import compact
from tracejury.stats.estimate import Floats, Ints
from tracejury.stats.text_classifier import Examples, Linear, fit
from tracejury.stats.text_features import WIDTH, Features


def allocate(sizes: Ints, total: int, claims: Floats | None = None) -> Ints:
    """n_h proportional to the `claims`, or else to sqrt(N_h), with 1 <= n_h <= N_h.

    The root lies between proportional allocation, which is best for an overall rate, and equal
    allocation, which is best for studying the small strata where judges disagree.
    """
    taken = np.minimum(sizes, 1)
    if total < taken.sum():
        raise ValueError("there are more strata than units to draw")
    # Sainte-Laguë: each further seat goes to the stratum with the highest claim / (n + 1/2).
    spare = np.minimum(sizes, total) - taken
    owner = np.repeat(np.arange(len(sizes)), spare)
    held = np.arange(len(owner)) - np.repeat(np.cumsum(spare) - spare, spare) + 1
    claim = (np.sqrt(sizes) if claims is None else claims)[owner] / (held + 0.5)
    winners = owner[np.argsort(-claim, kind="stable")[: total - taken.sum()]]
    return np.asarray(taken + np.bincount(winners, minlength=len(sizes)))


def chances(strata: Ints, size: int, claims: Floats | None = None) -> Floats:
    """Each unit's chance n_h / N_h of being in a sample of this size."""
    sizes = np.bincount(strata)
    return np.asarray(allocate(sizes, size, claims) / sizes)[strata]


def draw(strata: Ints, size: int, rng: np.random.Generator, claims: Floats | None = None) -> Ints:
    """The drawn units, shuffled so that their order hides their strata."""
    sizes = np.bincount(strata)
    order = np.lexsort((rng.random(len(strata)), strata))
    rank = np.arange(len(strata)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return rng.permutation(order[rank < np.repeat(allocate(sizes, size, claims), sizes)])


FOLDS = 3
"""Also the fewest answers on each side that can be learned from."""

_FLOOR = 0.06
_MOST_STRATA = 10
_TARGET = 4.0  # so that a ridge's margins are about as large as log odds

_Reader = tuple[Floats, Callable[[Features], Floats]]
"""Each answered text's margin by a fit that lacked it, and what gives other texts theirs."""


def predict(
    answers: Examples, opinions: Floats, others: Iterable[tuple[Features, Floats]]
) -> Floats:
    """The probability that each of the `others` is positive, from its text and the judges.

    `opinions` is (text, opinion), such as each judge's side. A logistic regression weighs them and
    the text's margins. It sees those held out, so a text that says nothing gets no weight.
    """
    from sklearn.linear_model import LogisticRegression  # slow to import

    readers = [_whole_text(answers)]
    if answers.marked is not None and answers.marked.any():
        readers.append(_best_sentence(answers))
    held_out, reads = zip(*readers, strict=True)
    model = LogisticRegression(solver="liblinear", intercept_scaling=10, random_state=0)
    model.fit(np.column_stack([*held_out, opinions]), answers.positive)
    rows = (np.column_stack([*(read(texts) for read in reads), said]) for texts, said in others)
    return np.concatenate([model.predict_proba(each)[:, 1] for each in rows])


def _whole_text(answers: Examples) -> _Reader:
    """Ridge regression, since it leaves each of a few answers out in closed form.

    With H = (X X' + 1 + I)^-1 and a = H y, the weights are X' a, the intercept is sum(a), and the
    margin of text i without its own answer is y_i - a_i / H_ii.
    """
    rows, y = answers.features.whole, np.where(answers.positive, _TARGET, -_TARGET)
    columns, column = np.unique(rows.indices, return_inverse=True)
    x = sparse.csr_array((rows.data, column, rows.indptr), shape=(len(y), len(columns)))
    inverse = np.linalg.inv((x @ x.T).toarray() + 1 + np.eye(len(y)))
    dual, weight = inverse @ y, np.zeros(WIDTH, np.float32)
    weight[columns] = dual @ x
    linear = Linear(weight, float(dual.sum()))
    return y - dual / np.diag(inverse), lambda texts: linear.margins(texts.whole)


def _best_sentence(answers: Examples) -> _Reader:
    """As a learned judge reads a text, from the sentences that are marked as evidence."""
    fold = np.argsort(np.argsort(answers.positive, kind="stable")) % FOLDS
    scorers = [fit(answers, fold != each) for each in range(FOLDS)]

    def margins(texts: Features) -> Floats:
        return np.stack([scorer.margins(texts)[:, 1] for scorer in scorers])

    held_out = margins(answers.features)[fold, np.arange(len(fold))]
    return held_out, lambda texts: np.asarray(margins(texts).mean(0))


def cut(probability: Floats, part: Ints, size: int) -> tuple[Ints, Floats]:
    """Each unit's stratum, and each stratum's claim on a sample of this size.

    The parts share the sample as plain strata do. Each is sorted by p, and cut into strata of equal
    total sqrt(p (1 - p)) + 0.06. The first term is Neyman's allocation. The second mixes in uniform
    draws, so that a unit of which the model is wrongly sure still has a fair chance.
    """
    spread = np.sqrt(probability * (1 - probability)) + _FLOOR
    rank, claim = np.zeros(len(part), np.int64), np.zeros(len(part))
    for each, draws in enumerate(allocate(np.bincount(part), size)):
        own = np.flatnonzero(part == each)
        own = own[np.argsort(probability[own], kind="stable")]
        share = spread[own] / spread[own].sum()
        # Ten draws a stratum; or as few as four, since one stratum alone is a uniform sample.
        count = np.clip(max(draws // 10, min(draws // 4, 4)), 1, _MOST_STRATA)
        rank[own], claim[own] = (share.cumsum() - share / 2) * count, share * draws
    strata = compact(part * _MOST_STRATA + rank)[1]
    return strata, np.asarray(np.bincount(strata, claim))
