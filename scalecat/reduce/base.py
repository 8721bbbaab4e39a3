"""What the reducers share: input of any kind in, and output of the same kind out."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from scalecat.linalg.products import dense, times
from scalecat.runtime.matrices import Matrix, as_matrix


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A subclass fits on row blocks, and gives the function that projects one block."""

    stage: str
    n_components_: int

    def _fit(self, X: Matrix) -> None:
        raise NotImplementedError

    def projection(self, like: Any) -> Callable[[Any], Any]:
        """A picklable function from a block such as `like` to its reduced rows."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        matrix = as_matrix(self, X, reset=True)
        self._fit(matrix)
        self.n_samples_ = matrix.shape[0]
        return self

    def summary(self) -> dict[str, Any]:
        return {"method": self.stage, "documents": self.n_samples_, "dims": self.n_components_}

    def reduced(self, X: Matrix) -> Matrix:
        project = self.projection(X.meta)
        return Matrix(X.blocks.map(project), project(X.meta), X.lazy)

    def transform(self, X: Any) -> Any:
        return self.reduced(as_matrix(self, X, reset=False)).result(self.stage)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def project_linearly(W: Any, offset: np.ndarray, block: Any) -> np.ndarray:
    """`block @ W - offset`: centred coordinates, with the block left sparse."""
    return (dense(times(block, W)) - offset).astype(block.dtype, copy=False)
