"""Nearest neighbours, their graph, and label spreading over it (Zhou et al., 2004).

Each query's k most similar references so far are a heap of 64-bit keys. A key is the similarity, rounded to 2⁻²³, above
the reference's number counted downwards. So the earlier of two equally similar ones wins, whichever is met first.
"""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from scalecat.linalg.compiling import compiled
from scalecat.linalg.products import Panels, times, unit_rows
from scalecat.linalg.types import Block

Dense = tuple[np.ndarray, np.ndarray]  # the queries and the references
_STEPS = 2.0**23
_BITS = 38
_LAST = 2**_BITS - 1
REDUNDANT = 0.9  # the cosine above which a document says nothing new


def empty_heaps(n_queries: int, k: int) -> np.ndarray:
    return np.full((n_queries, k), -(2**62), np.int64)


@compiled(fastmath={"reassoc", "contract"})
def _dot(near: np.ndarray, i: int, far: np.ndarray, j: int) -> float:
    total = near.dtype.type(0) * far.dtype.type(0)
    for d in range(near.shape[1]):
        total += near[i, d] * far[j, d]
    return total


def offer(heaps: np.ndarray, similarities: np.ndarray, first: int, dense: Dense | None) -> None:
    """Take in cosines with the references numbered from `first`.

    BLAS rounds a product differently at different places in a tile, which would break ties by chance.
    Given the `dense` queries and references, its cosines only pick the pairs to multiply again.
    """
    k, floors = heaps.shape[1], np.full(len(heaps), -2.0)
    if first == 0 and similarities.shape[1] > k:  # an empty heap would let in everything
        floors[:] = np.partition(similarities, -k, axis=1)[:, -k]
    _offer(heaps, similarities, floors, first, dense)


@compiled()
def _offer(heaps: np.ndarray, similarities: np.ndarray, floors: np.ndarray, first: int, dense: Dense | None) -> None:
    k, width = np.uint64(heaps.shape[1]), similarities.shape[1]
    slack = 1 if dense is None else 1 + dense[0].shape[1]  # steps: at most one per term of a float32 sum
    one, better = np.uint64(1), np.empty(width + 1, np.uint32)
    words = np.zeros(-(-width // 8), np.uint64)
    flags = words.view(np.uint8)
    for query in range(len(heaps)):
        heap, row = heaps[query], similarities[query]
        steps = max(heap[0] >> _BITS, floors[query] * _STEPS - slack)
        bar, count = row.dtype.type((steps - slack) / _STEPS), np.uint64(0)
        for j in range(width):  # vectorised, so that eight can then be passed over at once
            flags[j] = row[j] >= bar
        for word in range(len(words)):
            if words[word]:
                for j in range(8 * word, 8 * word + 8):
                    better[count] = j
                    count += np.uint64(flags[j])
        for column in better[:count]:
            if row[column] * _STEPS < (heap[0] >> _BITS) - slack:
                continue
            cosine = row[column] if dense is None else _dot(dense[0], query, dense[1], column)
            key = np.int64(np.rint(cosine * _STEPS)) << _BITS | _LAST - first - column
            if key > heap[0]:
                parent, child = np.uint64(0), one
                while child < k:
                    child += np.uint64(heap[min(child + one, k - one)] < heap[child])
                    if heap[child] >= key:
                        break
                    heap[parent] = heap[child]
                    parent, child = child, child + child + one
                heap[parent] = key


def ranked(heaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Similarities and references' numbers, the most similar first."""
    keys = np.sort(heaps, axis=1)[:, ::-1]
    return (keys >> _BITS) / _STEPS, _LAST - (keys & _LAST)


def neighbour_graph(points: np.ndarray, k: int, tile: int = 1024) -> sparse.csr_matrix:
    """Links between each unit vector and its `k` nearest others, weighted by cosine cubed and normalised by degree."""
    count = len(points)
    heaps = empty_heaps(count, min(k + 1, count))
    for queries in gen_batches(count, tile):
        for references in gen_batches(queries.stop, tile):  # the tiles below the diagonal serve both ways
            cosines = points[queries] @ points[references].T
            offer(heaps[queries], cosines, references.start, None)
            if references != queries:
                offer(heaps[references], np.ascontiguousarray(cosines.T), queries.start, None)
    cosines, neighbours = ranked(heaps)
    rows = np.broadcast_to(np.arange(count)[:, None], neighbours.shape)
    weights = np.where(neighbours == rows, 0, np.maximum(cosines, 0) ** 3)
    links = sparse.csr_matrix((weights.ravel(), (rows.ravel(), neighbours.ravel())), (count, count))
    links = links + links.T
    scale = sparse.diags(1 / np.sqrt(links @ np.ones(count) + 1e-9))
    graph = sparse.csr_matrix(scale @ links @ scale, dtype=np.float32)
    graph.indices = graph.indices.astype(np.int32)
    return graph


def spread(graph: sparse.csr_matrix, seeds: np.ndarray, onward: float, steps: int = 15) -> np.ndarray:
    """The mass that reaches each node. `seeds` has a row for each of the first nodes."""
    start = np.zeros((graph.shape[0], seeds.shape[1]), np.float32)
    start[: len(seeds)] = seeds
    step, source = graph * np.float32(onward), Panels.of(start)
    mass = source
    for _ in range(steps):
        mass = times(step, mass) + source
    return mass.dense()


def not_redundant(features: Block, count: int, known: Block | None = None) -> np.ndarray:
    """The first `count` rows that resemble neither a `known` row nor one taken before them."""
    from sklearn.metrics.pairwise import pairwise_distances_chunked  # slow to import, and seldom needed

    features, taken = unit_rows(features), list[int]()
    closest = np.zeros(features.shape[0])
    if known is not None and min(*features.shape, *known.shape):
        chunks = pairwise_distances_chunked(features, known, metric="cosine", working_memory=64)
        closest = np.concatenate([1 - distances.min(axis=1) for distances in chunks])
    for row in range(features.shape[0]):
        if len(taken) < count and closest[row] <= REDUNDANT:
            taken.append(row)
            vector = features[row] if isinstance(features, np.ndarray) else features[row].toarray()[0]
            closest = np.maximum(closest, features @ vector)
    return np.array(taken, int)
