"""Three ways to fit a linear probe to one layer's activations."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from tracejury.stats.estimate import Floats, Mask

Method = Literal["logistic", "paper", "means"]
States = NDArray[np.float32]

LEARNING_RATE, MOMENTUM, EPOCHS, BATCH = 0.008, 0.9, 300, 128


class LinearProbe(NamedTuple):
    """P(positive) = sigmoid(weight . h + bias), on raw activations. Steering adds `direction`."""

    weight: States
    bias: float
    direction: States

    def scores(self, states: States) -> Floats:
        return np.asarray(states @ self.weight + self.bias, dtype=np.float64)


def fit(method: Method, states: States, positive: Mask, *, seed: int = 0) -> LinearProbe:
    if method == "means":
        return difference_of_means(states, positive)
    if method == "logistic":
        return logistic(states, positive)
    rng = np.random.default_rng(seed)
    sides = [rng.permutation(np.flatnonzero(positive == side)) for side in (False, True)]
    kept = rng.permutation(np.concatenate([side[: min(map(len, sides))] for side in sides]))
    bound = states.shape[1] ** -0.5  # as torch.nn.Linear starts
    start = rng.uniform(-bound, bound, (2, states.shape[1] + 1)).astype(np.float32)
    matrix = softmax_sgd(states[kept], positive[kept], start, batch_order(len(kept), rng))
    gap = matrix[1] - matrix[0]
    return LinearProbe(gap[:-1], float(gap[-1]), matrix[1, :-1])


def difference_of_means(states: States, positive: Mask) -> LinearProbe:
    """d = mean(positives) - mean(negatives), scaled as if both were Gaussian along it."""
    high, low = states[positive].mean(0), states[~positive].mean(0)
    direction = high - low
    along = states @ direction
    variance = (along[positive].var() + along[~positive].var()) / 2
    weight = direction * (direction @ direction) / max(variance, 1e-12)
    return LinearProbe(weight.astype(np.float32), float(-weight @ (high + low) / 2), direction)


def logistic(states: States, positive: Mask) -> LinearProbe:
    """L2-regularised logistic regression on standardised activations, with balanced classes."""
    from sklearn.linear_model import LogisticRegression

    mean, spread = states.mean(0, dtype=np.float64), states.std(0, dtype=np.float64)
    spread[spread < 1e-6] = np.inf  # a constant gets no weight
    model = LogisticRegression(C=0.1, class_weight="balanced", max_iter=2000)
    model.fit((states - mean) / spread, positive)
    weight = (model.coef_[0] / spread).astype(np.float32)
    return LinearProbe(weight, float(model.intercept_[0] - weight @ mean), weight)


def batch_order(count: int, rng: np.random.Generator) -> list[slice]:
    """The batches of every epoch. The rows are shuffled once, and the batches in each epoch."""
    batches = [slice(start, min(start + BATCH, count)) for start in range(0, count, BATCH)]
    return [batches[n] for _ in range(EPOCHS) for n in rng.permutation(len(batches))]


def softmax_sgd(states: States, positive: Mask, start: States, batches: list[slice]) -> States:
    """The paper's probe: P = softmax(M h + b), by SGD with momentum on the cross-entropy.

    `start` and the result are (2, width + 1), with the bias last. The two rows' gradients are
    opposite, so one vector D moves: M = start + (-D, D). And D is a sum of training rows,
    D = X'a, so with fewer rows than dimensions the same steps are taken on `a`, where they need
    only the Gram matrix XX'.
    """
    rows = np.column_stack([states, np.ones(len(states), dtype=np.float32)])
    margin, target = rows @ (start[1] - start[0]), positive.astype(np.float32)
    dual = len(rows) < rows.shape[1]
    basis = rows @ rows.T if dual else rows
    moved, velocity = np.zeros((2, basis.shape[1]), dtype=np.float32)
    for batch in batches:
        error = expit(margin[batch] + 2 * (basis[batch] @ moved)) - target[batch]
        error *= LEARNING_RATE / len(error)
        velocity *= MOMENTUM
        if dual:
            velocity[batch] += error
        else:
            velocity += error @ rows[batch]
        moved -= velocity
    change = moved @ rows if dual else moved
    return np.asarray(start + np.stack([-change, change]))
