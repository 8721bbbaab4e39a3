"""Step 2, plan: a source that has been listed but not yet read, and its pieces of about one block each."""

import codecs
import math
import os
import re
import uuid
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import compress, groupby, pairwise

import numpy as np
import pyarrow.parquet as pq
from dask.base import tokenize

from scalecat.errors import without_tokens
from scalecat.runtime.blocks import BLOCK_BYTES, Blocks, block_bytes_for, split_rows
from scalecat.runtime.passes import map_blocks
from scalecat.sources.columns import ALL, All, Wanted
from scalecat.sources.decoding import SAMPLE_BYTES, ByteRange, Utf8Stream, next_line
from scalecat.sources.formats import compression_of, look_up
from scalecat.sources.formats.csv import FOOTER_BYTES, Layout, header_bytes, read_layout
from scalecat.sources.formats.frames import HeldRecords, as_records
from scalecat.sources.formats.json import holds_pairs, is_spread_out
from scalecat.sources.formats.unknown import format_by_content
from scalecat.sources.ingest.listing import File, list_files
from scalecat.sources.ingest.opening import opened
from scalecat.sources.records import ReadOptions, choose_columns
from scalecat.store.corpus import CorpusBlock, open_corpus
from scalecat.store.files import PathLike, is_web, locate, printable
from scalecat.store.versions import kind_of, open_root


@dataclass(frozen=True)
class WholeFiles:
    files: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


@dataclass(frozen=True)
class Slice:
    """The lines that begin in bytes [start, stop) of a file, or those row groups of a Parquet file.

    With a `layout`, both ends lie between records.
    """

    file: File
    start: int
    stop: int
    size: int
    encoding: str | None = None
    layout: Layout | None = None


Piece = WholeFiles | Slice | CorpusBlock | HeldRecords  # what one task reads


def size_of(piece: Piece) -> int:
    """In bytes. What is stored or held already counts as one."""
    return piece.size if isinstance(piece, WholeFiles | Slice) else 1


def text_bytes(piece: Piece) -> int:
    """Roughly the bytes of text in a piece."""
    return sum(file.text_bytes for file in piece.files) if isinstance(piece, WholeFiles) else size_of(piece)


def plan(files: Sequence[File], options: ReadOptions) -> Iterator[Piece]:
    def divisible(file: File) -> bool:
        is_large = file.size > options.block_bytes
        return is_large and file.ranges and look_up(file.format).divisible and not compression_of(file.name)

    for large, run in groupby(files, divisible):
        if large:
            for file in run:
                yield from _slices(file, options) or [WholeFiles((file,))]
        else:
            small = list(run)
            for start, stop in _groups([file.size for file in small], options.block_bytes):
                yield WholeFiles(tuple(small[start:stop]))


def _groups(sizes: Sequence[int], block_size: int) -> list[tuple[int, int]]:
    return list(pairwise(np.cumsum([0, *split_rows(np.array(sizes), block_size)]).tolist()))


def _slices(file: File, options: ReadOptions) -> Sequence[Piece]:
    """No slices where only a reader that starts at the beginning can tell where records end."""
    with opened(file) as stream:
        if file.format == "parquet":
            metadata = pq.read_metadata(stream)
            sizes = [metadata.row_group(i).total_byte_size for i in range(metadata.num_row_groups)]
            return [Slice(file, a, b, sum(sizes[a:b])) for a, b in _groups(sizes, options.block_bytes) if a < b]
        text = Utf8Stream(stream, options.encoding)
        head, encoding, layout, start, end = text.head, text.encoding, None, 0, file.size
        if file.format == "unknown":
            file = replace(file, format=format_by_content(head, options))
        has_line_feeds = re.match(rb"[^\r\n]*\r?\n", head)
        line_feed = "\n".encode(encoding or "ascii").removeprefix(codecs.BOM_UTF8)
        if file.format == "mbox" or not has_line_feeds or line_feed != b"\n":
            return []
        if file.format in ("json", "jsonl") and (is_spread_out(head) or holds_pairs(head, options)):
            return []
        if file.format in ("csv", "tsv"):
            layout = read_layout(head, options, file.format == "tsv")
            choose_columns(layout.names, options)
            if not layout.quoted:
                return []
            start = header_bytes(ByteRange(stream, 0, SAMPLE_BYTES).read(SAMPLE_BYTES), layout)
            # A report's footer is known only as a whole, so no cut may fall within it.
            tail = ByteRange(stream, max(file.size - FOOTER_BYTES, start), file.size).read(FOOTER_BYTES)
            end -= len(tail) - replace(layout, quoted=False).footer_start(tail)
    # An even number of slices keeps two workers busy to the end.
    count = 2 * math.ceil(file.size / (2 * options.block_bytes))
    cuts = sorted({*np.linspace(start, end, count, endpoint=False, dtype=np.int64).tolist(), file.size})
    if layout is not None:
        cuts = _between_records(file, layout, cuts)
    inner = layout and replace(layout, may_have_footer=False)
    ranges = pairwise([0, *cuts[1:]])
    return [Slice(file, a, b, b - a, encoding, layout if b == file.size else inner) for a, b in ranges]


