"""The `design` cell of an audit sheet. It holds all that is needed to weigh its row. docs/formats.md has the layout."""

import base64
import binascii
import struct
from collections.abc import Iterable
from typing import NamedTuple

PREFIX = "d1-"  # the format's version. A cell that begins with a letter is left alone by spreadsheets
_LAYOUT = struct.Struct("<IIQQQddH?")
_COPIES = 5  # bytes, which follow only if the text has copies


class Frame(NamedTuple):
    """The documents that an audit was drawn from. Their order and their ids do not matter."""

    documents: int
    checksum: int  # the sum of their texts' hashes, modulo 2**64


class Design(NamedTuple):
    draw: int  # the same for all rows of a sheet, and of a longer one that extends it
    rank: int  # the row's place in the draw, from 0
    frame: Frame
    text_hash: int
    rate: float  # see `sampling`
    next_priority: float  # of the document that was drawn next, or infinity if there was none
    classes: int  # see `classes_mark`
    was_trained_on: bool  # by the model that drew it
    copies: int = 1  # the documents of the frame that have this text. The row answers for them all

    def cell(self) -> str:
        packed = _LAYOUT.pack(self.draw, self.rank, *self.frame, *self[3:-1])
        if self.copies > 1:
            packed += self.copies.to_bytes(_COPIES, "little")
        check = binascii.crc32(packed).to_bytes(4, "little")
        return PREFIX + base64.b32encode(packed + check).decode().lower()


def parse_design(cell: str) -> Design | None:
    """None if the cell has been changed."""
    try:
        content = base64.b32decode(cell.strip().lower().removeprefix(PREFIX), casefold=True)
        draw, rank, documents, checksum, *rest = _LAYOUT.unpack_from(content[:-4])
    except (ValueError, struct.error):
        return None
    if binascii.crc32(content[:-4]).to_bytes(4, "little") != content[-4:]:
        return None
    copies = int.from_bytes(content[_LAYOUT.size : -4], "little")
    return Design(draw, rank, Frame(documents, checksum), *rest)._replace(copies=max(copies, 1))


def classes_mark(names: Iterable[str]) -> int:
    """A number that shows whether a later model has the classes of the one that drew the sheet."""
    return binascii.crc32("\n".join(sorted(names)).encode()) % 2**16
