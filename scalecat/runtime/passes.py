"""Passes over row blocks: map each block in order, or reduce them all in a fixed tree.

Graphs go to the scheduler in bounded batches, which overlap. How a reduction is grouped depends on the data
alone, so its floating-point result is the same for any number of workers.
"""

import math
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, starmap
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key

from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import Blocks, Step, U, graph_of, held_blocks, identity, realise, stack
from scalecat.runtime.execute import Batch, execute, parallelism, working_on
from scalecat.runtime.progress import Progress

FAN_IN = 4
LONGEST_SPAN = 16
MANY_TASKS = 512  # enough for any cluster. More only burden the scheduler
LIGHT_RESULT = 32 * 2**20  # bytes that a task may hand on for each block that it reads
SPANS_PER_BATCH = 1024
FEWEST_JOINED_TASKS, TASKS_PER_THREAD = 128, 3  # what must be left where tasks are joined, to keep the load even
RESULTS_PER_THREAD = 24  # in a batch of results that are not small

R = TypeVar("R")  # what a block function returns


@dataclass(frozen=True)
class Place:
    """Where a block lies. A block function that takes `PLACE` as an argument gets its own."""

    index: int
    start: int


PLACE = Place(-1, -1)
MOST_NUMBERS = 2**22  # rows times numbers per row, in one slice


@dataclass(frozen=True)
class _Job:
    """What all tasks of a pass share. It is one node of the graph, so a worker receives it once."""

    key: str
    function: Callable[..., object]
    arguments: tuple[object, ...]
    steps: tuple[tuple[Step, ...], ...]
    combine: Callable[[Any, Any], Any]

    def on_block(self, place: Place, *sources: object) -> object:
        with working_on(self.key):
            blocks = map(realise, self.steps, sources)
            return self.function(*blocks, *(place if isinstance(a, Place) else a for a in self.arguments))

    def on_spans(self, *spans: Sequence[Sequence[Any]]) -> object:
        """One task. It combines the blocks of each span, and then the spans."""
        return reduce(self.combine, (reduce(self.combine, starmap(self.on_block, span)) for span in spans))


def _run(
    progress: Progress,
    function: Callable[..., object],
    inputs: Sequence[Blocks],
    arguments: tuple[object, ...],
    blocks_per_span: int,
    blocks_per_batch: int,
    spans_per_task: int = 1,
    combine: Callable[[Any, Any], Any] | None = None,
) -> Generator[Any, None, None]:
    """Yield the result of each task. With `combine`, a tree joins those, and each batch yields one result."""
    name = progress.stage.lower().replace(" ", "_").replace("-", "_")  # The dashboard cuts a key at "-".
    run, offsets = uuid.uuid4().hex, inputs[0].offsets.tolist()
    job = _Job(f"{name}_setup-{run}", function, arguments, tuple(blocks.steps for blocks in inputs), combine or add)
    shared = DataNode(job.key, job)

    def block(i: int) -> List:
        return List(Place(i, offsets[i]), *(blocks.sources[i] for blocks in inputs))

    def batch(indices: range) -> Batch:
        graph = graph_of(inputs)
        work: dict[Key, int] = {}
        for part in _chunks(indices, blocks_per_span * spans_per_task):
            key = (f"{name}-{run}", part.start)
            spans = (List(*map(block, span)) for span in _chunks(part, blocks_per_span))
            graph[key] = Task(key, _Job.on_spans, shared.ref(), *spans)
            work[key] = offsets[part.stop] - offsets[part.start]
        keys = list(work)
        while combine and len(keys) > 1:
            groups = _chunks(keys, FAN_IN)
            keys = [(f"{name}_combine-{run}", indices.start, len(graph) + i) for i in range(len(groups))]
            graph |= {key: Task(key, reduce, combine, List(*map(TaskRef, group))) for key, group in zip(keys, groups)}
        return Batch(graph, keys, work)

    return execute(shared, map(batch, _chunks(range(len(inputs[0].rows)), blocks_per_batch)), progress)


