"""From terms' hashes to their columns in a vocabulary."""

import numpy as np

from scalecat.linalg.compiling import compiled


class Lookup:
    """A hash table of a vocabulary. The hashes are well mixed already, so their low bits choose the slot."""

    def __init__(self, vocabulary: np.ndarray) -> None:
        self.vocabulary = vocabulary
        self.slots = np.full(2 ** (2 * len(vocabulary)).bit_length(), -1, np.int32)  # over half stay empty
        _fill(self.slots, _read_only(vocabulary))

    def columns_of(self, hashes: np.ndarray) -> np.ndarray:
        """Each hash's position in the vocabulary, or -1."""
        columns = np.empty(len(hashes), np.int32)
        _find(_read_only(self.slots), _read_only(self.vocabulary), _read_only(hashes), columns)
        return columns


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles again for each mix of writable and read-only arguments."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled()
def _fill(slots: np.ndarray, vocabulary: np.ndarray) -> None:
    mask = len(slots) - 1
    for column in range(len(vocabulary)):
        slot = np.int64(vocabulary[column]) & mask
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = column


@compiled()
def _find(slots: np.ndarray, vocabulary: np.ndarray, hashes: np.ndarray, columns: np.ndarray) -> None:
    mask = len(slots) - 1
    for i in range(len(hashes)):
        slot = np.int64(hashes[i]) & mask
        while slots[slot] >= 0 and vocabulary[slots[slot]] != hashes[i]:
            slot = (slot + 1) & mask
        columns[i] = slots[slot]
