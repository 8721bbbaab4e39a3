"""Locally linear PCA: cluster the terms, and run one PCA per cluster over its own columns."""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.extmath import safe_sparse_dot

from scalecat.errors import ScalecatError
from scalecat.linalg.eigen import OVERSAMPLING, leading_signs, nystrom_eigenpairs, orthonormal, rounding
from scalecat.linalg.products import PANEL, Operand, dense, prepared, unit_rows
from scalecat.linalg.types import Block, Seed
from scalecat.reduce.base import Projection, Reducer, generator_from
from scalecat.reduce.pca import RandomizedPCA, moments, scatter_times
from scalecat.runtime.execute import one_blas_thread
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.passes import add, reduce_blocks
from scalecat.runtime.workspace import remembered
from scalecat.store.declared import Summary

SIDE = 10
EPOCHS = 25
SKETCH = 118  # dimensions of a term vector: with the oversampling, four panels
ROWS_AT_ONCE = 2048


def _sums(vectors: np.ndarray, cells: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    members = sparse.csr_matrix(
        (np.ones(len(cells), vectors.dtype), (cells, np.arange(len(cells)))), (count, len(cells))
    )
    return members @ vectors, np.bincount(cells, minlength=count)


def self_organising_map(vectors: np.ndarray, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Each vector's cell on a square grid, and the squared distances between the cells."""
    grid = np.indices((SIDE, SIDE)).reshape(2, -1).T
    apart = np.square(grid[:, None] - grid).sum(axis=2)
    centres = vectors[generator.integers(len(vectors), size=len(grid))]
    for radius in np.geomspace(SIDE / 3, 0.4, EPOCHS):
        cells = (vectors @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
        sums, sizes = _sums(vectors, cells, len(grid))
        pull = np.exp(-apart / (2 * radius**2))
        centres = (pull @ sums / (pull @ sizes + 1e-30)[:, None]).astype(vectors.dtype)
    return cells, apart


def k_means(vectors: np.ndarray, count: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """As `self_organising_map`, with every cell a neighbour of every other."""
    from dask_ml.cluster import KMeans

    distinct = np.unique(vectors, axis=0)
    start = generator.permutation(distinct)[:count]
    with one_blas_thread():  # dask-ml's tasks each set the limit of the whole process, and can leave it wrong
        cells = np.asarray(KMeans(len(start), init=start, max_iter=EPOCHS).fit(vectors).labels_)
    return cells, np.ones((len(start), len(start)))


def merge(vectors: np.ndarray, cells: np.ndarray, apart: np.ndarray, count: int, least: int) -> np.ndarray:
    """Each vector's cluster, after the smallest has joined its most similar neighbour often enough."""
    sums, sizes = _sums(vectors, cells, len(apart))
    owner, alive, apart = np.arange(len(apart)), np.flatnonzero(sizes), apart.copy()
    while len(alive) > 1 and (len(alive) > count or sizes[alive].min() < least):
        small = alive[sizes[alive].argmin()]
        alive = alive[alive != small]
        near = alive[apart[small, alive] <= max(2, apart[small, alive].min())]
        into = near[np.square(sums[near] / sizes[near, None] - sums[small] / sizes[small]).sum(axis=1).argmin()]
        owner[owner == small] = into
        sums[into], sizes[into] = sums[into] + sums[small], sizes[into] + sizes[small]
        apart[into] = apart[:, into] = np.minimum(apart[into], apart[small])
    return np.unique(owner[cells], return_inverse=True)[1]


def _local_scatter_times(block: Block, clusters: np.ndarray, W: Operand) -> Operand:
    """Every cluster's `XᵀX W` at once: with each row cut into one row per cluster, no product crosses two."""

    def cut(rows: Block) -> sparse.csr_matrix:
        entries, count = sparse.coo_matrix(rows), int(clusters.max()) + 1
        places = (entries.row * count + clusters[entries.col], entries.col)
        return sparse.csr_matrix((entries.data, places), (rows.shape[0] * count, rows.shape[1]))

    starts = range(0, max(block.shape[0], 1), ROWS_AT_ONCE)
    return reduce(add, (scatter_times(cut(block[i : i + ROWS_AT_ONCE]), W, None) for i in starts))


def _project(components: Block, offset: np.ndarray, block: Block) -> np.ndarray:
    return (safe_sparse_dot(block, components, dense_output=True) - offset).astype(block.dtype, copy=False)


@dataclass(eq=False, repr=False)
class LocalPCA(Reducer):
    """One PCA per cluster of columns, with the components of all clusters ranked by their variance.

    Term vectors are sketched by a randomized PCA (four passes). All clusters' PCAs then share one
    pass for the means and `n_passes` more, or one where the clusters are small enough to be exact.

    Parameters
    ----------
    n_components : int
    n_clusters : int
        At most so many.
    min_cluster_size : int
    clusterer : "som" or "kmeans"
        A 10 x 10 batch self-organising map, or dask-ml's `KMeans`.
    n_passes : int
    random_state : int, RandomState or None

    Attributes
    ----------
    clusters_ : ndarray of shape (n_features,)
    components_ : sparse matrix of shape (n_components_, n_features)
    component_clusters_, explained_variance_ : ndarray of shape (n_components_,)
    mean_ : ndarray of shape (n_features,)
    """

    n_components: int = 100
    n_clusters: int = 50
    min_cluster_size: int = 100
    clusterer: str = "som"
    n_passes: int = 3
    random_state: Seed = 0

    stored = ("clusters_", "mean_", "components_", "component_clusters_", "explained_variance_")
    stage = "local PCA"

    def cluster_terms(self, terms: ArrayLike | None = None) -> list[list[str]]:
        """Each cluster's terms, given the columns' names, such as `Tfidf.terms_`."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, terms)
        return [names[self.clusters_ == cluster].tolist() for cluster in range(self.clusters_.max() + 1)]

    def check_memory(self, n_rows: int, n_columns: int) -> None:
        RandomizedPCA(max(SKETCH, 3 * self.n_components // self.n_clusters)).check_memory(n_rows, n_columns)

    def _cluster(self, X: Matrix, generator: np.random.Generator) -> np.ndarray:
        sketch = RandomizedPCA(SKETCH, random_state=int(generator.integers(2**31)))
        sketch._fit(X)
        if sketch.n_components_ == 0:
            return np.zeros(X.shape[1], int)
        vectors = unit_rows((sketch.components_.T * np.sqrt(sketch.explained_variance_)).astype(np.float32))
        if self.clusterer == "som":
            cells = self_organising_map(vectors, generator)
        else:
            cells = k_means(vectors, self.n_clusters, generator)
        return merge(vectors, *cells, self.n_clusters, self.min_cluster_size)

    def _width(self, sizes: np.ndarray) -> int:
        """Enough columns for the clusters together to offer three times the components wanted."""
        width = PANEL
        while width < sizes.max() and np.minimum(sizes, width - OVERSAMPLING).sum() < 3 * self.n_components:
            width += PANEL
        return width

    def _fit(self, X: Matrix) -> None:
        self._check_counts("n_clusters", "min_cluster_size", "n_passes")
        if self.clusterer not in ("som", "kmeans"):
            raise ScalecatError(f"There is no clusterer {self.clusterer!r}. Choose som or kmeans.")
        (n_rows, n_columns), dtype, generator = X.shape, X.meta.dtype, generator_from(self.random_state)
        self.clusters_ = self._cluster(X, generator)
        sizes = np.bincount(self.clusters_)
        members, width = [np.flatnonzero(self.clusters_ == c) for c in range(len(sizes))], self._width(sizes)
        mean, variance = moments(self.stage, X)
        self.mean_ = mean.astype(dtype)

        def covariances_times(bases: list[np.ndarray]) -> list[np.ndarray]:
            W = np.zeros((n_columns, width), dtype)
            for columns, basis in zip(members, bases):
                W[columns, : basis.shape[1]] = basis
            operand = prepared(W, sparse.csr_matrix(X.meta))
            multiply = partial(reduce_blocks, self.stage, _local_scatter_times, [X.blocks], self.clusters_, operand)
            Y = remembered(self.stage, X.blocks, (self.clusters_, W), lambda: dense(multiply(result_bytes=W.nbytes)))
            centred = (Y[o, : Q.shape[1]] - n_rows * np.outer(mean[o], mean[o] @ Q) for o, Q in zip(members, bases))
            return [image / max(n_rows - 1, 1) for image in centred]

        emphasis = (variance / max(variance.max(), 1e-300) + 1e-4)[:, None]
        images = [emphasis[columns] * generator.standard_normal((len(columns), width)) for columns in members]
        for _ in range(self.n_passes if sizes.max() > width else 1):
            bases = [np.eye(len(Y)) if len(Y) <= width else orthonormal(Y) for Y in images]
            images = covariances_times(bases)
        noise = rounding(dtype)
        self._rank([nystrom_eigenpairs(Q, Y, width, noise) for Q, Y in zip(bases, images)], members, noise)

    def _rank(self, eigenpairs: list[tuple[np.ndarray, np.ndarray]], members: list[np.ndarray], noise: float) -> None:
        values = np.concatenate([variances for variances, _ in eigenpairs])
        best = np.argsort(-values, kind="stable")[: self.n_components]
        best = best[values[best] > noise * float(self.mean_ @ self.mean_)]  # what centring may have left behind
        blocks = sparse.block_diag([(V * leading_signs(V)).T for _, V in eigenpairs], "csr", self.mean_.dtype)
        self.components_ = sparse.csr_matrix(blocks)[best][:, np.argsort(np.concatenate(members))]
        counts = [len(variances) for variances, _ in eigenpairs]
        self.component_clusters_ = np.repeat(np.arange(len(members)), counts)[best]
        self.explained_variance_, self.n_components_ = values[best], len(best)

    def projection(self, like: Block) -> Projection:
        return partial(_project, self.components_.T.tocsr(), self.components_ @ self.mean_)

    def summary(self) -> Summary:
        return {**super().summary(), "clusterer": self.clusterer, "clusters": int(self.clusters_.max()) + 1}
