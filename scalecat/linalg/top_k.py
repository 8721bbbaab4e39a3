"""Each query's k most similar references so far, as a heap of 64-bit keys.

A key is the similarity, rounded to 2⁻²³, above the reference's number counted downwards. So the
earlier of two equally similar references wins, in whatever order they are met.
"""

import numpy as np
from numba import njit

_STEPS = 2.0**23
_BITS = 38
_LAST = 2**_BITS - 1


def empty_heaps(n_queries: int, k: int) -> np.ndarray:
    return np.full((n_queries, k), -(2**62), np.int64)


@njit(nogil=True, cache=True)
def offer(heaps: np.ndarray, similarities: np.ndarray, first: int) -> None:
    """Take in cosines with the references numbered from `first`."""
    k, width = np.uint64(heaps.shape[1]), similarities.shape[1]
    one, better = np.uint64(1), np.empty(width + 1, np.uint32)
    words = np.zeros(-(-width // 8), np.uint64)
    flags = words.view(np.uint8)
    for query in range(len(heaps)):
        heap, row = heaps[query], similarities[query]
        bar, count = row.dtype.type(((heap[0] >> _BITS) - 1) / _STEPS), np.uint64(0)
        for j in range(width):  # vectorised, so that eight can then be passed over at once
            flags[j] = row[j] >= bar
        for word in range(len(words)):
            if words[word]:
                for j in range(8 * word, 8 * word + 8):
                    better[count] = j
                    count += np.uint64(flags[j])
        for column in better[:count]:
            key = np.int64(np.rint(row[column] * _STEPS)) << _BITS | _LAST - first - column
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
