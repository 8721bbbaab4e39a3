"""A sample of a matrix's rows, as blocks of its own."""

import math
from collections.abc import Sequence

import numpy as np
from dask.base import tokenize
from dask.task_spec import List

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, Step, realise, stack
from scalecat.runtime.joins import side_by_side, starts_of
from scalecat.runtime.workspace import keep

FEWEST_BLOCKS = 6
MOST_PIECES = 512  # that one task joins


def _some_rows(pair: tuple[Block, int], chosen: np.ndarray) -> Block:
    block, start = pair
    first, last = np.searchsorted(chosen, [start, start + block.shape[0]])
    return block[chosen[first:last] - start]


def _stacked(sources: Sequence[object], steps: Sequence[Step]) -> Block:
    return stack(realise(steps, source) for source in sources)


def thinned(stage: str, blocks: Blocks[Block], step: int, generator: np.random.Generator) -> Blocks[Block]:
    """One row at random from each run of `step` rows, whatever the blocks are. One pass.

    The few rows of each block are stored, and then joined into blocks that are no larger than the given ones.
    """
    runs = sum(blocks.rows) // step
    chosen = step * np.arange(runs) + generator.integers(step, size=runs)
    rows = np.diff(np.searchsorted(chosen, blocks.offsets))
    cut = side_by_side(blocks, starts_of(blocks)).map(_some_rows, chosen)
    cut = Blocks(cut.key, tuple(rows.tolist()), cut.sources, cut.steps, cut.graph).only(np.flatnonzero(rows).tolist())
    pieces: Blocks[Block] = keep(stage, cut, in_memory=True)

    count = len(pieces.rows)
    n_blocks = max(FEWEST_BLOCKS, math.ceil(len(rows) / step), math.ceil(count / MOST_PIECES))
    groups = np.array_split(np.arange(count), min(count, n_blocks))
    sources = [List(*(pieces.sources[i] for i in group)) for group in groups]
    joined: Blocks = Blocks(tokenize(pieces.key), tuple(sum(pieces.rows[i] for i in g) for g in groups), sources)
    return keep(stage, joined.map(_stacked, pieces.steps), in_memory=True)
