"""An expert that lets labels spread between similar documents of the sample."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.features.views import EMBEDDED, REDUCED
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import Scored
from scalecat.learn.sequel.pool import LabelledPool
from scalecat.learn.sequel.stage import Stage
from scalecat.linalg.products import Panels, times, unit_rows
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


def graph_of(evidence: Evidence) -> sparse.csr_matrix:
    """Over the labelled rows and then the sample. The words have a say beside the encoder."""
    meaning, words = (np.vstack([evidence.labelled[view], evidence.sample[view]]) for view in (EMBEDDED, REDUCED))
    points = np.hstack([unit_rows(meaning - meaning.mean(axis=0)), constants.WORDS_IN_GRAPH * words])
    return neighbour_graph(unit_rows(points))


def spread(graph: sparse.csr_matrix, seeds: np.ndarray) -> np.ndarray:
    """The mass that reaches each node. `seeds` has a row for each of the first nodes."""
    start = np.zeros((graph.shape[0], seeds.shape[1]), np.float32)
    start[: len(seeds)] = seeds
    onward, mass = graph * np.float32(constants.ONWARD), Panels.of(start)
    source = mass
    for _ in range(constants.SPREADS):
        mass = times(onward, mass) + source
    return mass.dense()


@dataclass(frozen=True)
class GraphExpert:
    """It scores only the graph's own nodes. So it teaches the other experts, and is no part of the model."""

    name: str

    def fit(self, evidence: Evidence, pool: LabelledPool | None) -> Scored | None:
        if pool is not None:
            return None
        chains, n_labels = evidence.chains, len(evidence.labelled)
        mass = spread(graph_of(evidence), chains.targets.reshape(n_labels, -1))
        mass = (mass / mass.sum(axis=0)).reshape(-1, *chains.shape)
        scores = np.log(mass / (mass.sum(axis=2, keepdims=True) + 1e-30) + constants.GRAPH_FLOOR)
        return Scored(Stage(np.zeros(chains.shape, np.float32)), scores[n_labels:], scores[chains.held, chains.fold])
