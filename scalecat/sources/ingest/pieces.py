"""A piece is what one task reads: some whole files, a slice of a large one, or a stored block."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import IO, Protocol, runtime_checkable

import pyarrow as pa

from scalecat.errors import without_tokens
from scalecat.sources.formats import ARCHIVES, DOCUMENTS, format_of
from scalecat.sources.formats.archives import members
from scalecat.sources.formats.csv import pass_header
from scalecat.sources.formats.csv_layout import Layout
from scalecat.sources.formats.parquet import read_parquet
from scalecat.sources.formats.text import read_documents
from scalecat.sources.ingest.listing import File, is_listed, sort_out
from scalecat.sources.ingest.own_outputs import EXPORTS, MARKER_BYTES, may_mark_output, own_outputs
from scalecat.sources.ingest.readers import blamed, opened, read_records, read_text_records, unpacked
from scalecat.sources.ingest.table_folders import refuse_logged_tables, with_partition
from scalecat.sources.limits import read_whole
from scalecat.sources.records import Reading, Record, from_rows
from scalecat.sources.streams.chunks import Window, next_line
from scalecat.sources.streams.decoding import Utf8Stream
from scalecat.store.corpus import CorpusBlock, number_missing_ids
from scalecat.store.files import printable
from scalecat.store.overwriting import stream_hash

DOCUMENT_BYTES_AT_ONCE = 2**22


@runtime_checkable
class Piece(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, reading: Reading) -> Iterator[pa.Table]: ...


@dataclass(frozen=True)
class WholeFiles:
    files: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        return _as_tables(record for file in self.files for record in _read_file(file, reading))


def _as_tables(found: Iterable[pa.Table | Record]) -> Iterator[pa.Table]:
    """Gather single documents, since a table for each would be slow."""
    documents, size = [], 0
    for item in found:
        if isinstance(item, tuple):
            documents.append(item)
            size += len(item[1]) + 256
            if size > DOCUMENT_BYTES_AT_ONCE:
                yield from_rows(documents)
                documents, size = [], 0
        else:
            yield from_rows(documents)
            documents, size = [], 0
            yield item
    yield from_rows(documents)


def _read_file(file: File, reading: Reading) -> Iterator[pa.Table | Record]:
    with opened(file) as stream:
        if file.format in ARCHIVES:
            yield from _read_archive(stream, file, reading)
        else:
            yield from _read(stream, file, reading)


def _read(stream: IO[bytes], file: File, reading: Reading) -> Iterator[pa.Table | Record]:
    reading.file, reading.position, first = printable(without_tokens(file.url)), 0, 1
    if file.format in DOCUMENTS:
        for identifier, text in read_documents(stream, file.name, file.format, reading):
            yield identifier, text, file.label if reading.use_labels else ""
        return
    for table in with_partition(read_records(stream, file.format, reading), file.name, reading):
        yield table.set_column(0, "id", number_missing_ids(table["id"], file.name, first))
        first += len(table)


def _input_members(stream: IO[bytes], archive: File, reading: Reading) -> list[tuple[str, bool]]:
    """The name of each member that is neither hidden nor our own output, and whether it is a regular file."""
    names, markers = [], {}
    for name, opener in members(stream, archive.format):
        if is_listed(name):
            names.append((name, bool(opener)))
            if opener and may_mark_output(name):
                with opener() as member:
                    markers[name] = read_whole(member, MARKER_BYTES) or b""

    def hashes(wanted: list[str]) -> dict[str, str]:
        with opened(archive) as again:
            found = members(again, archive.format)
            return {name: stream_hash(opener()) for name, opener in found if opener and name in wanted}

    ours, exports = own_outputs(dict(names), lambda name: markers.get(name, b""), hashes)
    reading.notes[EXPORTS] += exports
    return [(name, regular) for name, regular in names if name not in ours]


def _read_archive(stream: IO[bytes], archive: File, reading: Reading) -> Iterator[pa.Table | Record]:
    """Twice through: which folders are classes shows only when all names are known."""
    names = _input_members(stream, archive, reading)
    refuse_logged_tables(archive.url, [name for name, _ in names])
    given = None if reading.options.format in ARCHIVES else reading.options.format
    files = []
    for name, regular in names:
        format = format_of(name, given, alone=len(names) == 1)
        if not regular or format in ARCHIVES:
            format = "binary"  # links and inner archives are skipped, like pictures
        files.append(File(f"{archive.url}, {name}", name, 0, "", format))
    kept, skipped = sort_out(files)
    reading.skip_files(skipped)
    by_name = {file.name: file for file in kept}
    with opened(archive) as again:
        for name, opener in members(again, archive.format):
            if opener and (file := by_name.get(name)):
                file = file if archive.alone else replace(file, name=f"{archive.name}/{name}")
                with blamed(file.url, file.format), opener() as member:
                    yield from _read(unpacked(member, name), file, reading)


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

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        return with_partition(self._records(reading), self.file.name, reading)

    def _records(self, reading: Reading) -> Iterator[pa.Table]:
        reading.file = printable(without_tokens(self.file.url))
        with opened(self.file) as stream:
            if self.file.format == "parquet":
                yield from read_parquet(stream, reading, range(self.start, self.stop))
                return
            ends = (self.start, self.stop) if self.layout else (next_line(stream, at) for at in (self.start, self.stop))
            text = Utf8Stream(Window(stream, *ends), self.encoding, begins_file=self.start == 0)
            if self.layout and self.start == 0:
                pass_header(text, self.layout, reading)
            yield from read_text_records(text, self.file.format, reading, self.layout, whole_file=False)
            reading.encoding = text.encoding


@dataclass(frozen=True)
class Copy:
    """A block of a corpus that is already stored."""

    block: CorpusBlock
    size: int = 1

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        yield self.block.read()
