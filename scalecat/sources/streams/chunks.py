"""Cutting a stream of lines into chunks of whole records."""

from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from scalecat.sources import limits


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
    if rest:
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


class Window:
    """Bytes [start, stop) of a file, as a stream."""

    def __init__(self, file: IO[bytes], start: int, stop: int) -> None:
        self.file, self.stop = file, stop
        file.seek(start)

    def read(self, size: int) -> bytes:
        return self.file.read(max(min(size, self.stop - self.file.tell()), 0))
