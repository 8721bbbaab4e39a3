"""Lazy row blocks, and their translation from and to NumPy, SciPy and Dask arrays."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, ForwardRef, Generic, TypeAlias, TypeGuard, TypeVar

import numpy as np
from dask.base import tokenize
from dask.core import flatten
from dask.task_spec import DataNode, List, Task, TaskRef
from dask.typing import Key
from scipy import sparse

from scalecat.linalg.types import Block, is_sparse
from scalecat.store.groups import read_block

# dask.array is slow to import, and the commands never need it. Annotations use this name for its arrays.
if TYPE_CHECKING:
    from dask.array import Array as DaskArray
else:
    DaskArray = ForwardRef("dask.array.Array")

BLOCK_BYTES = 16 * 2**20
SMALL_BLOCK_BYTES, FEWEST_BLOCKS = 4 * 2**20, 8
ROW_BYTES = 256  # what a row costs besides its content, so that blocks of short rows stay small too

T = TypeVar("T", covariant=True)
U = TypeVar("U")
Step: TypeAlias = Callable[..., object]
Graph: TypeAlias = Mapping[Key, object]


@dataclass(frozen=True)
class Blocks(Generic[T]):
    """A recipe for row blocks of type `T`: a source for each, and steps applied to every one.

    A source is a function without arguments or, for a foreign Dask array, a reference into `graph`.
    Blocks are made inside the task that uses them, so they never travel between workers.
    """

    key: str  # changes whenever the content may
    rows: tuple[int, ...]
    sources: Sequence[object]
    steps: tuple[Step, ...] = ()
    graph: Graph = field(default_factory=dict)
    url: str | None = None  # set where the sources read groups `url/0`, `url/1`, ...

    @property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.rows, dtype=np.int64)])

    def map(self, function: Callable[..., U], *arguments: object) -> "Blocks[U]":
        """Lazily apply `function(block, *arguments)`, which must keep the rows."""
        step = partial(_call, function, arguments)
        return Blocks(tokenize(self.key, function, arguments), self.rows, self.sources, (*self.steps, step), self.graph)

    def only(self, indices: Sequence[int]) -> "Blocks[T]":
        """The blocks with the given numbers."""
        if len(indices) == len(self.rows):
            return self
        rows, sources = tuple(self.rows[i] for i in indices), [self.sources[i] for i in indices]
        return Blocks(tokenize(self.key, list(indices)), rows, sources, self.steps, self.graph)

    def in_runs(self, count: int) -> "Blocks[Iterator[T]]":
        """`count` runs of consecutive blocks. A run is an iterator, which makes each block only when it is reached."""
        runs = np.array_split(np.arange(len(self.rows)), count) if self.rows else []
        rows = tuple(sum(self.rows[i] for i in run) for run in runs)
        sources = [List(*(self.sources[i] for i in run)) for run in runs]
        step = partial(map, partial(realise, self.steps))
        return Blocks(tokenize(self.key, count), rows, sources, (step,), self.graph)

    def select(self, *names: str) -> "Blocks[T]":
        """Some arrays of blocks that are dicts of arrays. From a store, only those are read."""
        if self.url is None:
            return self
        return stored_blocks(self.url, tokenize(self.key, names), self.rows, names)


def _call(function: Callable[..., U], arguments: tuple[object, ...], block: object) -> U:
    return function(block, *arguments)


def realise(steps: Sequence[Step], source: object) -> object:
    block = source() if callable(source) else source
    for step in steps:
        block = step(block)
    return block


def stored_blocks(url: str, key: str, rows: tuple[int, ...], names: Sequence[str] | None = None) -> Blocks:
    return Blocks(key, rows, [partial(read_block, f"{url}/{i}", names) for i in range(len(rows))], url=url)


def held_blocks(key: str, rows: tuple[int, ...], blocks: Iterable[U]) -> Blocks[U]:
    return Blocks(key, rows, [partial(identity, block) for block in blocks])


def to_dask(blocks: Blocks, meta: Block, name: str) -> DaskArray:
    """A row-chunked array whose blocks are like `meta`, which has no rows and all the columns."""
    from scalecat.runtime.sparse_array import BlockArray, SparseArray

    name = f"{name}-{blocks.key}"
    steps = DataNode(f"steps-{blocks.key}", blocks.steps)
    graph = {**blocks.graph, steps.key: steps}
    for i, source in enumerate(blocks.sources):
        key: Key = (name, i, *[0] * (meta.ndim - 1))
        graph[key] = Task(key, realise, steps.ref(), source)
    kind = SparseArray if is_sparse(meta) else BlockArray
    array = kind(graph, name, (blocks.rows, *((length,) for length in meta.shape[1:])), meta=meta)
    array.recipe = blocks
    return array


def is_dask_array(X: object) -> TypeGuard[DaskArray]:
    """Whoever made a Dask array has imported dask.array."""
    return isinstance(X, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_lazy(X: object) -> bool:
    return isinstance(X, Blocks) or is_dask_array(X)


def as_blocks(X: Block | DaskArray | Blocks, rows: tuple[int, ...] | None = None) -> Blocks:
    """Row blocks of a NumPy, SciPy or Dask array, cut like `rows` if that is given."""
    if isinstance(X, Blocks):
        return X
    if not is_dask_array(X):
        rows = rows or split_rows(_row_bytes(X))
        parts = [X[start:stop] for start, stop in pairwise(np.cumsum([0, *rows]))] if rows[1:] else [X]
        return held_blocks(tokenize(X, rows), rows, parts)
    # Assigning into a Dask array renames it, and its recipe is then out of date.
    recipe: Blocks | None = getattr(X, "recipe", None)
    if recipe is not None and X.name.endswith(recipe.key) and rows in (None, recipe.rows):
        return recipe
    if np.isnan(X.shape).any():
        X = X.copy().compute_chunk_sizes()
    X = X.rechunk((rows or X.chunks[0], *[-1] * (X.ndim - 1)))
    sources = [TaskRef(key) for key in flatten(X.__dask_keys__())]
    return Blocks(X.name, tuple(X.chunks[0]), sources, (_as_rows,), dict(X.__dask_graph__()))


def identity(block: U) -> U:
    return block


def _as_rows(block: Block) -> Block:
    return sparse.csr_matrix(block) if sparse.issparse(block) else block


def _row_bytes(X: Block) -> np.ndarray:
    if is_sparse(X):
        return np.diff(X.indptr) * 8
    return np.full(len(X), X[:1].nbytes)


def block_bytes_for(total_bytes: int) -> int:
    """A small corpus gets smaller blocks, so that several workers have a share of it."""
    return min(BLOCK_BYTES, max(SMALL_BLOCK_BYTES, -(-total_bytes // FEWEST_BLOCKS)))


def split_rows(row_bytes: np.ndarray, block_bytes: int = BLOCK_BYTES) -> tuple[int, ...]:
    """Row counts of consecutive blocks that weigh about the same, and about `block_bytes` at most."""
    ends = np.cumsum(row_bytes + ROW_BYTES, dtype=np.int64)
    if len(ends) == 0:
        return (0,)
    count = -(-ends[-1] // block_bytes)
    cuts = np.searchsorted(ends, np.arange(1, count) * (ends[-1] / count), side="right")
    return tuple(np.diff(np.unique([0, *cuts, len(ends)])).tolist())


def stack(blocks: Iterable[Block]) -> Block:
    blocks = list(blocks)
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def graph_of(inputs: Sequence[Blocks]) -> dict[Key, object]:
    return {key: task for blocks in inputs for key, task in blocks.graph.items()}


def _realise_each(steps: Sequence[Sequence[Step]], sources: Sequence[object]) -> tuple[object, ...]:
    return tuple(map(realise, steps, sources))


def side_by_side(*inputs: Blocks) -> Blocks[tuple]:
    """Each block is a tuple of the inputs' blocks, which must be cut alike."""
    sources = [List(*row) for row in zip(*(blocks.sources for blocks in inputs), strict=True)]
    step = partial(_realise_each, [blocks.steps for blocks in inputs])
    return Blocks(tokenize([blocks.key for blocks in inputs]), inputs[0].rows, sources, (step,), graph_of(inputs))


