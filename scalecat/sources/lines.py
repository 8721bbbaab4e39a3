"""Cutting a stream of lines into chunks of whole records."""

from collections.abc import Callable, Iterator
from typing import IO


def after_last_line(data: bytes) -> int:
    # A carriage return at the very end may be half of a line break.
    return data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1


def chunks(stream: IO[bytes], size: int, last_end: Callable[[bytes], int] = after_last_line) -> Iterator[bytes]:
    """Pieces of about `size` bytes, each cut where `last_end` says that its last whole record ends."""
    rest = b""
    while more := stream.read(max(size, len(rest))):
        data = rest + more
        cut = last_end(data)
        rest = data[cut:]
        if cut:
            yield data[:cut]
    if rest:
        yield rest


def read_lines_between(file: IO[bytes], start: int, stop: int) -> tuple[int, bytes]:
    """The lines that begin in [start, stop), and the offset of the first of them."""
    file.seek(max(start - 1, 0))
    if start:
        file.readline()
    start = file.tell()
    data = file.read(max(stop - start, 0))
    return start, data + file.readline() if data and not data.endswith(b"\n") else data
