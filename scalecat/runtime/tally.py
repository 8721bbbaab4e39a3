"""Exact counts per 64-bit hash across all blocks, in bounded memory.

Where the keys are too many for one task, a shuffle brings the counts of each key together through files.
Keys are hashes, so equal ranges of them hold about equally many. First, tasks add up runs of blocks
and write files, each cut into `FAN` ranges of keys. Then a task reads one range from at most `FAN`
files, which is about as much as one whole file. If there were more files than that, it writes its
sum, cut into finer ranges, for another level. So each level has about as many tasks as there are files.

Dask's own shuffle, with a `groupby`, took 3.4 times the CPU time on 84 blocks of 100,000 synthetic keys.
The blocks here are sorted already, so they only need merging.
"""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from scalecat.errors import RunError
from scalecat.runtime.blocks import Blocks, held_blocks
from scalecat.runtime.passes import PLACE, Place, map_blocks, reduce_blocks
from scalecat.runtime.workspace import current_workspace
from scalecat.store.files import read_bytes, remove, write_whole
from scalecat.store.groups import checksum

ENTRY_BYTES = 3 * 8
FAN = 64  # the most files that a task reads, and the most ranges in a file
ALL_KEYS = 2**64

Tally = tuple[np.ndarray, np.ndarray]  # ascending uint64 keys, and their int64 counts

KEYS_PER_TASK = 2**21  # 32 MiB of keys and counts

T = TypeVar("T")


def write_sections(url: str, sections: Sequence[np.ndarray]) -> None:
    """Write uint64 arrays so that each can be read alone. A table first gives each one's start, end and checksum."""
    table, start = [], ENTRY_BYTES * len(sections)
    for section in sections:
        table.append([start, start + section.nbytes, int(checksum(section), 16)])
        start += section.nbytes
    with write_whole(url) as file:
        file.write(np.array(table, np.uint64).tobytes())
        for section in sections:
            file.write(section.tobytes())


def read_section(url: str, number: int) -> np.ndarray:
    damaged = RunError(f"The scratch file {url} is missing or damaged. Check the disk or the store")
    try:
        entry = read_bytes(url, number * ENTRY_BYTES, (number + 1) * ENTRY_BYTES)
        start, stop, expected = np.frombuffer(entry, np.uint64).tolist()
        # An object store may answer a request for an empty range with the whole file.
        section = np.frombuffer(read_bytes(url, start, stop) if stop > start else b"", np.uint64)
    except (FileNotFoundError, ValueError, OverflowError) as error:
        raise damaged from error
    if int(checksum(section), 16) != expected:
        raise damaged
    return section


def add_tallies(*tallies: Tally) -> Tally:
    keys = np.concatenate([keys for keys, _ in tallies])
    order = np.argsort(keys, kind="stable")  # This sort only merges runs that are in order already.
    keys = keys[order]
    counts = np.concatenate([counts for _, counts in tallies], dtype=np.int64)[order]
    is_last = np.ones(len(keys), bool)
    is_last[:-1] = keys[:-1] != keys[1:]
    ends = np.flatnonzero(is_last)
    return keys[ends], np.diff(np.cumsum(counts)[ends], prepend=0)  # This is quicker than `np.add.reduceat`.


@dataclass(frozen=True)
class _Part:
    """The keys from `low` up to `high`, which stand in the same section of each of some files."""

    low: int
    high: int
    section: int
    files: Sequence[str]

    def read(self) -> Tally:
        sections = [read_section(url, self.section).reshape(2, -1) for url in self.files]
        return add_tallies(*((keys, counts.view(np.int64)) for keys, counts in sections))


