"""A piece is what one task reads: some whole files, or a slice of a large one."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import IO, Protocol

import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.sources.decoding import encoding_of, undecodable
from scalecat.sources.delimited import Layout, parse_delimited, read_layout
from scalecat.sources.jsonl import parse_jsonl
from scalecat.sources.lines import chunks, read_lines_between
from scalecat.sources.listing import File
from scalecat.sources.parquet import read_parquet
from scalecat.sources.records import Reading, Unreadable, from_rows
from scalecat.store.corpus import CorpusBlock, number_missing_ids
from scalecat.store.files import locate


class Piece(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, reading: Reading) -> Iterator[pa.Table]: ...


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    """Open a file, and put its name on whatever goes wrong with it as a whole."""
    fs, path = locate(file.url)
    try:
        with fs.open(path, "rb") as stream:
            yield stream
    except Unreadable as problem:
        raise ScalecatError(f"{file.url}: {problem}.") from None
    except UnicodeDecodeError as error:
        raise ScalecatError(f"{file.url}: {undecodable(error.encoding)}.") from None
    except (OSError, pa.ArrowException) as error:
        raise ScalecatError(
            f"{file.url} cannot be read as {file.format}: {error}. Check that the file is whole, or give its --format."
        ) from None


@dataclass(frozen=True)
class WholeFiles:
    files: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        documents: list[tuple[str, str, str]] = []
        for file in self.files:
            reading.file, reading.position = file.url, 0
            with opened(file) as stream:
                if file.format == "text":
                    data = stream.read()
                    text = data.decode(reading.options.encoding or encoding_of(data))
                    documents.append((file.name, text, file.label if reading.use_labels else ""))
                    continue
                yield from_rows(documents)
                documents, first = [], 1
                for table in _read_table(stream, file.format, reading):
                    yield table.set_column(0, "id", number_missing_ids(table["id"], file.name, first))
                    first += len(table)
        yield from_rows(documents)


def _read_table(stream: IO[bytes], format: str, reading: Reading) -> Iterator[pa.Table]:
    size = reading.options.block_size
    if format == "parquet":
        yield from read_parquet(stream, reading)
        return
    if stream.read(3) != codecs.BOM_UTF8:
        stream.seek(0)
    if format == "jsonl":
        yield from (parse_jsonl(data, reading) for data in chunks(stream, size))
        return
    parts = chunks(stream, size, Layout((), 0, 0).last_end)
    head = next(parts, b"")
    layout = read_layout(head)
    columns, reading.position = reading.choose(layout.names), layout.header_lines
    for data in chain([head[layout.header_bytes :]], parts):
        yield parse_delimited(data, layout, columns, reading)


@dataclass(frozen=True)
class Slice:
    """Bytes [start, stop) of a file of lines, or those row groups of a Parquet file."""

    file: File
    start: int
    stop: int
    size: int
    opens_file: bool
    layout: Layout | None = None

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        reading.file = self.file.url
        with opened(self.file) as stream:
            if self.file.format == "parquet":
                yield from read_parquet(stream, reading, range(self.start, self.stop))
            elif self.layout is None:
                data = read_lines_between(stream, self.start, self.stop)[1]
                yield parse_jsonl(data.removeprefix(codecs.BOM_UTF8), reading)
            else:
                stream.seek(self.start)
                reading.position = self.layout.header_lines if self.opens_file else 0
                columns = reading.choose(self.layout.names)
                yield parse_delimited(stream.read(self.stop - self.start), self.layout, columns, reading)


@dataclass(frozen=True)
class Copy:
    """A block of a corpus that is already stored."""

    block: CorpusBlock
    size: int = 1

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        yield self.block.read()
