"""Clusters of term vectors: a batch self-organising map or k-means, merged to a number and a least size."""

import numpy as np
from scipy import sparse

from scalecat.runtime.execute import one_blas_thread

SIDE = 10
EPOCHS = 25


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
