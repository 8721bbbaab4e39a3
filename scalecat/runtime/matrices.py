"""The numeric input of an estimator: checked as scikit-learn checks it, and cut into row blocks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import ROW_BYTES, Blocks, as_blocks, is_lazy, split_rows, to_dask
from scalecat.runtime.passes import gather

HEAVY_ROWS = 2560
FLOATS = (np.float64, np.float32)


@dataclass(frozen=True)
class Matrix:
    """Row blocks that are all like `meta`: float32 or float64, CSR or dense."""

    blocks: Blocks
    meta: Block
    lazy: bool

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.blocks.rows), self.meta.shape[1]

    def result(self, stage: str) -> Any:
        """What the caller gets: a lazy Dask array for Dask input, and else an array in memory."""
        return to_dask(self.blocks, self.meta, stage.replace(" ", "_")) if self.lazy else gather(stage, self.blocks)


def _conform(block: Block, dtype: np.dtype) -> Block:
    block = block.astype(dtype, copy=False)
    if not np.isfinite(block.data if sparse.issparse(block) else block).all():
        raise ValueError("Input contains NaN or infinity. Remove or impute those values.")
    return block


def as_matrix(estimator: BaseEstimator, X: Any, reset: bool, heavy: bool = False) -> Matrix:
    """For `heavy` work, input in memory is cut into small blocks, so that it keeps all cores busy."""
    if not reset:
        check_is_fitted(estimator)
    if isinstance(X, Matrix) or is_lazy(X):
        if len(X.shape) != 2:
            raise ValueError(f"Expected a 2D array, got one of shape {X.shape}. Reshape your data.")
        validate_data(estimator, np.empty((0, X.shape[1])), reset=reset, skip_check_array=True)
    if isinstance(X, Matrix):
        return X
    if not is_lazy(X):
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=FLOATS)
        X = sparse.csr_matrix(X) if sparse.issparse(X) else X
        rows = split_rows(np.zeros(X.shape[0], int), HEAVY_ROWS * ROW_BYTES) if heavy else None
        return Matrix(as_blocks(X, rows), X[:0], lazy=False)
    from dask.array.utils import meta_from_array

    dtype = X.dtype if X.dtype in FLOATS else np.dtype(np.float64)
    kind = sparse.csr_matrix if sparse.issparse(meta_from_array(X)) else np.empty
    blocks = as_blocks(X) if hasattr(X, "recipe") else as_blocks(X).map(_conform, dtype)
    return Matrix(blocks, kind((0, X.shape[1]), dtype=dtype), lazy=True)
