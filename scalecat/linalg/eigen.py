"""Leading eigenvectors of a symmetric matrix that is known only through products, each a pass over data."""

from collections.abc import Callable

import numpy as np

from scalecat.linalg.products import PANEL

Operator = Callable[[np.ndarray], np.ndarray]
OVERSAMPLING = 10


def block_width(count: int) -> int:
    """How many vectors to iterate on for `count` eigenpairs."""
    return -(-(count + OVERSAMPLING) // PANEL) * PANEL


def descending_eigh(matrix: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """The eigenpairs whose value is above `noise` times the largest in size, largest first."""
    values, vectors = np.linalg.eigh(((matrix + matrix.T) / 2).astype(np.float64))
    kept = np.flatnonzero(values > noise * np.abs(values).max(initial=0))[::-1]
    return values[kept], vectors[:, kept]


def rounding(dtype: np.dtype) -> float:
    """The share of the largest eigenvalue below which another cannot be told from zero."""
    return 10 * float(np.finfo(dtype).eps)


def orthonormal(A: np.ndarray) -> np.ndarray:
    """A basis of A's columns, through their Gram matrix: two products, where QR takes many times longer."""
    gram = A.T @ A
    scale = 1 / np.sqrt(np.maximum(np.diag(gram), np.finfo(A.dtype).tiny))
    values, vectors = descending_eigh(gram * scale * scale[:, None], 10 * rounding(A.dtype))
    return A @ (scale[:, None] * vectors / np.sqrt(values)).astype(A.dtype)


def krylov(
    operator: Operator, start: np.ndarray, passes: int, settled: Callable[[np.ndarray, np.ndarray], bool] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A nearly orthonormal basis Q of [start, A start, A² start, ...], and A Q. Ends early once `settled(Q, A Q)`."""
    Q, Y = (np.empty((start.shape[1] * passes, len(start)), start.dtype).T for _ in range(2))
    block, size = orthonormal(start), 0
    for remaining in reversed(range(passes)):
        if block.shape[1] == 0:
            break
        image = operator(block)
        new = slice(size, size := size + block.shape[1])
        Q[:, new], Y[:, new] = block, image
        if settled is not None and settled(Q[:, :size], Y[:, :size]):
            break
        if remaining:
            block = orthonormal(image - Q[:, :size] @ (Q[:, :size].T @ image))
            # Where the image added nothing, what is left is rounding error and leans on Q again.
            if np.abs(overlap := Q[:, :size].T @ block).max(initial=0) > 10 * rounding(Q.dtype):
                block = orthonormal(block - Q[:, :size] @ overlap)
    return Q[:, :size], Y[:, :size]


def nystrom_eigenpairs(Q: np.ndarray, Y: np.ndarray, count: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Leading eigenpairs of Y (QᵀY)⁻¹ Yᵀ, for Y = A Q and A positive semi-definite.

    These lie in the span of Y, not of Q, which is worth about one more pass.
    """
    values, vectors = descending_eigh(Q.T @ Y, noise)
    root = Y @ (vectors / np.sqrt(values)).astype(Y.dtype)
    values, vectors = descending_eigh(root.T @ root, noise)
    return values[:count], root @ (vectors / np.sqrt(values))[:, :count].astype(Y.dtype)


def leading_signs(vectors: np.ndarray) -> np.ndarray:
    """The factors that make each column's largest entry positive, as scikit-learn has it."""
    return np.where(vectors.max(axis=0) >= -vectors.min(axis=0), 1, -1).astype(vectors.dtype)
