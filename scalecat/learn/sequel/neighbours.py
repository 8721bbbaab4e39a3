"""A graph of nearest neighbours, and mass that spreads over it."""

import numpy as np
from scipy import sparse

from scalecat.learn.sequel import constants
from scalecat.linalg.products import Panels, times
from scalecat.linalg.top_k import empty_heaps, offer, ranked

ROWS_AT_ONCE = 1024


def neighbour_graph(points: np.ndarray) -> sparse.csr_matrix:
    """Links between each unit vector and its nearest others, weighted by cosine cubed and normalised symmetrically."""
    count = len(points)
    heaps = empty_heaps(count, min(constants.NEIGHBOURS + 1, count))
    for start in range(0, count, ROWS_AT_ONCE):
        near = slice(start, start + ROWS_AT_ONCE)
        for other in range(0, count, ROWS_AT_ONCE):
            offer(heaps[near], points[near] @ points[other : other + ROWS_AT_ONCE].T, other, None)
    cosines, neighbours = ranked(heaps)
    own = np.broadcast_to(np.arange(count)[:, None], neighbours.shape)
    weights = np.where(neighbours == own, 0, np.maximum(cosines, 0) ** 3)
    links = sparse.csr_matrix((weights.ravel(), (own.ravel(), neighbours.ravel())), (count, count))
    links = links + links.T
    scale = sparse.diags(1 / np.sqrt(links @ np.ones(count) + 1e-9))
    graph = sparse.csr_matrix(scale @ links @ scale, dtype=np.float32)
    graph.indices = graph.indices.astype(np.int32)
    return graph


def spread(graph: sparse.csr_matrix, seeds: np.ndarray) -> np.ndarray:
    """The mass that reaches each node. `seeds` has a row for each of the first nodes."""
    start = np.zeros((graph.shape[0], seeds.shape[1]), np.float32)
    start[: len(seeds)] = seeds
    onward, mass = graph * np.float32(constants.ONWARD), Panels.of(start)
    source = mass
    for _ in range(constants.SPREADS):
        mass = times(onward, mass) + source
    return mass.dense()
