"""The models that a stage mixes. Each is fitted for all chains at once, from labels or from sums."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from scalecat.learn.held_out import Chains
from scalecat.learn.pool import PoolSums
from scalecat.learn.scores import F, Rows, Stage
from scalecat.runtime.blocks import stack

TERM_RIDGE = 0.3
DENSE_RIDGE = 1.0
LABEL_WEIGHT = 10.0  # a labelled document counts as this many of the pool
SMOOTHING = 0.5  # the background's share in each class's distribution of terms
SHRINKAGE = 0.3


def term_ridge(X: sparse.csr_matrix, chains: Chains) -> Stage:
    """Ridge regression on the labelled terms with balanced classes, by conjugate gradients in the dual."""
    n_rows, n_chains, n_classes = chains.targets.shape
    used = X[:, np.unique(X.indices)]
    root = np.repeat(np.sqrt(chains.balance), n_classes, axis=1)
    residual = root * chains.targets.reshape(n_rows, -1)
    dual, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0)
    for _ in range(40):
        weighted = root * direction
        image = root * (used @ (used.T @ weighted) + weighted.sum(axis=0)) + F(TERM_RIDGE) * direction
        step = size / ((direction * image).sum(axis=0) + F(1e-20))
        dual, residual = dual + step * direction, residual - step * image
        size, before = (residual**2).sum(axis=0), size
        if size.max() < 1e-5 * n_rows / n_classes:
            break
        direction = residual + size / (before + F(1e-20)) * direction
    dual *= root
    return Stage(dual.sum(axis=0).reshape(n_chains, n_classes), terms=X.T @ dual)


def dense_ridge(V: np.ndarray, chains: Chains) -> Stage:
    """Ridge regression on the labelled dense view with balanced classes."""
    constant = 3  # a large one leaves the intercept almost free
    V = np.column_stack([V, np.full(len(V), constant, F)])
    penalty = DENSE_RIDGE * np.eye(V.shape[1])
    solved = [np.linalg.solve((V.T * w) @ V + penalty, (V.T * w) @ chains.targets[:, 0]) for w in chains.balance.T]
    weights = np.hstack(solved).astype(F)
    return Stage(constant * weights[-1].reshape(len(solved), -1), dense=weights[:-1])


def naive_bayes(pool: PoolSums, labelled: Rows, chains: Chains) -> Stage:
    """Smoothed towards a background distribution, so that small classes are smoothed no more than large."""
    _, n_chains, n_classes = chains.targets.shape
    counts = pool.terms + labelled.terms.T @ (F(LABEL_WEIGHT) * chains.targets.reshape(len(labelled), -1))
    np.maximum(counts, 0, out=counts)
    total = counts[:, :n_classes].sum(axis=1)
    background = F(SMOOTHING / 2) * (total / max(total.sum(), F(1e-9)) + F(1 / len(total)))
    counts *= F(1 - SMOOTHING) / (counts.sum(axis=0) + F(1e-9))
    counts /= background[:, None]
    return Stage(np.zeros((n_chains, n_classes), F), terms=np.log1p(counts, out=counts))


def discriminant(pool: PoolSums, labelled: Rows, chains: Chains) -> Stage:
    """Linear discriminant analysis of the dense view, with a shrunken covariance."""
    _, n_chains, n_classes = chains.targets.shape
    weights, biases = [], []
    for chain in range(n_chains):
        own = slice(chain * n_classes, (chain + 1) * n_classes)
        targets, seen = LABEL_WEIGHT * chains.targets[:, chain], labelled.dense[chains.seen[:, chain]]
        sums, sizes = pool.dense[:, own] + labelled.dense.T @ targets, pool.sizes[own] + targets.sum(axis=0)
        means = sums / sizes
        within = (pool.gram + LABEL_WEIGHT * seen.T @ seen - sums @ means.T) / sizes.sum()
        ridge = SHRINKAGE * np.trace(within) / max(len(within), 1) + 1e-6
        weights.append(np.linalg.solve(within + ridge * np.eye(len(within)), means))
        biases.append(-(weights[-1] * means).sum(axis=0) / 2)
    return Stage(np.array(biases, F), dense=np.hstack(weights).astype(F))


def fit_classifier(classifier: Any, parts: list[Rows], codes: np.ndarray, n_classes: int) -> Stage:
    """A clone per chain. `codes` has a column per chain, with -1 for the rows that it must not see."""
    X = stack([part.for_classifier for part in parts])
    fitted = [clone(classifier).fit(X[column >= 0], column[column >= 0]) for column in codes.T]
    return Stage(np.zeros((len(fitted), n_classes), F), classifiers=[(1.0, fitted)])
