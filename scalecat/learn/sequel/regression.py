"""Ridge and logistic regression on the terms, for many columns of targets at once.

scikit-learn's logistic regression takes neither soft labels nor folds, and works in float64, which is
ten times slower here.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse
from scipy.special import expit

from scalecat.features.views import TERMS
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.model import Rows, Stage
from scalecat.linalg import products

LONGEST_MOVE = 6.0  # of any score in one step
Product = Callable[[np.ndarray], np.ndarray]


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right) + np.float32(1e-20)


def solve(
    times: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, steps: int, scale: np.ndarray | float = 1.0
) -> np.ndarray:
    """Each column `x` of the result has `times(x)` near that column of `targets`. `scale` is the preconditioner."""
    solution, residual, direction = np.zeros_like(targets), targets.copy(), scale * targets
    size = first = _inner(residual, direction)
    for _ in range(steps):
        image = times(direction)
        step = size / _inner(direction, image)
        solution += step * direction
        residual -= step * image
        scaled = scale * residual
        size, before = _inner(residual, scaled), size
        if size.max(initial=0) < 1e-7 * first.mean():
            break
        direction = scaled + size / before * direction
    return solution


def ridge(
    X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray, variances: np.ndarray, steps: int = 10
) -> np.ndarray:
    """A regression per column of `targets`, each with its own `weights` of rows and prior `variances` of terms."""

    def gradients(errors: np.ndarray) -> np.ndarray:
        return products.dense(products.transposed_times(X, products.prepared(weights * errors, X)))

    def hessian_times(direction: np.ndarray) -> np.ndarray:
        return gradients(products.dense(products.times(X, products.prepared(direction, X)))) + penalty * direction

    penalty = 1 / (variances + np.float32(1e-6))
    return solve(hessian_times, gradients(targets), steps, 1 / (X.power(2).T @ weights + penalty))


def _per_fold(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ijk,ijk->j", left, right)[:, None]


def fit_logistic(
    times: Product,
    transposed_times: Product,
    targets: np.ndarray,
    usage: np.ndarray,
    ridge: float,
    trials: np.ndarray | None = None,
    steps: int = 20,
) -> np.ndarray:
    """Weights of shape (features, folds, classes), by conjugate gradients with Newton's step length.

    The two products are those of the feature matrix, and take and give arrays of shape (..., folds, classes).
    `targets` has a row per document, which sums to the document's weight. `usage` is each feature's sum of squares.
    With `trials`, the documents' weights of shape (rows, folds, 1), each class is a yes or no of its own.
    """
    counts = targets.sum(axis=2, keepdims=True) if trials is None else trials
    scale = (1 / (usage / 8 + ridge)).astype(np.float32)[:, None, None]
    weights, scores = np.zeros((len(usage), *targets.shape[1:]), np.float32), np.zeros_like(targets)
    direction, last_gradient, last_size = np.zeros_like(weights), np.zeros_like(weights), np.float32(1)
    for _ in range(steps):
        probabilities = softmax(scores) if trials is None else expit(scores)
        expected = probabilities * counts
        gradient = transposed_times(expected - targets) + np.float32(ridge) * weights
        scaled = scale * gradient
        size = _per_fold(gradient, scaled)
        direction = np.maximum((size - _per_fold(last_gradient, scaled)) / last_size, 0) * direction - scaled
        last_gradient, last_size = gradient, size + np.float32(1e-20)

        change = times(direction)
        if trials is None:
            centred = change - np.einsum("ijk,ijk->ij", probabilities, change)[..., None]
        else:
            centred, expected = np.abs(change), expected * (1 - probabilities)
        curvature = _per_fold(expected, centred * centred) + ridge * _per_fold(direction, direction)
        step = -_per_fold(gradient, direction) / (curvature + np.float32(1e-20))
        # Where probabilities are near 0 or 1 the loss is almost straight, and Newton's step is far too long.
        reach = np.abs(step) * np.maximum(centred.max(axis=(0, 2)), 1e-9)[:, None]
        step *= np.minimum(1, LONGEST_MOVE / np.maximum(reach, 1e-9))
        weights += step * direction
        scores += step * change
    return weights


def fit_stage(
    rows: Rows,
    targets: np.ndarray,
    term_table: np.ndarray | None,
    dense: Mapping[str, float],
    trials: np.ndarray | None = None,
) -> Stage:
    """Logistic regression on the terms, a constant, and the `dense` views, each of the length given.

    A term's weights are its own plus a linear function of its pretrained vector, so synonyms share what is learnt.
    """
    X, n_terms = rows[TERMS], rows[TERMS].shape[1]
    table = np.zeros((0, 0), np.float32) if term_table is None else np.float32(constants.SHARING) * term_table
    columns = [np.float32(length) * rows[view] for view, length in dense.items()]
    others = np.hstack([*columns, np.ones((len(rows), 1), np.float32)])
    first_other = n_terms + table.shape[1]

    def on_terms(flat: np.ndarray) -> np.ndarray:
        weights = flat[:n_terms].copy()
        weights[: len(table)] += table @ flat[n_terms:first_other]
        return weights

    def scores(parameters: np.ndarray) -> np.ndarray:
        flat = parameters.reshape(len(parameters), -1)
        product = products.dense(products.times(X, products.prepared(on_terms(flat), X)))
        product += others @ flat[first_other:] if dense else flat[-1]
        return product.reshape(targets.shape)

    def gradients(errors: np.ndarray) -> np.ndarray:
        errors = errors.reshape(len(errors), -1)
        of_terms = products.dense(products.transposed_times(X, products.prepared(errors, X)))
        stacked = np.vstack([of_terms, table.T @ of_terms[: len(table)], others.T @ errors])
        return stacked.reshape(-1, *targets.shape[1:])

    counts = (targets if trials is None else trials)[:, 0].sum(axis=1)
    usage = sparse.csr_matrix(X).power(2).T @ counts
    usage = np.concatenate([usage, usage[: len(table)] @ table**2, counts @ others**2])
    parameters = fit_logistic(scores, gradients, targets, usage, constants.LOGISTIC_RIDGE, trials)
    flat = parameters.reshape(len(parameters), -1)
    weights, start = {TERMS: on_terms(flat)}, first_other
    for view, length in dense.items():
        weights[view] = np.float32(length) * flat[start : start + rows[view].shape[1]]
        start += rows[view].shape[1]
    return Stage(parameters[-1], weights)
