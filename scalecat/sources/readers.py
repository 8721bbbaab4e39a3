"""From a file to its records: open it, unpack it, and hand it to its format's reader."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
from fsspec.compression import compr

from scalecat.errors import ScalecatError
from scalecat.sources import limits
from scalecat.sources.decoding import Utf8Stream, undecodable
from scalecat.sources.delimited import read_delimited
from scalecat.sources.excel import read_excel
from scalecat.sources.formats import compression_of
from scalecat.sources.json_records import is_spread_out, read_json
from scalecat.sources.layout import Layout, as_lines, read_layout
from scalecat.sources.listing import File
from scalecat.sources.parquet import read_parquet
from scalecat.sources.plain import FASTTEXT_LABEL, read_lines
from scalecat.sources.records import BadRecord, Reading, ReadOptions, find_header
from scalecat.store.files import locate

PACKED_TABLE_BYTES = 256 * 2**20
_BROKEN = (OSError, EOFError, NotImplementedError, pa.ArrowException, lzma.LZMAError, zlib.error, SyntaxError)


@contextmanager
def blamed(name: str, format: str) -> Iterator[None]:
    """Put a file's name on whatever goes wrong with it as a whole."""
    try:
        yield
    except limits.Unreadable as problem:
        raise ScalecatError(f"{name}: {problem}.") from None
    except UnicodeError as error:
        raise ScalecatError(f"{name}: {undecodable(getattr(error, 'encoding', None))}.") from None
    except (*_BROKEN, tarfile.TarError, zipfile.BadZipFile) as error:
        raise ScalecatError(
            f"{name} cannot be read{f' as {format}' * (format != 'unknown')}: {error}. "
            "Check that the file is whole, or give its --format."
        ) from None


def unpacked(stream: IO[bytes], name: str) -> Any:
    match compression := compression_of(name):
        case None:
            return stream
        case "zstd":  # unlike fsspec's, Arrow's reads on past the first frame and notices a cut
            return limits.Unpacking(pa.CompressedInputStream(stream, "zstd"), stream.tell)
    return limits.Unpacking(compr[compression](stream, mode="rb"), stream.tell)


@contextmanager
def opened(file: File) -> Iterator[Any]:
    fs, path = locate(file.url)
    with blamed(file.url, file.format), fs.open(path, "rb") as stream:
        yield unpacked(stream, file.name)


def format_by_content(head: bytes, options: ReadOptions) -> str:
    """Of a file whose name does not say."""
    if head.startswith((b"PAR1", b"PK\x03\x04", b"\x1f\x8b")) or head.count(0) > len(head) / 50:
        raise limits.Unreadable("this is not text. Give the file its usual suffix, or name its --format")
    if is_spread_out(head) or head.lstrip().startswith(b'{"'):
        return "json"
    if any(FASTTEXT_LABEL.search(line) for line in as_lines(head)):
        return "fasttext"
    layout = read_layout(head, options, tabs_first=True)
    is_table = find_header([layout.names], options)[1] and layout.header_lines == 1
    return "csv" if is_table or options.text_column else "lines"


def read_records(stream: Any, format: str, reading: Reading) -> Iterator[pa.Table]:
    """The records of a whole file that holds many."""
    if format not in ("parquet", "xlsx"):
        return read_text_records(Utf8Stream(stream, reading.options.encoding), format, reading)
    if isinstance(stream, limits.Unpacking | tarfile.ExFileObject | zipfile.ZipExtFile):  # these cannot seek
        if (data := limits.read_whole(stream, PACKED_TABLE_BYTES)) is None:  # type: ignore[arg-type]
            raise limits.Unreadable(f"packed {format} is read up to a limit of 256 MiB. Unpack it first")
        stream = io.BytesIO(data)
    return read_parquet(stream, reading) if format == "parquet" else read_excel(stream, reading)


def read_text_records(
    stream: Utf8Stream, format: str, reading: Reading, layout: Layout | None = None, whole_file: bool = True
) -> Iterator[pa.Table]:
    format = format_by_content(stream.peek(), reading.options) if format == "unknown" else format
    try:
        if format in ("csv", "tsv"):
            yield from read_delimited(stream, reading, format == "tsv", layout)
        elif format in ("json", "jsonl"):
            yield from read_json(stream, reading, whole_file)
        else:
            yield from read_lines(stream, reading, format == "fasttext")
    except limits.TooLong as problem:
        raise BadRecord(reading.file, "line", reading.position + 1, str(problem)) from None
    reading.decoded(stream.encoding)
