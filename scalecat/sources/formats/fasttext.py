"""fastText's lines, which `__label__x` labels."""

import re
from collections.abc import Iterator

import pyarrow as pa

from scalecat.sources.formats.lines import parse_lines, read_plain_lines
from scalecat.sources.records import Reading, Record, as_label
from scalecat.sources.streams.decoding import Utf8Stream

# A comma may follow a label, and belongs neither to it nor to the text.
FASTTEXT_LABEL = re.compile(r"(?:^|[ \t]|(?<=,))__label__(\S+?)(?:[ \t]*,(?=\s|$|__label__)|(?=\s|$))")


def read_fasttext(stream: Utf8Stream, reading: Reading) -> Iterator[pa.Table]:
    def parse(line: str) -> Record:
        labels = list(dict.fromkeys(FASTTEXT_LABEL.findall(line)))
        text = FASTTEXT_LABEL.sub("", line).strip() if labels else line
        return "", text, as_label(labels, reading.options.multi_label) if labels and reading.use_labels else ""

    return parse_lines(stream, reading, parse)


def read_lines(stream: Utf8Stream, reading: Reading, fasttext: bool) -> Iterator[pa.Table]:
    """Lines of either kind."""
    return read_fasttext(stream, reading) if fasttext else read_plain_lines(stream, reading)