def _bounds(low: int, high: int, ways: int) -> list[int]:
    return [low + (high - low) * i // ways for i in range(ways + 1)]


def _parts(low: int, high: int, ways: int, files: Sequence[str]) -> list[_Part]:
    return [_Part(start, stop, i, files) for i, (start, stop) in enumerate(pairwise(_bounds(low, high, ways)))]


def _write(url: str, tally: Tally, low: int, high: int, ways: int) -> None:
    keys, counts = tally
    cuts = np.searchsorted(keys, np.array(_bounds(low, high, ways)[1:-1], np.uint64))
    sections = zip(np.split(keys, cuts), np.split(counts.view(np.uint64), cuts))
    write_sections(url, [np.concatenate(section) for section in sections])


def _spill(run: Iterator[Tally], folder: str, budget: int, fan: int, place: Place) -> list[str]:
    """Add up a run of blocks, writing a file whenever memory is full. Returns the files."""
    held: list[Tally] = []
    files: list[str] = []

    def write() -> None:
        files.append(f"{folder}/{place.index}-{len(files)}")
        _write(files[-1], add_tallies(*held), 0, ALL_KEYS, fan)
        held.clear()

    for block in run:
        held.append(block)
        if sum(len(keys) for keys, _ in held) >= budget:
            held[:] = [add_tallies(*held)]
            if len(held[0][0]) >= budget // 2:
                write()
    if held:
        write()
    return files


def _as_blocks(key: str, parts: Sequence[_Part], documents: int) -> Blocks[_Part]:
    """Progress is shown in documents, so each part stands for an equal share of them."""
    rows = tuple(stop - start for start, stop in pairwise(_bounds(0, documents, len(parts))))
    return held_blocks(key, rows, parts)


def _refine(part: _Part, folder: str, ways: int, place: Place) -> None:
    _write(f"{folder}/{place.index}", part.read(), part.low, part.high, ways)


def _next_level(stage: str, parts: Sequence[_Part], folder: str, documents: int) -> list[_Part]:
    """The same keys in narrower ranges, each of which lies in `FAN` times fewer files."""
    starts = range(0, len(parts[0].files), FAN)
    ways = min(FAN, len(starts))
    tasks: list[_Part] = []
    finer: list[_Part] = []
    for part in parts:
        files = [f"{folder}/{len(tasks) + i}" for i in range(len(starts))]
        tasks += [replace(part, files=part.files[start : start + FAN]) for start in starts]
        finer += _parts(part.low, part.high, ways, files)
    list(map_blocks(stage, _refine, [_as_blocks(folder, tasks, documents)], folder, ways, PLACE, small=True))
    return finer


def shuffled(stage: str, tallies: Blocks[Tally], folder: str, budget: int) -> Blocks[Tally]:
    """The sum of the tallies, as one block for each range of keys, in ascending order.

    A task holds about `budget` keys besides one block. The result is read from `folder`, which the caller removes.
    """
    level, documents, count = 0, sum(tallies.rows), len(tallies.rows)
    runs = tallies.in_runs(min(count, max(FAN, math.ceil(count / FAN))))
    written = map_blocks(stage, _spill, [runs], f"{folder}/0", budget, FAN, PLACE, small=True)
    parts = _parts(0, ALL_KEYS, FAN, [file for files in written for file in files])
    while len(parts[0].files) > FAN:
        parts = _next_level(stage, parts, f"{folder}/{level + 1}", documents)
        remove(f"{folder}/{level}")
        level += 1
    return _as_blocks(folder, parts, documents).map(_Part.read)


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
    tallies, work = blocks.map(function), current_workspace()
    join = partial(_join, limit=limit)
    if work is None or sum(blocks.rows) <= budget:
        sweeps = _sweeps(stage, tallies, budget)
        if work is None:
            return reduce(join, (_select(totals, min_count, limit) for totals in sweeps))
        totals = next(sweeps)
        if len(totals[0]) < budget:
            return _select(totals, min_count, limit)
    folder = work.folder("shuffle", uuid.uuid4().hex)
    try:
        return reduce_blocks(stage, _select, [shuffled(stage, tallies, folder, budget)], min_count, limit, combine=join)
    finally:
        remove(folder)


def _ranked(keys: np.ndarray, counts: np.ndarray, repeats: int, limit: int | None) -> Frequent:
    best = np.argsort(-counts, kind="stable")[:limit]
    return Frequent(keys[best], counts[best], repeats)


def _select(totals: Tally, min_count: int, limit: int | None) -> Frequent:
    keys, counts = totals
    enough = counts >= min_count
    return _ranked(keys[enough], counts[enough], int(counts.sum()) - len(keys), limit)


def _join(lower: Frequent, higher: Frequent, limit: int | None) -> Frequent:
    keys, counts = np.append(lower.keys, higher.keys), np.append(lower.counts, higher.counts)
    return _ranked(keys, counts, lower.repeats + higher.repeats, limit)


def _sweeps(stage: str, tallies: Blocks[Tally], budget: int) -> Iterator[Tally]:
    """Each pass yields the totals of the `budget` lowest keys not yet seen.

    Those keys are also among the lowest of every part that holds them, so cutting each partial sum loses no count.
    """
    lowest, combine = 0, partial(_add_lowest, budget=budget)
    while lowest < ALL_KEYS:
        keys, counts = reduce_blocks(stage, _lowest, [tallies], lowest, budget, combine=combine)
        yield keys, counts
        lowest = int(keys[-1]) + 1 if len(keys) == budget else ALL_KEYS


def _lowest(block: Tally, lowest: int, budget: int) -> Tally:
    keys, counts = block
    start = int(np.searchsorted(keys, np.uint64(lowest)))
    return keys[start : start + budget].copy(), counts[start : start + budget].astype(np.int64)


def _add_lowest(left: Tally, right: Tally, budget: int) -> Tally:
    return _lowest(add_tallies(left, right), 0, budget)
