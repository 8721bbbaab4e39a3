"""Exact counts per 64-bit hash across all blocks, in bounded memory."""

import uuid
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.shuffle import ALL_KEYS, Tally, add_tallies, shuffled
from scalecat.runtime.workspace import current_workspace
from scalecat.store.files import remove

KEYS_PER_TASK = 2**21  # 32 MiB of keys and counts

T = TypeVar("T")


class Frequent(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray
    repeats: int  # occurrences after a key's first, summed over all keys, whether they were kept or not


def tally(
    stage: str,
    function: Callable[[T], Tally],
    blocks: Blocks[T],
    min_count: int = 1,
    limit: int | None = None,
    budget: int = KEYS_PER_TASK,
) -> Frequent:
    """Add up `function(block)`, and keep the `limit` most frequent keys that occur at least `min_count` times.

    The most frequent come first, and the lower key wins a tie. Up to `budget` documents and distinct keys
    take one pass. More are shuffled through the open workspace. Without one, the workers may share no
    folder, so each `budget` keys take another pass.
    """
    tallies = blocks.map(partial(_tally_of, function=function))
    work = current_workspace()
    found = None
    if work is None or sum(blocks.rows) <= budget:
        found = _by_sweeps(stage, tallies, min_count, limit, budget, only_one=work is not None)
    if found is None:
        assert work is not None
        found = _by_shuffle(stage, tallies, min_count, limit, budget, work.folder("shuffle", uuid.uuid4().hex))
    order = np.argsort(-found.counts, kind="stable")
    return Frequent(found.keys[order], found.counts[order], found.repeats)


def _tally_of(block: T, function: Callable[[T], Tally]) -> Tally:
    keys, counts = function(block)
    return keys, counts.astype(np.int64)


def _at_most(found: Frequent, limit: int | None) -> Frequent:
    """The keys stay in ascending order."""
    if limit is None or len(found.keys) <= limit:
        return found
    best = np.sort(np.argsort(-found.counts, kind="stable")[:limit])
    return Frequent(found.keys[best], found.counts[best], found.repeats)


def _select(totals: Tally, min_count: int, limit: int | None) -> Frequent:
    keys, counts = totals
    enough = counts >= min_count
    return _at_most(Frequent(keys[enough], counts[enough], int(counts.sum()) - len(keys)), limit)


def _join(lower: Frequent, higher: Frequent, limit: int | None) -> Frequent:
    keys, counts = np.append(lower.keys, higher.keys), np.append(lower.counts, higher.counts)
    return _at_most(Frequent(keys, counts, lower.repeats + higher.repeats), limit)


def _by_shuffle(
    stage: str, tallies: Blocks[Tally], min_count: int, limit: int | None, budget: int, folder: str
) -> Frequent:
    try:
        totals = shuffled(stage, tallies, folder, budget)
        return reduce_blocks(stage, _select, [totals], min_count, limit, combine=partial(_join, limit=limit))
    finally:
        remove(folder)


def _by_sweeps(
    stage: str, tallies: Blocks[Tally], min_count: int, limit: int | None, budget: int, only_one: bool
) -> Frequent | None:
    """Each pass counts the `budget` lowest keys not yet seen. None if `only_one` pass is allowed, and is too few.

    Those keys are also among the lowest of every part that holds them, so cutting each partial sum loses no count.
    """
    found, lowest = Frequent(np.zeros(0, np.uint64), np.zeros(0, np.int64), 0), 0
    while True:
        combine = partial(_add_lowest, budget=budget)
        keys, counts = reduce_blocks(stage, _lowest, [tallies], lowest, budget, combine=combine)
        found = _join(found, _select((keys, counts), min_count, limit), limit)
        if len(keys) < budget or int(keys[-1]) == ALL_KEYS - 1:
            return found
        if only_one:
            return None
        lowest = int(keys[-1]) + 1


def _lowest(block: Tally, lowest: int, budget: int) -> Tally:
    keys, counts = block
    start = int(np.searchsorted(keys, np.uint64(lowest)))
    return keys[start : start + budget].copy(), counts[start : start + budget].copy()


def _add_lowest(left: Tally, right: Tally, budget: int) -> Tally:
    return _lowest(add_tallies(left, right), 0, budget)
