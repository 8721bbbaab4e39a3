"""What the reducers share: input of any kind in, and output of the same kind out."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state, check_scalar

from scalecat.errors import warn
from scalecat.linalg.types import Block, Seed
from scalecat.runtime.blocks import as_blocks
from scalecat.runtime.matrices import Matrix, as_matrix
from scalecat.store.declared import Storable, Summary

Projection: TypeAlias = Callable[[Block], Block]  # from a block to its reduced rows


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Storable):
    """A subclass fits on row blocks, and gives the function that projects one block."""

    stored: ClassVar[tuple[str, ...]] = ("n_samples_", "n_components_")
    stage: str
    heavy = False  # whether a row takes long, so that input in memory should be cut finely
    n_components: int
    n_components_: int

    def check_memory(self, n_rows: int, n_columns: int) -> None:
        """Refuse input of this shape if the fit would not have room."""

    def _fit(self, X: Matrix) -> np.ndarray | None:
        """Sets `n_components_`. May return the rows' coordinates, which spares a pass."""
        raise NotImplementedError

    def projection(self, like: Block) -> Projection:
        """A picklable function from a block such as `like` to its reduced rows."""
        raise NotImplementedError

    def _check_counts(self, *names: str) -> None:
        for name in names:
            check_scalar(getattr(self, name), name, (int, np.integer), min_val=1)

    def fit(self, X: Any, y: object = None) -> Self:
        self.fit_reduced(X)
        return self

    def fit_reduced(self, X: Any) -> Matrix:
        """Fit, and give the rows' coordinates. Unless the fit found them on its way, they are not computed yet."""
        X = as_matrix(self, X, reset=True, heavy=self.heavy)
        self._check_counts("n_components")
        self.check_memory(*X.shape)
        self.n_samples_, coordinates = X.shape[0], self._fit(X)
        if self.n_components_ < self.n_components:
            warn(
                f"{self.stage[0].upper()}{self.stage[1:]} gives {self.n_components_:,} dimensions, not "
                f"{self.n_components:,}: the documents have no more that carry positive variance."
            )
        if coordinates is None:
            return self.reduced(X)
        return Matrix(as_blocks(coordinates, X.blocks.rows), coordinates[:0], X.lazy)

    def fit_transform(self, X: Any, y: object = None) -> Any:
        return self.fit_reduced(X).result(self.stage)

    def summary(self) -> Summary:
        return {"method": self.stage, "documents": self.n_samples_, "dims": self.n_components_}

    def reduced(self, X: Matrix) -> Matrix:
        project = self.projection(X.meta)
        return Matrix(X.blocks.map(project), project(X.meta), X.lazy)

    def transform(self, X: Any) -> Any:
        return self.reduced(as_matrix(self, X, reset=False, heavy=self.heavy)).result(self.stage)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def generator_from(random_state: Seed) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31))