def _chunks(items: Sequence[Any], length: int) -> list[Any]:
    return [items[i : i + length] for i in range(0, len(items), length)]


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


def _joinable(n_tasks: int) -> int:
    """How many tasks can become one while all workers stay busy. The scheduler is slower than many workers."""
    if n_tasks < 2 * FEWEST_JOINED_TASKS:
        return 1  # without asking the scheduler
    return max(1, n_tasks // max(FEWEST_JOINED_TASKS, TASKS_PER_THREAD * parallelism()))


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
    count = len(inputs[0].rows)
    span = _span(count, result_bytes)
    # A task of FAN_IN spans adds them just as the tree's lowest level would, so this choice changes no bit.
    joined = FAN_IN if _joinable(count // span) >= FAN_IN else 1
    progress = Progress(stage, sum(inputs[0].rows))
    with closing(_run(progress, function, inputs, arguments, span, span * SPANS_PER_BATCH, joined, combine)) as sums:
        return reduce(combine, sums)


def _in_list(function: Callable[..., R], *arguments: object) -> list[R]:
    """A task adds up its blocks' results, and so joins these lists."""
    return [function(*arguments)]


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
    span = min(LONGEST_SPAN, _joinable(len(inputs[0].rows))) if small else 1
    size = span * SPANS_PER_BATCH if small else min(RESULTS_PER_THREAD * parallelism(), SPANS_PER_BATCH)
    progress = Progress(stage, sum(inputs[0].rows), unit)
    with closing(_run(progress, partial(_in_list, function), inputs, arguments, span, size)) as lists:
        yield from chain.from_iterable(lists)


def reduce_batches(
    stage: str, function: Callable[..., R], inputs: Sequence[Blocks], *arguments: object, unit: str = "documents"
) -> Iterator[R]:
    """Yield the sum of `function(*blocks, *arguments)` over each batch of blocks, in order. One pass.

    This is for a caller that may stop early. The batches depend on the workers, so the sums must be exact.
    """
    span = min(LONGEST_SPAN, _joinable(len(inputs[0].rows)))
    size = min(RESULTS_PER_THREAD * parallelism(), SPANS_PER_BATCH)
    return _run(Progress(stage, sum(inputs[0].rows), unit), function, inputs, arguments, span, size, combine=add)


def for_each(stage: str, function: Callable[..., R], items: Sequence[object], *arguments: object, unit: str) -> list[R]:
    """The small results of `function(item, *arguments)`, which the workers call for each of the items."""
    if not items:
        return []
    blocks = held_blocks(stage, (1,) * len(items), items)
    return list(map_blocks(stage, function, [blocks], *arguments, small=True, unit=unit))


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


def _cut(argument: object, rows: slice) -> object:
    if isinstance(argument, dict):
        return {name: view[rows] for name, view in argument.items()}
    if isinstance(argument, Place):
        return Place(argument.index, argument.start + rows.start)
    return argument[rows] if isinstance(argument, pa.Table) else argument


def _in_slices(
    function: Callable[..., U], length: int, combine: Callable[[U, U], U], views: dict[str, Block], *others: object
) -> U:
    first, arguments = next(iter(views.values())), (views, *others)
    count = first.shape[0] if is_sparse(first) else len(first)
    if count <= length:
        return function(*arguments)
    slices = (slice(start, start + length) for start in range(0, count, length))
    return reduce(combine, (function(*(_cut(argument, rows) for argument in arguments)) for rows in slices))


def sliced(function: Callable[..., U], width: int, combine: Callable[[U, U], U] = add) -> Callable[..., U]:
    """`function`, called on slices of its block. It takes views first; tables and a `Place` are cut too."""
    return partial(_in_slices, function, max(1, MOST_NUMBERS // width), combine)
