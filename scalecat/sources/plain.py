"""Plain text: one document per line, fastText's labelled lines, or one document per file."""

import re
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from scalecat.sources import limits
from scalecat.sources.decoding import Utf8Stream, encoding_of, undecodable
from scalecat.sources.formats import suffix_of
from scalecat.sources.html import is_page, page_text
from scalecat.sources.limits import Unreadable
from scalecat.sources.lines import chunks
from scalecat.sources.records import MANY_LABELS, Reading, from_rows

FASTTEXT_LABEL = re.compile(r"(?:^|[ \t])__label__(\S+)")


def _record(line: bytes, fasttext: bool, use_labels: bool, encoding: str | None) -> tuple[str, str, str]:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        raise Unreadable(undecodable(encoding)) from None
    labels = FASTTEXT_LABEL.findall(text) if fasttext else []
    if len(labels) > 1 and use_labels:
        raise Unreadable(MANY_LABELS)
    return "", FASTTEXT_LABEL.sub("", text).strip() if labels else text, labels[0] if labels and use_labels else ""


def read_lines(stream: Utf8Stream, reading: Reading, fasttext: bool) -> Iterator[pa.Table]:
    for data in chunks(stream, min(reading.options.block_size, 2**22)):
        lines, rows = [] if data.isspace() else data.splitlines(), []
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    rows.append(_record(line, fasttext, reading.use_labels, stream.encoding))
            except Unreadable as problem:
                reading.reject("line", number, problem, line)
        reading.position += len(lines) or data.count(b"\n")
        yield from_rows(rows)


def read_document(stream: IO[bytes], name: str, format: str, reading: Reading) -> str | None:
    """The file's text, or None if it was bad and may be skipped."""
    if (data := limits.read_whole(stream, limits.RECORD_BYTES)) is None:
        reading.reject("record", 1, limits.TooLong(), "")
        return None
    encoding = reading.options.encoding or encoding_of(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        reading.reject("record", 1, undecodable(encoding), data)
        return None
    reading.decoded(encoding)
    guess = reading.options.format is None and suffix_of(name) not in (".txt", ".md")
    return page_text(text) if format == "html" or (guess and is_page(text)) else text
