"""New recipes from several: blocks side by side, end to end, or cut down to some of their rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.base import tokenize
from dask.task_spec import List

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, Graph, Step, U, realise


def _graph_of(inputs: Sequence[Blocks]) -> Graph:
    return {key: task for blocks in inputs for key, task in blocks.graph.items()}


def _realise_each(steps: Sequence[Sequence[Step]], sources: Sequence[object]) -> tuple[object, ...]:
    return tuple(map(realise, steps, sources))


def side_by_side(*inputs: Blocks) -> Blocks[tuple]:
    """Each block is a tuple of the inputs' blocks, which must be cut alike."""
    sources = [List(*row) for row in zip(*(blocks.sources for blocks in inputs), strict=True)]
    step = partial(_realise_each, [blocks.steps for blocks in inputs])
    return Blocks(tokenize([blocks.key for blocks in inputs]), inputs[0].rows, sources, (step,), _graph_of(inputs))


def _realise_own(steps: Sequence[Sequence[Step]], source: tuple[int, object]) -> object:
    number, own = source
    return realise(steps[number], own)


def end_to_end(inputs: Sequence[Blocks[U]]) -> Blocks[U]:
    """The blocks of the first input, then those of the second, and so on."""
    if len(inputs) == 1:
        return inputs[0]
    rows = tuple(count for blocks in inputs for count in blocks.rows)
    sources = [List(number, source) for number, blocks in enumerate(inputs) for source in blocks.sources]
    step = partial(_realise_own, [blocks.steps for blocks in inputs])
    return Blocks(tokenize("end to end", [blocks.key for blocks in inputs]), rows, sources, (step,), _graph_of(inputs))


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
        masked = side_by_side(blocks, self.mask).map(_masked)
        selected: Blocks[U] = Blocks(masked.key, self.rows, masked.sources, masked.steps, masked.graph)
        return selected.only([i for i, count in enumerate(self.rows) if count])
