"""Web archives: the pages of a crawl (WARC), or their plain text (Common Crawl's WET)."""

from collections.abc import Iterator
from email.message import Message

from warcio.archiveiterator import WARCIterator
from warcio.bufferedreaders import BufferedReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord

from scalecat.sources import limits
from scalecat.sources.formats.json import Objects
from scalecat.sources.formats.mail import decode_as
from scalecat.sources.formats.text import page_text
from scalecat.sources.limits import Readable, Unreadable
from scalecat.sources.records import Reading, Record

NO_PAGES = "{:,} responses of the crawl are errors, redirects, or neither HTML nor plain text, and were not read"
_DAMAGED = "the web archive is damaged or cut short after record {:,}. Check that the file is whole"


def _page(record: ArcWarcRecord, reading: Reading) -> dict[str, str] | None:
    """The record's columns, or None if it holds no page."""
    if record.rec_type not in ("response", "resource", "conversion"):  # the others describe the crawl
        return None
    headers, content = record.http_headers or record.rec_headers, Message()
    content["Content-Type"] = headers.get_header("Content-Type", "application/octet-stream")
    is_html = content.get_content_type() in ("text/html", "application/xhtml+xml")
    succeeded = not record.http_headers or headers.get_statuscode() == "200"
    url = record.rec_headers.get_header("WARC-Target-URI", "")
    if url.startswith("metadata:"):  # wget's own log
        return None
    if not succeeded or not (is_html or content.get_content_type() == "text/plain"):
        reading.notes[NO_PAGES] += 1
        return None
    compression = headers.get_header("Content-Encoding", "").lower()
    if compression in ("br", "zstd") and compression not in BufferedReader.get_supported_decompressors():
        raise Unreadable(f"the page is compressed with {compression}, which is not read. Leave it out with --skip-bad")
    if (data := limits.read_whole(record.content_stream(), limits.RECORD_BYTES)) is None:
        raise limits.TooLong
    if record.rec_headers.get_header("WARC-Truncated"):  # the crawler may have stopped within a character
        data = data.rstrip(bytes(range(128, 256)))
    text = decode_as(data, content.get_content_charset("utf-8"), reading)
    date = record.rec_headers.get_header("WARC-Date", "")
    return {"url": url, "date": date, "text": page_text(text) if is_html else text}


def _whole_records(stream: Readable, reading: Reading) -> Iterator[ArcWarcRecord]:
    """warcio takes a cut anywhere for the end of the archive."""
    records = WARCIterator(stream)
    try:
        for record in records:
            yield record
            records.read_to_end()
            if record.length is None or record.raw_stream.limit or records.err_count:
                raise Unreadable(_DAMAGED.format(reading.position))
            reading.position += 1
    except (ArchiveLoadFailed, AttributeError):  # the second, if a record lacks its address
        raise Unreadable(_DAMAGED.format(reading.position)) from None
    stream.read(1)  # A compressed file that was cut raises its error again.


def read_warc(stream: Readable, reading: Reading) -> Iterator[Record]:
    objects = Objects(reading)
    for record in _whole_records(stream, reading):
        try:
            page = _page(record, reading)
        except Unreadable as problem:
            reading.reject("record", 1, problem, record.rec_headers.get_header("WARC-Target-URI", ""))
            continue
        if page:
            yield objects.record(page)