def _follow_quotes(file: File, layout: Layout, start: int, stop: int, first: bool) -> tuple[int, bool, bool, int]:
    with opened(file) as stream:
        start, stop = start if first else next_line(stream, start), next_line(stream, stop)
        data = ByteRange(stream, start, stop).read(stop - start)
    if_inside = layout.scan(data, inside=True)
    return start, layout.scan(data)[0], if_inside[0], if_inside[1]


def _between_records(file: File, layout: Layout, cuts: list[int]) -> list[int]:
    """Move each cut forward to where a record begins.

    A line break may lie inside quotes, which only the bytes before it can tell. So workers follow
    each range under both assumptions, and the answers are chained from the file's start.
    """
    if len(cuts) < 3:
        return cuts
    tasks = [partial(_follow_quotes, file, layout, start, stop, start == cuts[0]) for start, stop in pairwise(cuts)]
    scans: Blocks = Blocks("", tuple(stop - start for start, stop in pairwise(cuts)), tasks)
    moved, inside = {cuts[0], cuts[-1]}, False
    for start, after_outside, after_inside, first_end in map_blocks("split", tuple, [scans], small=True, unit="bytes"):
        if not inside:
            moved.add(start)
        elif first_end:
            moved.add(start + first_end)
        inside = after_inside if inside else after_outside
    return sorted(moved)


def holds_label_sets(path: PathLike) -> bool:
    """Whether this is a corpus that was ingested with several labels per document."""
    return kind_of(path) == "corpus" and bool(open_root(path)["summary"].get("multi_label"))


class Source:
    """One source, listed but not yet read, so that a mistaken path is found before any work."""

    def __init__(
        self,
        path: object,
        options: ReadOptions,
        use_labels: bool = True,
        columns: Sequence[str] | All = (),
        folder: str = "",
    ) -> None:
        """`path` may also be records in Python: see `formats.frames`.

        Its own `columns`, by name or `ALL`, are stored in the same read as its records: see `read_columns`.
        A `folder` goes before the names of its files: see `folders_of`.
        """
        self.options, self.use_labels, self.folder = options, use_labels, folder
        self.columns: Wanted = ALL if columns is ALL else tuple(columns)
        self.offers_unlabeled = True  # whether a message may recommend that flag
        self.is_weak = False  # whether its labels may be a language model's
        self.is_part = False  # see `part`
        self.data: object = None
        self.stored: list[CorpusBlock] | None = None
        self.files: list[File] = []
        self.skipped: list[str] = []
        if not isinstance(path, str | os.PathLike):
            self.path: PathLike = "the data given"
            self.data = as_records(path)
            self._content = uuid.uuid4().hex
            return
        self.path = path
        if kind_of(path):
            self.stored = [replace(block, use_labels=use_labels) for block in open_corpus(path)]
        else:
            self.files, self.skipped = list_files(path, options.format)
            if folder:
                self.files = [replace(file, name=f"{printable(folder)}/{file.name}") for file in self.files]
            if is_web(path):  # from here on it only names the source, and the files hold the whole URL
                self.path = without_tokens(locate(path)[1])
        if options.block_size is None:
            self.options = replace(options, block_size=block_bytes_for(self.size))
        self._content = self._listing_key()

    def _listing_key(self) -> str:
        content = "\0".join(f"{file.url}\0{file.name}\0{file.size}\0{file.stamp}" for file in self.files)
        stored = [asdict(block) for block in self.stored or []]
        return tokenize(content, stored, asdict(self.options), self.use_labels)

    def part(self, is_wanted: Sequence[bool]) -> "Source":
        """Some of the files. The others may have what these lack, so it is no fault to lack documents or a column."""
        source = copy(self)
        source.files, source.is_part = list(compress(self.files, is_wanted)), True
        source._content = source._listing_key()
        return source

    def with_columns(self, columns: Sequence[str] | All) -> "Source":
        """The same listing, to be read with these own columns."""
        source = copy(self)
        source.columns = ALL if columns is ALL else tuple(columns)
        return source

    @property
    def key(self) -> str:
        """Changes whenever what a read stores may."""
        return tokenize(self._content, self.columns)

    @property
    def size(self) -> int:
        """Roughly the bytes of text."""
        size = sum(min(1000 * block.stored_rows, BLOCK_BYTES) for block in self.stored or [])
        return size + sum(file.text_bytes for file in self.files)

    @property
    def is_parsed_in_python(self) -> bool:
        """Such files hold the GIL while they are read, so that threads cannot share the work."""
        return any(not look_up(file.format).divisible for file in self.files)

    def landmarks(self) -> list[str]:
        """Files that whoever can read this source must see."""
        return [file.url for file in self.files[:1]] + [f"{block.url}/zarr.json" for block in (self.stored or [])[:1]]

    def pieces(self) -> list[Piece]:
        return list(plan(self.files, self.options) if self.stored is None else self.stored)
