"""The 64-bit hash by which terms, ids and texts are matched across blocks.

Stored corpora hold these hashes, so the function is part of the corpus format.
"""

import numpy as np
import pyarrow as pa
from numba import njit

from scalecat.linalg.compiling import compiled, eight_bytes
from scalecat.store.groups import to_buffers


@njit(inline="always")
def mix(value: np.uint64) -> np.uint64:
    """SplitMix64's finaliser: a bijection in which every bit moves every other."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@compiled()
def _hash_rows(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """A row's state starts from its length. It takes in the bytes 8 at a time, and then the rest."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        at, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        state = mix(stop - at + np.uint64(1))
        while at + np.uint64(8) <= stop:
            state = mix(state ^ eight_bytes(data, at))
            at += np.uint64(8)
        tail = np.uint64(0)
        for k in range(at, stop):
            tail = tail << np.uint64(8) | np.uint64(data[k])
        hashes[row] = mix(state ^ tail)
    return hashes


def hash_strings(strings: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return _hash_rows(*to_buffers(strings))


@compiled()
def hash_numbers(numbers: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(numbers), np.uint64)
    for i in range(len(numbers)):
        hashes[i] = mix(numbers[i])
    return hashes
