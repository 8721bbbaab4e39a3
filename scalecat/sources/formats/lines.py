"""One document on each line."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, Record, from_rows
from scalecat.sources.streams.chunks import chunks
from scalecat.sources.streams.decoding import Utf8Stream, undecodable


def read_plain_lines(stream: Utf8Stream, reading: Reading) -> Iterator[pa.Table]:
    return parse_lines(stream, reading, lambda line: ("", line, ""))


def parse_lines(stream: Utf8Stream, reading: Reading, parse: Callable[[str], Record]) -> Iterator[pa.Table]:
    """A record for each line that is not blank. `parse` may raise `Unreadable`."""
    for data in chunks(stream, min(reading.options.block_bytes, 2**22)):
        lines = [] if data.isspace() else data.splitlines()
        rows = []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    rows.append(parse(line.decode()))
            except UnicodeDecodeError:
                reading.reject("line", number, undecodable(stream.encoding), line)
            except Unreadable as problem:
                reading.reject("line", number, problem, line)
        reading.position += len(lines) or data.count(b"\n")
        yield from_rows(rows)
