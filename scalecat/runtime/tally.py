"""Exact counts per 64-bit key across all blocks, in bounded memory."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

import numpy as np

from scalecat.linalg.compiling import compiled
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import reduce_blocks

KEYS_PER_SWEEP = 2**21  # 32 MiB of keys and counts

Tally = tuple[np.ndarray, np.ndarray]  # ascending uint64 keys, and their int64 counts
T = TypeVar("T")


def tally(
    stage: str, function: Callable[[T], Tally], blocks: Blocks[T], budget: int = KEYS_PER_SWEEP
) -> Iterator[Tally]:
    """Yield the sums of `function(block)`, one range of keys per sweep over the blocks.

    A sweep keeps only the `budget` lowest keys not yet seen. Those are also among the lowest of
    every part that holds them, so cutting each partial result loses none of their counts.
    """
    lowest = 0
    while True:
        keys, counts = reduce_blocks(
            stage, _from, [blocks], function, lowest, budget, combine=partial(_merge, budget=budget)
        )
        yield keys, counts
        if len(keys) < budget or int(keys[-1]) == 2**64 - 1:
            return
        lowest = int(keys[-1]) + 1


def _from(block: T, function: Callable[[T], Tally], lowest: int, budget: int) -> Tally:
    keys, counts = function(block)
    start = int(np.searchsorted(keys, np.uint64(lowest)))
    return keys[start : start + budget].copy(), counts[start : start + budget].astype(np.int64)


def _merge(left: Tally, right: Tally, budget: int) -> Tally:
    a, a_counts, b, b_counts = (np.require(array, requirements="W") for array in (*left, *right))
    return _merge_sorted(a, a_counts, b, b_counts, budget)


@compiled()
def _merge_sorted(a: np.ndarray, a_counts: np.ndarray, b: np.ndarray, b_counts: np.ndarray, budget: int) -> Tally:
    size = min(budget, len(a) + len(b))
    keys, counts = np.empty(size, np.uint64), np.zeros(size, np.int64)
    i = j = n = 0
    while n < size and (i < len(a) or j < len(b)):
        key = a[i] if j == len(b) or (i < len(a) and a[i] < b[j]) else b[j]
        keys[n] = key
        if i < len(a) and a[i] == key:
            counts[n] += a_counts[i]
            i += 1
        if j < len(b) and b[j] == key:
            counts[n] += b_counts[j]
            j += 1
        n += 1
    return keys[:n], counts[:n]
