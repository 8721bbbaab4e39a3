"""Bytes to text, and a stream of lines to chunks of whole records."""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from scalecat.sources import limits
from scalecat.sources.limits import Readable

SAMPLE_BYTES = 2**20

# Unicode and the Windows code pages. With rarer candidates, a few accents in English text mislead.
_CANDIDATES: tuple[str, ...] = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp949", "cp932", "gb18030", "big5hkscs"),
)
_UNMARKED_UTF16 = ("utf-16-le", "utf-16-be")
# One broken byte among those that chardet examines rules UTF-8 out. One further on is only a bad record.
_EXAMINED_BYTES = 2**14
_CONTEXT_BYTES = 500  # of ASCII. They show the language, where a short line alone would not
_NOT_ASCII = re.compile(rb"[\x80-\xff]")


def _end_of_ascii(data: bytes) -> int:
    """A little before the first byte beyond ASCII."""
    match = _NOT_ASCII.search(data)
    return max(match.start() - _CONTEXT_BYTES, 0) if match else 0


def encoding_of(sample: bytes) -> str:
    import chardet  # slow to import, and seldom needed

    line, _, rest = sample.partition(b"\n")
    if b"\0" in line + rest[:1]:  # in UTF-16 the first line break has one, at the latest
        candidates = _CANDIDATES + _UNMARKED_UTF16
    else:
        sample, candidates = sample[_end_of_ascii(sample) :], _CANDIDATES
        if sample[:1].isascii():
            sample = b"\n" + sample  # or chardet takes first letters such as "BM" for the signature of a picture
    guess = chardet.detect(sample, max_bytes=_EXAMINED_BYTES, include_encodings=candidates, compat_names=False)
    return codecs.lookup(guess["encoding"] or "utf-8").name


def undecodable(encoding: str | None) -> str:
    return f"the bytes are not valid {encoding or 'utf-8'}. Name the file's encoding with --encoding"


def telling_line(text: str) -> str:
    """The first line with a character beyond ASCII, which shows whether the encoding was right. It may be cut short."""
    match = re.search(r"[^\x00-\x7f]", text)
    if match is None:
        return ""
    before = text[max(match.start() - 40, 0) : match.start()]
    after = text[match.start() : match.start() + 40]
    return re.split(r"[\r\n]", before)[-1] + re.split(r"[\r\n]", after)[0]


class Peeked:
    """A stream that may not be able to seek, with its first bytes at hand as `head`."""

    def __init__(self, stream: Readable) -> None:
        self.stream, self.head = stream, stream.read(1024)

    def read(self, size: int) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        return data + self._more(size - len(data)) if len(data) < size else data

    def _more(self, size: int) -> bytes:
        return self.stream.read(size)


class Utf8Stream(Peeked):
    """A stream in any encoding, read as UTF-8 without a byte-order mark.

    ASCII tells no encodings apart, so the sample begins where it ends. Invalid bytes stay invalid,
    for the parser to refuse with their record's position.
    """

    def __init__(self, stream: Readable, encoding: str | None, begins_file: bool = True) -> None:
        self.stream, self.encoding = stream, encoding and codecs.lookup(encoding).name
        self.decoder: codecs.IncrementalDecoder | None = None
        self.example = ""  # a line as it was decoded, if the stream is not UTF-8
        self.begins_file = begins_file
        head = self._more(SAMPLE_BYTES, begins_file)
        self.head = head.removeprefix(codecs.BOM_UTF8) if begins_file else head

    def _more(self, size: int, first: bool = False) -> bytes:
        data = self.stream.read(max(size, 8))
        # UTF-16 without a byte-order mark may have no high bytes, but it has zeros.
        if self.encoding is None and (not data.isascii() or (first and b"\0" in data)):
            start = 0 if first else _end_of_ascii(data)
            data += self.stream.read(max(start + SAMPLE_BYTES - len(data), 0))
            encoding = encoding_of(data[start : start + SAMPLE_BYTES])
            self.encoding = None if encoding == "ascii" else encoding
        if self.encoding is None or self.encoding in ("utf-8", "utf-8-sig"):
            return data
        self.decoder = self.decoder or codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        text = self.decoder.decode(data, final=not data)
        self.example = self.example or telling_line(text)
        return text.encode(errors="surrogateescape")


def after_last_line(data: bytes) -> int:
    # A carriage return at the very end may be half of a line break.
    return max(data.rfind(b"\n"), data.rfind(b"\r", data.rfind(b"\n") + 1, -1)) + 1


def count_lines(data: bytes) -> int:
    breaks = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n"))) or data.count(b"\r")
    return breaks if data.endswith((b"\n", b"\r")) else breaks + 1


def chunks(stream: limits.Readable, size: int, last_end: Callable[[bytes], int] = after_last_line) -> Iterator[bytes]:
    """Pieces of about `size` bytes, each cut where `last_end` says that its last whole record ends."""
    rest = b""
    while more := stream.read(min(max(size, len(rest)), limits.RECORD_BYTES + 1 - len(rest))):
        data = rest + more
        cut = last_end(data)
        rest = data[cut:]
        if cut:
            yield data[:cut]
        if len(rest) > limits.RECORD_BYTES:
            raise limits.TooLong
    if rest := rest.removesuffix(b"\x1a"):  # Windows' `copy` ends the files that it joins with Ctrl-Z
        yield rest


def next_line(file: IO[bytes], offset: int) -> int:
    """Where the first line at or after `offset` begins."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    while (part := file.read(2**16)) and b"\n" not in part:
        if file.tell() - offset > limits.RECORD_BYTES:
            raise limits.Unreadable(f"near byte {offset:,} {limits.TooLong()}")
    return file.tell() - len(part) + part.find(b"\n") + 1


class ByteRange:
    """Bytes [start, stop) of a file, as a stream."""

    def __init__(self, file: IO[bytes], start: int, stop: int) -> None:
        self.file, self.stop = file, stop
        file.seek(start)

    def read(self, size: int) -> bytes:
        return self.file.read(max(min(size, self.stop - self.file.tell()), 0))
