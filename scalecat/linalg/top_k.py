"""Each query's k most similar references so far, as a heap of 64-bit keys.

A key is the similarity, rounded to 2⁻²³, above the reference's number counted downwards. So the
earlier of two equally similar references wins, in whatever order they are met.
"""

import numpy as np

from scalecat.linalg.compiling import compiled

_STEPS = 2.0**23
_BITS = 38
_LAST = 2**_BITS - 1


def empty_heaps(n_queries: int, k: int) -> np.ndarray:
    return np.full((n_queries, k), -(2**62), np.int64)


@compiled(fastmath={"reassoc", "contract"})
def _dot(near: np.ndarray, i: int, far: np.ndarray, j: int) -> float:
    total = near.dtype.type(0) * far.dtype.type(0)
    for d in range(near.shape[1]):
        total += near[i, d] * far[j, d]
    return total


def offer(heaps: np.ndarray, similarities: np.ndarray, first: int, dense: tuple[np.ndarray, np.ndarray] | None) -> None:
    """Take in cosines with the references numbered from `first`.

    BLAS rounds a product differently at different places in a tile, which would break ties by chance.
    Given the `dense` queries and references, its cosines only pick the pairs to multiply again.
    """
    k, floors = heaps.shape[1], np.full(len(heaps), -2.0)
    if first == 0 and similarities.shape[1] > k:  # an empty heap would let in everything
        floors[:] = np.partition(similarities, -k, axis=1)[:, -k]
    _offer(heaps, similarities, floors, first, dense)


@compiled()
def _offer(
    heaps: np.ndarray,
    similarities: np.ndarray,
    floors: np.ndarray,
    first: int,
    dense: tuple[np.ndarray, np.ndarray] | None,
) -> None:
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
