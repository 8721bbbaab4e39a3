"""Rows that a model goes on reading after its fit: kNN's references, an exact kernel's training rows."""

import uuid

import numpy as np

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks, stack
from scalecat.runtime.passes import PLACE, Place, map_blocks
from scalecat.runtime.workspace import current_workspace
from scalecat.store.groups import write_block
from scalecat.store.shelf import HELD_ROWS, Shelf


def _pieces(
    block: Block, rows: np.ndarray | None, length: int, url: str | None, place: Place
) -> list[tuple[int, Block | str]]:
    if rows is not None:
        start, stop = np.searchsorted(rows, [place.start, place.start + block.shape[0]])
        block = block[rows[start:stop] - place.start]
    pieces = [block[start : start + length] for start in range(0, block.shape[0], length)]
    if url is None:
        return [(piece.shape[0], piece) for piece in pieces]
    for i, piece in enumerate(pieces):
        write_block(f"{url}/{place.index}-{i}", piece)
    return [(piece.shape[0], f"{url}/{place.index}-{i}") for i, piece in enumerate(pieces)]


def shelve(stage: str, blocks: Blocks, length: int, rows: np.ndarray | None = None) -> Shelf:
    """The given rows (ascending; by default all) in pieces of at most `length`. One pass.

    In a workspace the pieces are stored, and outlast it for as long as the shelf is in use.
    """
    work, count = current_workspace(), sum(blocks.rows) if rows is None else len(rows)
    url = work.folder("shelf", uuid.uuid4().hex) if work and count > HELD_ROWS else None
    found = [p for pieces in map_blocks(stage, _pieces, [blocks], rows, length, url, PLACE) for p in pieces]
    if work and url:
        shelf = Shelf([size for size, _ in found], [place for _, place in found])
        work.spare(url, shelf)
        return shelf
    whole = stack(piece for _, piece in found)
    pieces = [whole[start : start + length] for start in range(0, count, length)]
    return Shelf([piece.shape[0] for piece in pieces], pieces)
