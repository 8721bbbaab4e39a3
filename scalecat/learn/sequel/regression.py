"""Ridge and logistic regression on the terms, for many columns of targets at once.

scikit-learn's logistic regression takes neither soft labels nor folds, and works in float64, which is
ten times slower here.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.special import expit

from scalecat.features.views import TERMS
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.model import Rows, Stage
from scalecat.linalg import products

LOGISTIC_STEPS = 20
LONGEST_MOVE = 6.0  # of any score in one step
Product = Callable[[np.ndarray], np.ndarray]


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right) + np.float32(1e-20)


def solve(times: Product, targets: np.ndarray, steps: int, scale: np.ndarray | float = 1.0) -> np.ndarray:
    """Conjugate gradients: `times` of the result is near `targets`, column by column. `scale` preconditions."""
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


def _product(X: sparse.csr_matrix, W: np.ndarray) -> np.ndarray:
    return products.dense(products.times(X, products.prepared(W, X)))


def _transposed_product(X: sparse.csr_matrix, W: np.ndarray) -> np.ndarray:
    return products.dense(products.transposed_times(X, products.prepared(W, X)))


def ridge(
    X: sparse.csr_matrix, targets: np.ndarray, weights: np.ndarray, variances: np.ndarray, steps: int = 10
) -> np.ndarray:
    """A regression per column of `targets`, each with its own `weights` of rows and prior `variances` of terms."""
    penalty = 1 / (variances + np.float32(1e-6))

    def hessian_times(direction: np.ndarray) -> np.ndarray:
        return _transposed_product(X, weights * _product(X, direction)) + penalty * direction

    gradient = _transposed_product(X, weights * targets)
    return solve(hessian_times, gradient, steps, 1 / (X.power(2).T @ weights + penalty))


def _per_fold(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ijk,ijk->j", left, right)[:, None]


def fit_logistic(
    rows: Rows, targets: np.ndarray, term_table: np.ndarray | None = None, trials: np.ndarray | None = None
) -> Stage:
    """Logistic regression on all views of the `rows` and a constant, by conjugate gradients with Newton's step length.

    `targets` has the shape (rows, folds, classes), and sums to each document's weight. With `trials`, which are those
    weights in the shape (rows, folds, 1), each class is a yes or no of its own.
    A term's weights are its own plus a linear function of its pretrained vector, so synonyms share what is learnt.
    """
    X, n_terms, shape = sparse.csr_matrix(rows[TERMS]), rows[TERMS].shape[1], targets.shape[1:]
    table = np.zeros((0, 0), np.float32) if term_table is None else np.float32(constants.SHARING) * term_table
    dense_views = {view: block for view, block in rows.views.items() if view != TERMS}
    others = np.hstack([*dense_views.values(), np.ones((len(rows), 1), np.float32)])
    first_other = n_terms + table.shape[1]  # The features are the terms, their vectors, and the others.

    def on_terms(flat: np.ndarray) -> np.ndarray:
        weights = flat[:n_terms].copy()
        weights[: len(table)] += table @ flat[n_terms:first_other]
        return weights

    def times(weights: np.ndarray) -> np.ndarray:
        flat = weights.reshape(len(weights), -1)
        product = _product(X, on_terms(flat))
        product += others @ flat[first_other:] if dense_views else flat[-1]
        return product.reshape(targets.shape)

    def transposed_times(errors: np.ndarray) -> np.ndarray:
        errors = errors.reshape(len(errors), -1)
        of_terms = _transposed_product(X, errors)
        return np.vstack([of_terms, table.T @ of_terms[: len(table)], others.T @ errors]).reshape(-1, *shape)

    counts, ridge = targets.sum(axis=2, keepdims=True) if trials is None else trials, constants.LOGISTIC_RIDGE
    in_first_fold = counts[:, 0].sum(axis=1)
    usage = X.power(2).T @ in_first_fold  # each feature's sum of squares
    usage = np.concatenate([usage, usage[: len(table)] @ table**2, in_first_fold @ others**2])
    scale = (1 / (usage / 8 + ridge)).astype(np.float32)[:, None, None]
    weights, scores = np.zeros((len(usage), *shape), np.float32), np.zeros_like(targets)
    direction, last_gradient, last_size = np.zeros_like(weights), np.zeros_like(weights), np.float32(1)
    for _ in range(LOGISTIC_STEPS):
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

    flat, ends = weights.reshape(len(weights), -1), np.cumsum([block.shape[1] for block in dense_views.values()])
    return Stage(weights[-1], {TERMS: on_terms(flat), **dict(zip(dense_views, np.split(flat[first_other:], ends)))})
