"""Passes over row blocks: map each block in order, or reduce them all in a fixed tree.

Graphs go to the scheduler in bounded batches. How a reduction is grouped depends on the data
alone, so its floating-point result is the same for any number of workers.
"""

import math
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, Step, identity, realise, stack
from scalecat.runtime.execute import execute, parallelism
from scalecat.runtime.progress import Progress

FAN_IN = 4
LONGEST_SPAN = 16
MANY_TASKS = 512  # enough for any cluster. More only burden the scheduler
LIGHT_RESULT = 32 * 2**20  # bytes that a task may hand on for each block that it reads
SPANS_PER_BATCH = 1024

R = TypeVar("R")  # what a block function returns


@dataclass(frozen=True)
class Place:
    """Where a block lies. A block function that takes `PLACE` as an argument gets its own."""

    index: int
    start: int


PLACE = Place(-1, -1)


@dataclass(frozen=True)
class _Job:
    """What all tasks of a pass share. It is one node of the graph, so a worker receives it once."""

    function: Callable[..., object]
    arguments: tuple[object, ...]
    steps: tuple[tuple[Step, ...], ...]
    combine: Callable[[Any, Any], Any] | None

    def on_block(self, place: Place, *sources: object) -> object:
        blocks = (realise(steps, source) for steps, source in zip(self.steps, sources))
        return self.function(*blocks, *(place if isinstance(a, Place) else a for a in self.arguments))

    def on_span(self, *span: Sequence[Any]) -> object:
        results = (self.on_block(*block) for block in span)
        return list(results) if self.combine is None else reduce(self.combine, results)


class _Graph:
    """The tasks of one batch."""

    def __init__(self, stage: str, job: _Job, inputs: Sequence[Blocks]) -> None:
        self.run = uuid.uuid4().hex
        self.name = stage.lower().replace(" ", "_").replace("-", "_")  # the dashboard cuts a key at "-"
        self.inputs, self.offsets = inputs, inputs[0].offsets
        self.job = DataNode(f"{self.name}_setup-{self.run}", job)
        self.tasks: dict[Key, object] = {self.job.key: self.job}
        for blocks in inputs:
            self.tasks.update(blocks.graph)
        self.work: dict[Key, int] = {}

    def span(self, indices: range) -> Key:
        key = (f"{self.name}-{self.run}", indices.start)
        span = [List(Place(i, int(self.offsets[i])), *(b.sources[i] for b in self.inputs)) for i in indices]
        # Dask gives a pass with few tasks to the one worker that holds the job, unless they are marked as producers.
        is_free = not any(blocks.graph for blocks in self.inputs)
        self.tasks[key] = Task(key, _Job.on_span, self.job.ref(), *span, _data_producer=is_free)
        self.work[key] = int(self.offsets[indices.stop] - self.offsets[indices.start])
        return key

    def tree(self, keys: list[Key], combine: Callable[[R, R], R]) -> Key:
        while len(keys) > 1:
            groups, keys = [keys[i : i + FAN_IN] for i in range(0, len(keys), FAN_IN)], []
            for group in groups:
                key = (f"{self.name}_combine-{self.run}", len(self.tasks))
                self.tasks[key] = Task(key, reduce, combine, List(*map(TaskRef, group)))
                keys.append(key)
        return keys[0]


def _ranges(indices: range, length: int) -> list[range]:
    return [indices[i : i + length] for i in range(0, len(indices), length)]


def add(left: Any, right: Any) -> Any:
    """Add numbers, arrays, Counters or lists (which concatenate), or tuples or dicts of those."""
    if type(left) is dict:
        return {name: add(left[name], right[name]) for name in left}
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


def _span(n_blocks: int, result_bytes: int) -> int:
    """How many consecutive blocks one task folds: one, unless there are very many or their results are heavy."""
    for_weight = min(math.ceil(result_bytes / LIGHT_RESULT), math.isqrt(n_blocks // 2))
    return min(LONGEST_SPAN, max(1, n_blocks // MANY_TASKS, for_weight))


def reduce_blocks(
    stage: str,
    function: Callable[..., R],
    inputs: Sequence[Blocks],
    *arguments: object,
    combine: Callable[[R, R], R] = add,
    result_bytes: int = 0,
) -> R:
    """Combine `function(*blocks, *arguments)` over all blocks, in row order. One pass.

    Give `result_bytes` where one block's result can be much larger than the block.
    """
    job = _Job(function, arguments, tuple(blocks.steps for blocks in inputs), combine)
    count = len(inputs[0].rows)
    span = _span(count, result_bytes)
    progress = Progress(stage, sum(inputs[0].rows))

    def run(batch: range) -> R:
        graph = _Graph(stage, job, inputs)
        root = graph.tree([graph.span(indices) for indices in _ranges(batch, span)], combine)
        return execute(graph.tasks, [root], graph.work, progress)[0]

    return reduce(combine, map(run, _ranges(range(count), span * SPANS_PER_BATCH)))


def map_blocks(
    stage: str,
    function: Callable[..., R],
    inputs: Sequence[Blocks],
    *arguments: object,
    small: bool = False,
    unit: str = "documents",
) -> Iterator[R]:
    """Yield `function(*blocks, *arguments)` for each block, in order. One pass.

    Results are fetched some dozens per worker at a time, unless they are `small`.
    """
    job = _Job(function, arguments, tuple(blocks.steps for blocks in inputs), None)
    progress = Progress(stage, sum(inputs[0].rows), unit)
    for batch in _ranges(
        range(len(inputs[0].rows)), SPANS_PER_BATCH if small else min(48 * parallelism(), SPANS_PER_BATCH)
    ):
        graph = _Graph(stage, job, inputs)
        keys = [graph.span(indices) for indices in _ranges(batch, 1)]
        for (result,) in execute(graph.tasks, keys, graph.work, progress):
            yield result


def gather(stage: str, blocks: Blocks[Block]) -> Block:
    """All blocks as one array on the client."""
    return stack(map_blocks(stage, identity, [blocks]))


def _rows_of(block: Block, rows: np.ndarray) -> Block:
    return block.take(rows) if isinstance(block, pa.Array | pa.ChunkedArray) else block[rows]


def _take(*arguments: Any) -> tuple[list[Block], ...]:
    *blocks, rows, offsets, finish, place = arguments
    start, stop = np.searchsorted(rows, offsets[place.index : place.index + 2])
    return tuple([finish(_rows_of(block, rows[start:stop] - place.start))] for block in blocks)


def take_rows(stage: str, inputs: Sequence[Blocks], rows: np.ndarray, finish: Step = identity) -> tuple[Block, ...]:
    """Bring the given rows of each input to the client, in the given order. Workers `finish` them first.

    One pass over the blocks that hold any of them.
    """
    order, offsets = np.argsort(rows, kind="stable"), inputs[0].offsets
    rows = np.asarray(rows, np.int64)[order]
    used, places = np.unique(np.searchsorted(offsets, rows, side="right") - 1, return_inverse=True)
    inputs = [blocks.only(used.tolist() or [0]) for blocks in inputs]
    rows = rows - offsets[used[places]] + inputs[0].offsets[places]
    parts = reduce_blocks(stage, _take, inputs, rows, inputs[0].offsets, finish, PLACE)
    return tuple(stack(part)[np.argsort(order)] for part in parts)
