"""Share files out into pieces of about one block each."""

import codecs
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from scalecat.runtime.blocks import Blocks, split_rows
from scalecat.runtime.passes import map_blocks
from scalecat.sources.decoding import SAMPLE_BYTES
from scalecat.sources.delimited import Layout, read_layout
from scalecat.sources.lines import read_lines_between
from scalecat.sources.listing import File
from scalecat.sources.parquet import row_group_sizes
from scalecat.sources.pieces import Piece, Slice, WholeFiles, opened
from scalecat.sources.records import ReadOptions, choose_columns


def plan(files: Sequence[File], options: ReadOptions) -> Iterator[Piece]:
    for large, run in groupby(files, lambda file: file.size > options.block_size and file.format != "text"):
        if large:
            for file in run:
                yield from _slices(file, options)
        else:
            small = list(run)
            for start, stop in _groups([file.size for file in small], options.block_size):
                yield WholeFiles(tuple(small[start:stop]))


def _groups(sizes: Sequence[int], block_size: int) -> list[tuple[int, int]]:
    return list(pairwise(np.cumsum([0, *split_rows(np.array(sizes), block_size)]).tolist()))


def _slices(file: File, options: ReadOptions) -> Sequence[Piece]:
    with opened(file) as stream:
        if file.format == "parquet":
            sizes = row_group_sizes(stream)
            return [Slice(file, a, b, sum(sizes[a:b]), a == 0) for a, b in _groups(sizes, options.block_size)]
        head = stream.read(SAMPLE_BYTES)
        if b"\n" not in head:
            return [WholeFiles((file,))]
        layout, start = None, 0
        if file.format == "csv":
            start = 3 * head.startswith(codecs.BOM_UTF8)
            layout = read_layout(head[start:])
            choose_columns(layout.names, options)
            start += layout.header_bytes
    # An even number of slices keeps two workers busy to the end.
    count = -(-file.size // (2 * options.block_size)) * 2
    cuts = np.unique(np.linspace(start, file.size, count + 1, dtype=np.int64)).tolist()
    if layout is not None:
        cuts = _between_records(file, layout, cuts)
    return [Slice(file, a, b, b - a, a == start, layout) for a, b in pairwise(cuts)]


def _follow_quotes(file: File, layout: Layout, start: int, stop: int) -> tuple[int, bool, bool, int]:
    with opened(file) as stream:
        start, data = read_lines_between(stream, start, stop)
    if_inside = layout.scan(data, inside=True)
    return start, layout.scan(data)[0], if_inside[0], if_inside[1]


def _between_records(file: File, layout: Layout, cuts: list[int]) -> list[int]:
    """Move each cut forward to where a record begins.

    A line break may lie inside quotes, which only the bytes before it can tell. So workers follow
    each range under both assumptions, and the answers are chained from the file's start.
    """
    ranges = list(pairwise(cuts))
    if len(ranges) < 2:
        return cuts
    scans = Blocks(
        "", tuple(b - a for a, b in ranges), [partial(_follow_quotes, file, layout, a, b) for a, b in ranges]
    )
    moved, inside = {cuts[0], cuts[-1]}, False
    for start, after_outside, after_inside, first_end in map_blocks("split", tuple, [scans], small=True, unit="bytes"):
        if not inside or first_end:
            moved.add(start + first_end * inside)
        inside = after_inside if inside else after_outside
    return sorted(moved)
