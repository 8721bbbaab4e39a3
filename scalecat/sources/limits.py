"""Bounds on what a source may ask of memory and time. docs/inputs.md lists them."""

from collections.abc import Callable
from typing import Protocol

RECORD_BYTES = 64 * 2**20
EXPANSION, EXPANSION_FREE_BYTES = 500, 256 * 2**20
MOST_SKIPPED = 100_000  # bad records in one task


class Readable(Protocol):
    """A stream of bytes that may not be able to seek."""

    def read(self, size: int, /) -> bytes: ...


class Unreadable(Exception):
    """What is wrong with a record, and the remedy. Whoever catches it knows the file and position."""


class TooLong(Unreadable):
    def __init__(self) -> None:
        super().__init__(
            f"the record is longer than the limit of {RECORD_BYTES >> 20} MiB. "
            "Look for a quote that is never closed, or split the document"
        )


def allowed_size(packed: int) -> int:
    return max(EXPANSION_FREE_BYTES, EXPANSION * packed)


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > allowed_size(packed):
        raise Unreadable(
            f"it unpacks to more than {EXPANSION} times its size, which is the limit. "
            "If that is as it should be, unpack it yourself and give the result"
        )


class Unpacking:
    """A decompressing stream, stopped once it has given too much for what it has `consumed`."""

    def __init__(self, stream: Readable, consumed: Callable[[], int]) -> None:
        self.stream, self.consumed, self.given = stream, consumed, 0

    def read(self, size: int) -> bytes:
        data = self.stream.read(size)
        self.given += len(data)
        check_expansion(self.consumed(), self.given)
        return data


def read_whole(stream: Readable, limit: int) -> bytes | None:
    """All that is left, or None if that is more than `limit`."""
    parts, size = [], 0
    while size <= limit and (part := stream.read(2**15)):  # a large buffer for each small file is slow
        parts.append(part)
        size += len(part)
    return b"".join(parts) if size <= limit else None
