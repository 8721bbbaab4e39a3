"""The messages of a mailbox. Python's `mailbox` needs a local path, and this may be a stream from anywhere."""

import re
from collections.abc import Iterator

from scalecat.sources import limits
from scalecat.sources.streams.chunks import chunks

# With its time of day, which tells it from a sentence that the writer did not escape.
_SEPARATOR = re.compile(rb"^From (?:-? *\r?|[^\n]* \d\d?:\d\d[^\n]*\d{4}[^\n]*)\n(?=[!-9;-~]+:)", re.MULTILINE)
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)


def _last_start(data: bytes) -> int:
    return max((found.start() for found in _SEPARATOR.finditer(data)), default=0)


def messages(stream: limits.Readable) -> Iterator[bytes]:
    for data in chunks(stream, 2**22, _last_start):
        yield from (_ESCAPED.sub(rb"\1", message) for message in _SEPARATOR.split(data) if message.strip())
