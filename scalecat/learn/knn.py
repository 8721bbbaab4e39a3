"""Cosine k nearest neighbours."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.utils import check_scalar

from scalecat.errors import ScalecatError
from scalecat.features.views import REDUCED, Views
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.linalg.kernels import TILE, Side, document_frequency, head_of
from scalecat.linalg.neighbours import empty_heaps, offer, ranked
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.reduce.base import Reducer
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.workspace import shelve
from scalecat.store.declared import Shelf, Summary

QUERIES_AT_ONCE = 8192
Search = Callable[[Block], tuple[np.ndarray, np.ndarray]]


def _by_rows(X: Block) -> Block:
    return X if sparse.issparse(X) else np.require(X, requirements=["C", "W"])


def nearest(references: Shelf, head: np.ndarray, k: int, queries: Block) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and numbers of each query's `k` nearest references, which are read a tile at a time."""
    near, heaps = Side(_by_rows(unit_rows(queries)), head), empty_heaps(queries.shape[0], k)
    for columns, piece in references:
        far = Side(_by_rows(piece), head)
        is_dense = not (sparse.issparse(near.X) or sparse.issparse(far.X))
        for rows, cosines in near.strips(far):
            offer(heaps[rows], cosines, columns.start, (near.X[rows], far.X) if is_dense else None)
    return ranked(heaps)


def _votes(search: Search, codes: np.ndarray, n_classes: int, weighted: bool, views: Views) -> np.ndarray:
    features, votes = views[REDUCED], []
    for start in range(0, features.shape[0], QUERIES_AT_ONCE):
        cosines, neighbours = search(features[start : start + QUERIES_AT_ONCE])
        weights = np.maximum(cosines, 1e-9) if weighted else np.ones_like(cosines)
        ballots = codes[neighbours] + n_classes * np.arange(len(cosines))[:, None]
        votes.append(np.bincount(ballots.ravel(), weights.ravel(), len(cosines) * n_classes).reshape(-1, n_classes))
    return np.concatenate(votes)


@dataclass(eq=False, repr=False)
class CosineKNN(Learner):
    """Votes of the most similar labelled rows, blocked over both queries and references.

    Of two equally similar references the earlier is nearer, whatever the size of the blocks.

    Parameters
    ----------
    reducer : "pca", a scalecat reducer, or None
    n_neighbors : int
        Capped by the number of labelled rows.
    weights : "similarity" or "uniform"

    Attributes
    ----------
    n_neighbors_ : int
    """

    reducer: Reducer | str | None = None
    n_neighbors: int = 100
    weights: str = "similarity"

    stored = ("head_", "references_", "codes_", "n_neighbors_")
    heavy = True

    def check_classes(self, classes: np.ndarray) -> None:
        check_scalar(self.n_neighbors, "n_neighbors", (int, np.integer), min_val=1)
        if self.weights not in ("similarity", "uniform"):
            raise ScalecatError(f"There are no weights {self.weights!r}. Choose similarity or uniform.")

    def _fit(self, training: Training) -> None:
        features, self.head_ = training.views[REDUCED], np.zeros(0, int)
        if sparse.issparse(features.meta):
            self.head_ = head_of(reduce_blocks("references", document_frequency, [features.blocks]))
        self.references_ = shelve("references", features.blocks.map(unit_rows), TILE, training.labels.rows)
        self.codes_, self.n_neighbors_ = training.labels.codes, min(self.n_neighbors, len(training.labels.codes))

    def _scorer(self) -> Scorer:
        search = partial(nearest, self.references_, self.head_, self.n_neighbors_)
        return partial(_votes, search, self.codes_, len(self.classes_), self.weights == "similarity")

    def summary(self) -> Summary:
        return {"neighbors": self.n_neighbors_}
