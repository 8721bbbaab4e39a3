"""Randomized PCA of row blocks, centred implicitly."""

from functools import partial

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from scalecat.linalg.eigen import block_width, descending_eigh, krylov, leading_signs, nystrom_eigenpairs, rounding
from scalecat.linalg.products import Operand, dense, prepared, times, transposed_times
from scalecat.linalg.types import Block, Seed, is_sparse
from scalecat.reduce.base import Projection, Reducer, generator_from, project_linearly
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.memory import require_memory
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.workspace import remembered


def column_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sum and sum of squares."""
    if not is_sparse(block):
        return block.sum(axis=0, dtype=np.float64), np.square(block, dtype=np.float64).sum(axis=0)
    columns, values = block.indices.astype(np.intp), block.data.astype(np.float64)
    return np.bincount(columns, values, block.shape[1]), np.bincount(columns, values**2, block.shape[1])


def moments(stage: str, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. One pass."""
    sums, squares = reduce_blocks(stage, column_sums, [X.blocks])
    mean = sums / X.shape[0]
    return mean, np.maximum(squares / X.shape[0] - mean**2, 0)


def scatter_times(block: Block, W: Operand | None, shift: np.ndarray | None) -> Operand:
    """`XᵀX W` for `X = block - shift`, or `XᵀX` itself without a `W`."""
    block = block if shift is None else block - shift
    if W is not None:
        return transposed_times(block, times(block, W))
    product = block.T @ block
    return product.toarray() if is_sparse(product) else product


def task_bytes(n_columns: int, width: int) -> int:
    """A worker holds the operand, its own sums and some waiting to be combined, each twice while it travels."""
    return 4 * n_columns * 12 * min(width, n_columns)


class RandomizedPCA(Reducer):
    """Principal components by randomized block Krylov iteration.

    Takes NumPy, SciPy sparse or Dask input, and never densifies it. `fit` makes one light pass for
    the means and `n_passes` more. Where there are so few columns that those passes would span them
    all, it makes one and is exact.

    Parameters
    ----------
    n_components : int
        Data of lower rank give fewer.
    n_passes : int
        Three capture 99% of the variance that exact components would on tf-idf. Use more where the
        last components themselves must be accurate.
    random_state : int, RandomState or None

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    explained_variance_ : ndarray of shape (n_components_,)
        Lower bounds, which tighten with `n_passes`.
    mean_ : ndarray of shape (n_features,)
    n_samples_ : int
    """

    stored = ("mean_", "components_", "explained_variance_", "explained_variance_ratio_")
    stage = "PCA"

    def __init__(self, n_components: int = 100, n_passes: int = 3, random_state: Seed = 0) -> None:
        self.n_components = n_components
        self.n_passes = n_passes
        self.random_state = random_state

    def check_memory(self, n_rows: int, n_columns: int) -> None:
        width = block_width(min(self.n_components, n_rows))
        span = min(n_columns, width * self.n_passes)
        per_task = task_bytes(n_columns, width)
        require_memory(
            f"PCA to {self.n_components:,} dimensions", per_task, 16 * n_columns * span + 32 * span**2, "lower --dims"
        )

    def _fit(self, X: Matrix) -> None:
        check_scalar(self.n_passes, "n_passes", (int, np.integer), min_val=1)
        (n_rows, n_columns), dtype = X.shape, X.meta.dtype
        mean, variance = moments(self.stage, X)
        self.mean_ = mean = mean.astype(dtype)
        # Dense blocks are centred outright, since a large mean would cancel their digits away.
        shift = None if sparse.issparse(X.meta) else mean

        def covariance_times(W: np.ndarray | None) -> np.ndarray:
            operand = None if W is None else prepared(W, X.meta)
            multiply = partial(reduce_blocks, self.stage, scatter_times, [X.blocks], operand, shift)
            product = remembered(self.stage, X.blocks, W, lambda: dense(multiply()))
            if shift is None:
                product -= np.outer(mean, n_rows * (mean if W is None else mean @ W))
            product /= max(n_rows - 1, 1)
            return product

        width = block_width(min(self.n_components, n_rows))
        if width * self.n_passes >= n_columns:
            values, vectors = descending_eigh(covariance_times(None), rounding(dtype))
        else:
            # Starting on the columns that vary most is worth most of a pass.
            start = generator_from(self.random_state).random((n_columns, width), dtype) - dtype.type(0.5)
            start *= (variance / max(variance.max(), 1e-300) + 1e-4).astype(dtype)[:, None]
            passes = 1 if self.n_components >= n_rows else self.n_passes
            values, vectors = nystrom_eigenpairs(
                *krylov(covariance_times, start, passes), self.n_components, rounding(dtype)
            )

        cancelled = rounding(dtype) * float(mean @ mean) if shift is None else 0.0
        self.n_components_ = min(self.n_components, n_rows - 1, int((values > cancelled).sum()))
        self.explained_variance_ = values[: self.n_components_]
        self.explained_variance_ratio_ = self.explained_variance_ * (n_rows - 1) / max(n_rows * variance.sum(), 1e-300)
        vectors = vectors[:, : self.n_components_]
        self.components_ = np.ascontiguousarray((vectors * leading_signs(vectors)).T, dtype)

    def projection(self, like: Block) -> Projection:
        return partial(project_linearly, prepared(self.components_.T, like), self.components_ @ self.mean_)
