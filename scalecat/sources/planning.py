"""Share files out into pieces of about one block each."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, pairwise

import numpy as np

from scalecat.runtime.blocks import Blocks, split_rows
from scalecat.runtime.passes import map_blocks
from scalecat.sources.decoding import SAMPLE_BYTES, Utf8Stream
from scalecat.sources.formats import compression_of
from scalecat.sources.json_records import is_spread_out
from scalecat.sources.layout import Layout, header_bytes, read_layout
from scalecat.sources.lines import Window, next_line
from scalecat.sources.listing import File
from scalecat.sources.parquet import row_group_sizes
from scalecat.sources.pieces import Piece, Slice, WholeFiles
from scalecat.sources.readers import format_by_content, opened
from scalecat.sources.records import ReadOptions, choose_columns

_DIVISIBLE = ("csv", "tsv", "json", "jsonl", "lines", "fasttext", "parquet", "unknown")


def plan(files: Sequence[File], options: ReadOptions) -> Iterator[Piece]:
    def divisible(file: File) -> bool:
        return file.size > options.block_size and file.format in _DIVISIBLE and not compression_of(file.name)

    for large, run in groupby(files, divisible):
        if large:
            for file in run:
                yield from _slices(file, options) or [WholeFiles((file,))]
        else:
            small = list(run)
            for start, stop in _groups([file.size for file in small], options.block_size):
                yield WholeFiles(tuple(small[start:stop]))


def _groups(sizes: Sequence[int], block_size: int) -> list[tuple[int, int]]:
    return list(pairwise(np.cumsum([0, *split_rows(np.array(sizes), block_size)]).tolist()))


def _slices(file: File, options: ReadOptions) -> Sequence[Piece]:
    """None where only a reader that starts at the beginning can tell where records end."""
    with opened(file) as stream:
        if file.format == "parquet":
            sizes = row_group_sizes(stream)
            return [Slice(file, a, b, sum(sizes[a:b])) for a, b in _groups(sizes, options.block_size) if a < b]
        text = Utf8Stream(stream, options.encoding)
        head, encoding, layout, start = text.peek(), text.encoding, None, 0
        if file.format == "unknown":
            file = replace(file, format=format_by_content(head, options))
        if not re.match(rb"[^\r\n]*\r?\n", head) or "\n".encode(encoding or "ascii").lstrip(b"\xef\xbb\xbf") != b"\n":
            return []
        if file.format in ("json", "jsonl") and is_spread_out(head):
            return []
        if file.format in ("csv", "tsv"):
            layout = read_layout(head, options, file.format == "tsv")
            choose_columns(layout.names, options)
            if not layout.quoted:
                return []
            start = header_bytes(Window(stream, 0, SAMPLE_BYTES).read(SAMPLE_BYTES), layout)
    # An even number of slices keeps two workers busy to the end.
    count = -(-file.size // (2 * options.block_size)) * 2
    cuts = np.unique(np.linspace(start, file.size, count + 1, dtype=np.int64)).tolist()
    if layout is not None:
        cuts = _between_records(file, layout, cuts)
    return [Slice(file, a, b, b - a, encoding, layout) for a, b in pairwise([0, *cuts[1:]])]


def _follow_quotes(file: File, layout: Layout, start: int, stop: int, first: bool) -> tuple[int, bool, bool, int]:
    with opened(file) as stream:
        start, stop = start if first else next_line(stream, start), next_line(stream, stop)
        data = Window(stream, start, stop).read(stop - start)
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
        "",
        tuple(b - a for a, b in ranges),
        [partial(_follow_quotes, file, layout, a, b, a == cuts[0]) for a, b in ranges],
    )
    moved, inside = {cuts[0], cuts[-1]}, False
    for start, after_outside, after_inside, first_end in map_blocks("split", tuple, [scans], small=True, unit="bytes"):
        if not inside or first_end:
            moved.add(start + first_end * inside)
        inside = after_inside if inside else after_outside
    return sorted(moved)
