"""A file that is one document."""

from scalecat.sources import limits
from scalecat.sources.formats import reader_of, suffix_of
from scalecat.sources.formats.html import is_page
from scalecat.sources.records import Reading
from scalecat.sources.streams.decoding import encoding_of, telling_line, undecodable


def plain_text(text: str) -> str:
    return text


def read_document(stream: limits.Readable, name: str, format: str, reading: Reading) -> str | None:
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
    if not encoding.startswith(("utf", "ascii")):
        reading.decoded(encoding, telling_line(text))
    guess = reading.options.format is None and suffix_of(name) not in (".txt", ".md")
    if format == "text" and guess and is_page(text):
        format = "html"
    return reader_of(format)(text)
