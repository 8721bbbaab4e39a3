"""Matrices with a row per term and a column per chain and class. With very many classes they are kept sparse."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from scalecat.linalg.types import Block

MOST_DENSE = 2**25  # entries
CLASSES_PER_TERM = 32  # that a sparse matrix keeps in each chain
TERMS_AT_ONCE = 2048


def fits_dense(n_terms: int, shape: tuple[int, int]) -> bool:
    return n_terms * shape[0] * shape[1] <= MOST_DENSE or shape[1] <= 2 * CLASSES_PER_TERM


def term_weights(rows_of: Callable[[slice], np.ndarray], n_terms: int, shape: tuple[int, int]) -> Block:
    """The matrix whose rows `rows_of` gives. If it is too large, each term keeps the classes that it favours most."""
    if fits_dense(n_terms, shape):
        return rows_of(slice(n_terms))
    parts = []
    for start in range(0, n_terms, TERMS_AT_ONCE):
        weights = rows_of(slice(start, start + TERMS_AT_ONCE)).reshape(-1, *shape)
        floor = np.partition(weights, -CLASSES_PER_TERM - 1, axis=2)[:, :, -CLASSES_PER_TERM - 1, None]
        parts.append(sparse.csr_matrix(np.maximum(weights - floor, 0).reshape(len(weights), -1)))
    return sparse.vstack(parts, format="csr")
