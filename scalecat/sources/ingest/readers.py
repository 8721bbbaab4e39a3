"""From a file to its records: open it, unpack it, and hand it to its format's reader."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

import pyarrow as pa
from fsspec.compression import compr

from scalecat.errors import ScalecatError
from scalecat.sources import limits
from scalecat.sources.formats import Kind, compression_of, look_up, reader_of
from scalecat.sources.formats.csv import read_delimited
from scalecat.sources.formats.csv_layout import Layout
from scalecat.sources.formats.json import read_json
from scalecat.sources.formats.unknown import format_by_content
from scalecat.sources.ingest.listing import File
from scalecat.sources.records import BadRecord, Reading
from scalecat.sources.streams.decoding import Utf8Stream, undecodable
from scalecat.store.faults import explained
from scalecat.store.files import locate

PACKED_TABLE_BYTES = 256 * 2**20
_BROKEN = (OSError, EOFError, NotImplementedError, pa.ArrowException, lzma.LZMAError, zlib.error, SyntaxError)


@contextmanager
def blamed(name: str, format: str) -> Iterator[None]:
    """Put a file's name on whatever goes wrong with it as a whole."""
    try:
        with explained(name):
            yield
    except limits.Unreadable as problem:
        raise ScalecatError(f"{name}: {problem}.") from None
    except UnicodeError as error:
        raise ScalecatError(f"{name}: {undecodable(getattr(error, 'encoding', None))}.") from None
    except (*_BROKEN, tarfile.TarError, zipfile.BadZipFile) as error:
        as_format = "" if format == "unknown" else f" as {format}"
        raise ScalecatError(
            f"{name} cannot be read{as_format}: {error}. Check that the file is whole, or give its --format."
        ) from None


def unpacked(stream: IO[bytes], name: str) -> IO[bytes]:
    """If the name says that it is compressed, the result can only be read forwards."""
    compression = compression_of(name)
    if compression is None:
        return stream
    if compression == "zstd":  # unlike fsspec's, Arrow's reads on past the first frame and notices a cut
        decompressed = pa.CompressedInputStream(stream, "zstd")
    else:
        decompressed = compr[compression](stream, mode="rb")
    return cast(IO[bytes], limits.Unpacking(decompressed, stream.tell))


@contextmanager
def opened(file: File) -> Iterator[IO[bytes]]:
    fs, path = locate(file.url)
    with blamed(file.url, file.format), fs.open(path, "rb") as stream:
        yield unpacked(stream, file.name)


def read_records(stream: IO[bytes], format: str, reading: Reading) -> Iterator[pa.Table]:
    """The records of a whole file that holds many."""
    if look_up(format).kind is not Kind.BINARY:
        return read_text_records(Utf8Stream(stream, reading.options.encoding), format, reading)
    if isinstance(stream, limits.Unpacking | tarfile.ExFileObject | zipfile.ZipExtFile):  # these cannot seek
        if (data := limits.read_whole(stream, PACKED_TABLE_BYTES)) is None:
            raise limits.Unreadable(f"packed {format} is read up to a limit of 256 MiB. Unpack it first")
        stream = io.BytesIO(data)
    return reader_of(format)(stream, reading)


def read_text_records(
    stream: Utf8Stream, format: str, reading: Reading, layout: Layout | None = None, whole_file: bool = True
) -> Iterator[pa.Table]:
    format = format_by_content(stream.peek(), reading.options) if format == "unknown" else format
    try:
        if layout is not None:  # a slice has no header of its own
            yield from read_delimited(stream, reading, format == "tsv", layout)
        elif format in ("json", "jsonl") and not whole_file:  # a slice cannot begin an array
            yield from read_json(stream, reading, whole_file=False)
        else:
            yield from reader_of(format)(stream, reading)
    except limits.TooLong as problem:
        raise BadRecord(reading.file, "line", reading.position + 1, str(problem)) from None
    reading.decoded(stream.encoding, stream.example)
