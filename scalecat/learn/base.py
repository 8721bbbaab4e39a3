"""What the learners share: a reducer, half-labelled input of any kind, and prediction by blocks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from scalecat.learn.labels import find_labels
from scalecat.reduce.pca import RandomizedPCA
from scalecat.runtime.blocks import identity
from scalecat.runtime.matrices import Matrix, as_matrix
from scalecat.runtime.workspace import keep


@dataclass(frozen=True)
class Training:
    """All rows in both forms, and which of them are labelled with which class."""

    terms: Matrix
    features: Matrix  # the reducer's output, or the terms again
    rows: np.ndarray
    codes: np.ndarray

    @property
    def pool_size(self) -> int:
        return self.terms.shape[0] - len(self.rows)


Scorer = Callable[[Any, Any], np.ndarray]


def _probabilities(project: Callable[[Any], Any], score: Scorer, n_classes: int, block: Any) -> np.ndarray:
    if block.shape[0] == 0:
        return np.empty((0, n_classes))
    probabilities = score(block, project(block)).astype(np.float64)
    if sparse.issparse(block):
        # With no known term there is no evidence. The order of the classes is all that remains.
        blank = np.diff(block.indptr) == 0
        probabilities[blank] = probabilities[blank] * 0.01 + 0.99 / n_classes
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _most_probable(probabilities: np.ndarray, classes: np.ndarray) -> np.ndarray:
    return classes[probabilities.argmax(axis=1)]


class Learner(ClassifierMixin, BaseEstimator):
    """A subclass fits on a `Training`, and gives the function that scores one block."""

    heavy = False  # see `Reducer`
    reducer: Any
    random_state: Any = 0

    def _check(self) -> None:
        """Refuse settings that do not suit `classes_`, before any long pass."""

    def _fit(self, training: Training) -> None:
        raise NotImplementedError

    def _scorer(self, like: Any) -> Scorer:
        """A picklable function from a block's terms and features to its class probabilities."""
        raise NotImplementedError

    def summary(self) -> dict[str, Any]:
        """What the fit did, as JSON."""
        return {}

    def fit(self, X: Any, y: Any) -> Self:
        """Rows whose `y` is -1, None, NaN or "" are the pool."""
        terms = as_matrix(self, X, reset=True)
        labels = find_labels(y, terms.shape[0])
        self.classes_ = labels.classes
        self._check()
        features, self.reducer_ = terms, None
        if self.reducer is not None:
            reducer = RandomizedPCA(random_state=self.random_state) if self.reducer == "pca" else clone(self.reducer)
            self.reducer_, features = reducer, reducer.fit_reduced(terms)
            features = replace(features, blocks=keep("project", features.blocks, in_memory=not terms.lazy))
        self._fit(Training(terms, features, labels.rows, labels.codes))
        return self

    def block_features(self, like: Any) -> Callable[[Any], Any]:
        """A picklable function from a block such as `like` to what the learner sees of it."""
        return identity if self.reducer_ is None else self.reducer_.projection(like)

    def block_probabilities(self, like: Any) -> Callable[[Any], np.ndarray]:
        """A picklable function from a block such as `like` to its class probabilities."""
        return partial(_probabilities, self.block_features(like), self._scorer(like), len(self.classes_))

    def _lazy_probabilities(self, X: Any) -> Matrix:
        matrix = as_matrix(self, X, reset=False, heavy=self.heavy or getattr(self.reducer, "heavy", False))
        blocks = matrix.blocks.map(self.block_probabilities(matrix.meta))
        return Matrix(blocks, np.empty((0, len(self.classes_))), matrix.lazy)

    def predict_proba(self, X: Any) -> Any:
        """Shape (n_rows, n_classes); lazy for Dask input."""
        return self._lazy_probabilities(X).result("predict")

    def predict(self, X: Any) -> Any:
        return most_probable(self._lazy_probabilities(X), self.classes_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def most_probable(probabilities: Matrix, classes: np.ndarray) -> Any:
    blocks = probabilities.blocks.map(_most_probable, classes)
    return Matrix(blocks, classes[:0], probabilities.lazy).result("predict")
