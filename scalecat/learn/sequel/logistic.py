"""Multinomial logistic regression on soft labels, for all chains at once.

scikit-learn's takes neither soft labels nor chains, and works in float64, which is ten times slower here.
"""

from collections.abc import Callable

import numpy as np

from scalecat.learn.outcome import softmax

LONGEST_MOVE = 6.0  # of any score in one step
Product = Callable[[np.ndarray], np.ndarray]


def _per_chain(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ijk,ijk->j", left, right)[:, None]


def fit_logistic(
    times: Product, transposed_times: Product, targets: np.ndarray, usage: np.ndarray, ridge: float, steps: int
) -> np.ndarray:
    """Weights of shape (features, chains, classes), by conjugate gradients with Newton's step length.

    The two products are those of the feature matrix, and take and give arrays of shape (..., chains, classes).
    `targets` has a row per document, which sums to the document's weight. `usage` is each feature's sum of squares.
    """
    counts = targets.sum(axis=2, keepdims=True)
    scale = (1 / (usage / 8 + ridge)).astype(np.float32)[:, None, None]
    weights, scores = np.zeros((len(usage), *targets.shape[1:]), np.float32), np.zeros_like(targets)
    direction, last_slope, last_size = np.zeros_like(weights), np.zeros_like(weights), np.float32(1)
    for _ in range(steps):
        probabilities = softmax(scores)
        expected = probabilities * counts
        slope = transposed_times(expected - targets) + np.float32(ridge) * weights
        scaled = scale * slope
        size = _per_chain(slope, scaled)
        direction = np.maximum((size - _per_chain(last_slope, scaled)) / last_size, 0) * direction - scaled
        last_slope, last_size = slope, size + np.float32(1e-20)

        change = times(direction)
        centred = change - np.einsum("ijk,ijk->ij", probabilities, change)[..., None]
        curvature = _per_chain(expected, centred * centred) + ridge * _per_chain(direction, direction)
        step = -_per_chain(slope, direction) / (curvature + np.float32(1e-20))
        # Where probabilities are near 0 or 1 the loss is almost straight, and Newton's step is far too long.
        reach = np.abs(step) * np.maximum(centred.max(axis=(0, 2)), 1e-9)[:, None]
        step *= np.minimum(1, LONGEST_MOVE / np.maximum(reach, 1e-9))
        weights += step * direction
        scores += step * change
    return weights
