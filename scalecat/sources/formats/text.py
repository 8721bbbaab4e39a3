"""Plain text: a file or an HTML page that is one document, or a document on each line, with any fastText labels."""

import re
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
from selectolax.lexbor import LexborHTMLParser

from scalecat.sources.decoding import Utf8Stream, chunks, encoding_of, telling_line, undecodable
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, Record, from_rows

_PAGE = re.compile(r"(^|\n)\s*<(!doctype html|html|head|title|body)[\s>]|</(a|h\d|p|title)>", re.IGNORECASE)
_UNSEEN = ["script", "style", "template"]
_WITHIN_WORDS = ["b", "big", "em", "font", "i", "mark", "small", "strong", "tt", "u", "wbr"]


def decode(data: bytes, reading: Reading) -> str:
    encoding = reading.options.encoding or encoding_of(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise Unreadable(undecodable(encoding)) from None
    if not encoding.startswith("utf") and not text.isascii():
        reading.decoded(encoding, telling_line(text))
    return text


def is_page(text: str) -> bool:
    """Crawls often save pages without a suffix, after their HTTP headers."""
    return _PAGE.search(text, 0, 2048) is not None


def page_text(html: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(_UNSEEN)
    tree.unwrap_tags(_WITHIN_WORDS, delete_empty=True)
    tree.merge_text_nodes()
    return " ".join(tree.text(separator=" ").split())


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
