"""Open a listed file and unpack it, and name it in whatever goes wrong."""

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
from scalecat.sources.formats import compression_of
from scalecat.sources.ingest.listing import File
from scalecat.sources.streams.decoding import undecodable
from scalecat.store.faults import explained
from scalecat.store.files import locate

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