def _realise_numbered(steps: Sequence[Sequence[Step]], numbered: tuple[int, object]) -> object:
    number, source = numbered
    return realise(steps[number], source)


def end_to_end(inputs: Sequence[Blocks[U]]) -> Blocks[U]:
    """The blocks of the first input, then those of the second, and so on."""
    if len(inputs) == 1:
        return inputs[0]
    rows = tuple(count for blocks in inputs for count in blocks.rows)
    sources = [List(number, source) for number, blocks in enumerate(inputs) for source in blocks.sources]
    step = partial(_realise_numbered, [blocks.steps for blocks in inputs])
    return Blocks(tokenize("end to end", [blocks.key for blocks in inputs]), rows, sources, (step,), graph_of(inputs))


def starts_of(blocks: Blocks) -> Blocks[int]:
    """For each block, the number of its first row."""
    return Blocks(tokenize(blocks.rows), blocks.rows, blocks.offsets[:-1].tolist())


def _masked(pair: tuple[Block, np.ndarray]) -> Block:
    block, mask = pair
    return block.filter(mask) if hasattr(block, "filter") else block[mask]


@dataclass(frozen=True)
class Selection:
    """Some rows of each block."""

    mask: Blocks[np.ndarray]
    rows: tuple[int, ...]  # how many of each block

    @property
    def is_everything(self) -> bool:
        return self.rows == self.mask.rows

    def only(self, indices: Sequence[int]) -> "Selection":
        return Selection(self.mask.only(indices), tuple(self.rows[i] for i in indices))

    def of(self, blocks: Blocks[U]) -> Blocks[U]:
        """The selected rows of `blocks`. A block that has none is left out."""
        if self.is_everything:
            return blocks
        masked: Blocks = side_by_side(blocks, self.mask).map(_masked)
        return replace(masked, rows=self.rows).only([i for i, count in enumerate(self.rows) if count])
