"""Randomized PCA of row blocks, centred implicitly."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from scalecat.linalg.compiling import compiled
from scalecat.linalg.eigen import block_width, descending_eigh, krylov, leading_signs, nystrom_eigenpairs, rounding
from scalecat.linalg.products import Operand, dense, prepared, times, transposed_times
from scalecat.linalg.types import Block, Seed, is_sparse
from scalecat.reduce.base import Projection, Reducer, generator_from
from scalecat.runtime.blocks import Blocks, side_by_side, stack, starts_of
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.memory import require_memory
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.workspace import keep, remembered

FEWEST_BLOCKS = 6
MOST_PIECES = 512  # that one task joins


def _some_rows(pair: tuple[Block, int], chosen: np.ndarray) -> Block:
    block, start = pair
    first, last = np.searchsorted(chosen, [start, start + block.shape[0]])
    return block[chosen[first:last] - start]


def thinned(stage: str, blocks: Blocks[Block], step: int, generator: np.random.Generator) -> Blocks[Block]:
    """One row at random from each run of `step` rows, whatever the blocks are. One pass.

    The few rows of each block are stored, and then joined into blocks that are no larger than the given ones.
    """
    runs = sum(blocks.rows) // step
    chosen = step * np.arange(runs) + generator.integers(step, size=runs)
    rows = np.diff(np.searchsorted(chosen, blocks.offsets))
    cut = side_by_side(blocks, starts_of(blocks)).map(_some_rows, chosen)
    cut = Blocks(cut.key, tuple(rows.tolist()), cut.sources, cut.steps, cut.graph).only(np.flatnonzero(rows).tolist())
    pieces: Blocks[Block] = keep(stage, cut, in_memory=True)

    count = len(pieces.rows)
    n_blocks = max(FEWEST_BLOCKS, math.ceil(len(rows) / step), math.ceil(count / MOST_PIECES))
    return keep(stage, pieces.in_runs(min(count, n_blocks)).map(stack), in_memory=True)


@compiled()
def _add_by_column(columns: np.ndarray, values: np.ndarray, totals: np.ndarray) -> None:
    for k in range(len(columns)):
        column, value = np.uint64(columns[k]), np.float64(values[k])
        totals[column, 0] += value
        totals[column, 1] += value * value


def column_sums(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Each column's sum and sum of squares."""
    if not is_sparse(block):
        return block.sum(axis=0, dtype=np.float64), np.square(block, dtype=np.float64).sum(axis=0)
    totals = np.zeros((block.shape[1], 2))
    _add_by_column(np.require(block.indices, requirements="W"), np.require(block.data, requirements="W"), totals)
    return totals[:, 0], totals[:, 1]


