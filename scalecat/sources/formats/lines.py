"""One document on each line, plain or with fastText's `__label__x`."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from scalecat.sources.decoding import Utf8Stream, chunks, undecodable
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, Record, from_rows

# A comma may follow a label, and belongs neither to it nor to the text.
FASTTEXT_LABEL = re.compile(r"(?:^|[ \t]|(?<=,))__label__(\S+?)(?:[ \t]*,(?=\s|$|__label__)|(?=\s|$))")


def parse_lines(
    data: bytes, parse: Callable[[bytes], list[Record]], reading: Reading, encoding: str | None
) -> pa.Table:
    """The records of each line that is not blank. `parse` may raise `Unreadable`."""
    lines, records = [] if data.isspace() else data.splitlines(), []
    for number, line in enumerate(lines, 1):
        try:
            if line and not line.isspace():
                records += parse(line)
        except UnicodeDecodeError:
            reading.reject("line", number, undecodable(encoding), line)
        except Unreadable as problem:
            reading.reject("line", number, problem, line)
    reading.position += len(lines) or data.count(b"\n")
    return from_rows(records)


def read_lines(stream: Utf8Stream, reading: Reading, fasttext: bool = False) -> Iterator[pa.Table]:
    def parse(line: bytes) -> list[Record]:
        text, label = line.decode(), ""
        if fasttext and (labels := list(dict.fromkeys(FASTTEXT_LABEL.findall(text)))):
            text = FASTTEXT_LABEL.sub("", text).strip()
            label = reading.options.label(labels) if reading.use_labels else ""
        return [("", text, label, {})]

    for data in chunks(stream, min(reading.options.block_bytes, 2**22)):
        yield parse_lines(data, parse, reading, stream.encoding)


read_fasttext = partial(read_lines, fasttext=True)