def _mean_and_variance(sums: np.ndarray, squares: np.ndarray, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    mean = sums / n_rows
    return mean, np.maximum(squares / n_rows - mean**2, 0)


def moments(stage: str, X: Matrix) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and variance. One pass."""
    return _mean_and_variance(*reduce_blocks(stage, column_sums, [X.blocks]), X.shape[0])


def scatter_times(block: Block, W: Operand | None, shift: np.ndarray | None) -> Operand:
    """`XᵀX W` for `X = block - shift`, or `XᵀX` itself without a `W`."""
    block = block if shift is None else block - shift
    if W is not None:
        return transposed_times(block, times(block, W))
    product = block.T @ block
    return product.toarray() if is_sparse(product) else product


def _sums_within(block: Block, basis: Operand, shift: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The column sums, and `ZᵀZ` for the coordinates `Z` of `block - shift` in the basis."""
    coordinates = dense(times(block if shift is None else block - shift, basis))
    return *column_sums(block), (coordinates.T @ coordinates).astype(np.float64)


def _project(W: Operand, offset: np.ndarray, block: Block) -> np.ndarray:
    """`block @ W - offset`: centred coordinates, with the block left sparse."""
    return (dense(times(block, W)) - offset).astype(block.dtype, copy=False)


def task_bytes(n_columns: int, width: int) -> int:
    """A worker holds the operand, its own sums and some waiting to be combined, each twice while it travels."""
    return 4 * n_columns * 12 * min(width, n_columns)


@dataclass(eq=False, repr=False)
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
    sample_size : int, optional
        With at least twice as many rows, those passes read only about this many, drawn at random, and
        find some more directions than are needed. One pass over all rows then gives the means, the
        variances and the best components among those directions.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
    explained_variance_ : ndarray of shape (n_components_,)
        Lower bounds, which tighten with `n_passes`.
    mean_ : ndarray of shape (n_features,)
    n_samples_ : int
    """

    n_components: int = 100
    n_passes: int = 3
    random_state: Seed = 0
    sample_size: int | None = None

    stored = ("mean_", "components_", "explained_variance_", "explained_variance_ratio_")
    stage = "PCA"

    def check_memory(self, n_rows: int, n_columns: int) -> None:
        width = block_width(min(self.n_components, n_rows))
        span = min(n_columns, width * self.n_passes)
        work, on_client = f"PCA to {self.n_components:,} dimensions", 16 * n_columns * span + 32 * span**2
        require_memory(work, task_bytes(n_columns, width), on_client, "lower --dims")

    def _fit(self, X: Matrix) -> None:
        self._check_counts("n_passes")
        (n_rows, n_columns), dtype = X.shape, X.meta.dtype
        width, step = block_width(min(self.n_components, n_rows)), 1
        if self.sample_size is not None and width * self.n_passes < n_columns:
            self._check_counts("sample_size")
            step = n_rows // max(self.sample_size, 10 * width)
        if step < 2:
            variance, values, vectors = self._iterate(X, self.n_components)
        else:
            sample = thinned(f"{self.stage} sample", X.blocks, step, generator_from(self.random_state))
            _, _, basis = self._iterate(replace(X, blocks=sample), width)
            variance, values, vectors = self._best_within(X, basis)

        cancelled = rounding(dtype) * float(self.mean_ @ self.mean_) if sparse.issparse(X.meta) else 0.0
        self.n_components_ = min(self.n_components, n_rows - 1, int((values > cancelled).sum()))
        self.explained_variance_ = values[: self.n_components_]
        self.explained_variance_ratio_ = self.explained_variance_ * (n_rows - 1) / max(n_rows * variance.sum(), 1e-300)
        vectors = vectors[:, : self.n_components_]
        self.components_ = np.ascontiguousarray((vectors * leading_signs(vectors)).T, dtype)

    def _iterate(self, X: Matrix, count: int) -> tuple[np.ndarray, ...]:
        """Sets `mean_`. Gives the columns' variances, and at least `count` leading eigenpairs if the rank allows."""
        (n_rows, n_columns), dtype = X.shape, X.meta.dtype
        mean, variance = moments(self.stage, X)
        self.mean_ = mean = mean.astype(dtype)
        # Dense blocks are centred outright, since a large mean would cancel their digits away.
        shift = None if sparse.issparse(X.meta) else mean

        def covariance_times(W: np.ndarray | None) -> np.ndarray:
            operand, size = (None, 0) if W is None else (prepared(W, X.meta), W.nbytes)
            multiply = partial(reduce_blocks, self.stage, scatter_times, [X.blocks], operand, shift, result_bytes=size)
            product = remembered(self.stage, X.blocks, W, lambda: dense(multiply()))
            if shift is None:
                product -= np.outer(mean, n_rows * (mean if W is None else mean @ W))
            product /= max(n_rows - 1, 1)
            return product

        width = block_width(min(self.n_components, n_rows))
        if width * self.n_passes >= n_columns:
            return variance, *descending_eigh(covariance_times(None), rounding(dtype))
        # Starting on the columns that vary most is worth most of a pass.
        start = generator_from(self.random_state).random((n_columns, width), dtype) - dtype.type(0.5)
        start *= (variance / max(variance.max(), 1e-300) + 1e-4).astype(dtype)[:, None]
        basis, image = krylov(covariance_times, start, 1 if self.n_components >= n_rows else self.n_passes)
        return variance, *nystrom_eigenpairs(basis, image, count, rounding(dtype))

    def _best_within(self, X: Matrix, basis: np.ndarray) -> tuple[np.ndarray, ...]:
        """The same for all rows, within the span of the sample's eigenvectors (Rayleigh-Ritz). One pass."""
        n_rows, dtype = X.shape[0], X.meta.dtype
        shift = None if sparse.issparse(X.meta) else self.mean_
        add_up = partial(reduce_blocks, self.stage, _sums_within, [X.blocks], prepared(basis, X.meta), shift)
        sums, squares, scatter = remembered(self.stage, X.blocks, basis, add_up)
        mean, variance = _mean_and_variance(sums, squares, n_rows)
        centre = (mean if shift is None else mean - shift) @ basis
        values, turn = descending_eigh((scatter - n_rows * np.outer(centre, centre)) / (n_rows - 1), rounding(dtype))
        self.mean_ = mean.astype(dtype)
        return variance, values, basis @ turn.astype(dtype)

    def projection(self, like: Block) -> Projection:
        return partial(_project, prepared(self.components_.T, like), self.components_ @ self.mean_)
