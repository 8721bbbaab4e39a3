"""Step 3, read: from a piece to its records, through the reader of each file's format."""

import io
import re
import tarfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError, without_tokens
from scalecat.sources import limits
from scalecat.sources.columns import PREFIX, find_column, own_part
from scalecat.sources.decoding import ByteRange, Peeked, Utf8Stream, next_line
from scalecat.sources.formats import ARCHIVES, DOCUMENTS, NEEDS_EXTRA, Kind, look_up, reader_of, suffix_of
from scalecat.sources.formats.archives import Member, members
from scalecat.sources.formats.csv import read_csv
from scalecat.sources.formats.json import read_json, read_json_lines
from scalecat.sources.formats.mail import is_mailbox, messages
from scalecat.sources.formats.parquet import read_parquet
from scalecat.sources.formats.text import is_page, page_text
from scalecat.sources.formats.unknown import format_by_content
from scalecat.sources.ingest.listing import File, list_members
from scalecat.sources.ingest.opening import blamed, from_start, opened, opened_packed, unpacked
from scalecat.sources.ingest.source import Piece, Slice, WholeFiles
from scalecat.sources.records import BadRecord, FileRead, Reading, Record, gathered
from scalecat.store.corpus import CorpusBlock, number_missing_ids
from scalecat.store.files import printable

PACKED_TABLE_BYTES = 256 * 2**20
OFFICE_FILE_BYTES = 256 * 2**20  # most of such a file is pictures
_FORWARD_ONLY = (limits.Unpacking, tarfile.ExFileObject, zipfile.ZipExtFile)
_JSON_RECORD = re.compile(rb'(\xef\xbb\xbf)?\{ ?"')  # after any byte-order mark
_NULL = "__HIVE_DEFAULT_PARTITION__"


def read_piece(piece: Piece, reading: Reading) -> Iterator[pa.Table]:
    """Tables of records. `reading` notes what else was seen on the way."""
    if isinstance(piece, WholeFiles):
        return gathered(_read_files(piece.files, reading))
    if isinstance(piece, Slice):
        return _with_partition(_read_slice(piece, reading), piece.file.name, reading)
    if isinstance(piece, CorpusBlock):
        return iter([piece.read()])
    return piece.read(reading)


def _read_files(files: Iterable[File], reading: Reading) -> Iterator[pa.Table | Record]:
    for file in files:
        documents, bad_before = 0, len(reading.bad)
        with opened_packed(file) as stream:
            if file.format in ARCHIVES:
                items = _read_archive(stream, file, reading)
            else:
                items = _read(from_start(stream, file), file, reading)
            for item in items:
                documents += 1 if isinstance(item, tuple) else len(item)
                yield item
        reading.files.append(FileRead(documents, has_bad_records=len(reading.bad) > bad_before))


def _read(stream: limits.Readable, file: File, reading: Reading) -> Iterator[pa.Table | Record]:
    """The records of one file or member, after any unpacking."""
    reading.file, reading.position = printable(without_tokens(file.url)), 0
    has_suffix = suffix_of(file.name)[1:].isalpha()  # the end of `events.2025-03-01` is none
    if file.format == "unknown" or (file.format == "text" and reading.options.format is None and not has_suffix):
        # Mailboxes, crawls and JSON Lines often have no suffix that says so, in a folder either.
        stream = Peeked(stream)
        if is_mailbox(stream.head):
            file = replace(file, format="mbox")
        elif stream.head.startswith((b"WARC/1.", b"WARC/0.")):
            file = replace(file, format="warc")
        elif _JSON_RECORD.match(stream.head):
            file = replace(file, format="jsonl")
    if file.format in DOCUMENTS:
        yield from _read_documents(stream, file, reading)
        return
    first = 1
    for table in _with_partition(_read_records(stream, file, reading), file.name, reading):
        yield table.set_column(0, "id", number_missing_ids(table["id"], file.name, first))
        first += len(table)


def _read_documents(stream: limits.Readable, file: File, reading: Reading) -> Iterator[Record]:
    """The file's one document, or each e-mail of a mailbox."""
    try:
        read_text = reader_of(file.format)
    except ModuleNotFoundError:
        raise ScalecatError(f"{reading.file} cannot be read. {NEEDS_EXTRA}.") from None
    is_plain = file.format in ("text", "html")
    may_be_page = file.format == "text" and not reading.options.format and suffix_of(file.name) not in (".txt", ".md")
    limit = limits.RECORD_BYTES if is_plain else OFFICE_FILE_BYTES
    for data in messages(stream, reading) if file.format == "mbox" else [limits.read_whole(stream, limit)]:
        try:
            if data is None:
                raise limits.Unreadable(f"the file is larger than the limit of {limit >> 20} MiB. Split it")
            text = read_text(data, reading)
            if len(text) > limits.RECORD_BYTES:
                raise limits.TooLong
        except limits.Unreadable as problem:
            reading.reject("record", 1, problem, "" if data is None or file.format in ("pdf", "docx") else data)
            continue
        if file.format == "html" or (may_be_page and is_page(text)):
            text = page_text(text)
        elif not is_plain:
            text = text.encode(errors="replace").decode()  # half a surrogate pair cannot be stored
        identifier = f"{file.name}:{reading.position + 1}" if file.format == "mbox" else file.name
        yield identifier, text, file.label if reading.use_labels else "", {}


def _read_archive(stream: IO[bytes], archive: File, reading: Reading) -> Iterator[pa.Table | Record]:
    """Twice through: which folders are classes shows only when all names are known."""

    def entries() -> Iterator[Member]:
        return members(from_start(stream, archive), archive.format)

    by_name = {file.name: file for file in list_members(entries, archive, reading)}
    for name, opener in entries():
        if opener and (file := by_name.get(name)):
            file = file if archive.alone else replace(file, name=f"{archive.name}/{name}")
            with blamed(file.url, file.format), opener() as member:
                yield from _read(unpacked(member, name), file, reading)


def _read_slice(piece: Slice, reading: Reading) -> Iterator[pa.Table]:
    reading.file = printable(without_tokens(piece.file.url))
    with opened(piece.file) as stream:
        if piece.file.format == "parquet":
            yield from read_parquet(stream, reading, range(piece.start, piece.stop))
            return
        start, stop = piece.start, piece.stop
        if not piece.layout:
            start, stop = next_line(stream, start), next_line(stream, stop)
        text = Utf8Stream(ByteRange(stream, start, stop), piece.encoding, begins_file=piece.start == 0)
        with _as_text(text, reading):
            if piece.layout:
                yield from read_csv(text, reading, piece.layout)
            elif piece.file.format in ("json", "jsonl"):
                yield from read_json_lines(text, reading)
            else:
                yield from reader_of(piece.file.format)(text, reading)
        reading.encoding = text.encoding


def _read_records(stream: limits.Readable, file: File, reading: Reading) -> Iterator[pa.Table]:
    """The records of a whole file that holds many."""
    format, kind = file.format, look_up(file.format).kind
    if kind is Kind.BINARY and isinstance(stream, _FORWARD_ONLY):
        if (data := limits.read_whole(stream, PACKED_TABLE_BYTES)) is None:
            raise limits.Unreadable(f"packed {format} is read up to a limit of 256 MiB. Unpack it first")
        stream = io.BytesIO(data)
    if kind is not Kind.TEXT:
        yield from gathered(reader_of(format)(stream, reading))
        return
    text = Utf8Stream(stream, reading.options.encoding)
    if format == "unknown":
        format = format_by_content(text.head, reading.options)
    if format == "mbox":  # its first bytes did not show it, so it is in UTF-16 or the like
        raise limits.Unreadable("this seems to be a mailbox that an editor has saved. Export it again")
    with _as_text(text, reading):
        if format in ("json", "jsonl"):
            yield from read_json(text, reading, may_skip=None if file.alone else file.name)
        else:
            yield from reader_of(format)(text, reading)


def _with_partition(tables: Iterator[pa.Table], name: str, reading: Reading) -> Iterator[pa.Table]:
    """The records of the file `name`, with the columns that folders such as `day=1` give. Its own values come first."""
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if folder.find("=") > 0)
    partition = {unquote(key): None if value == _NULL else unquote(value) for key, value in pairs}
    keys, values, options = list(partition), list(partition.values()), reading.options
    filled = {}
    if (at := find_column(keys, options.id_column or "id")) is not None:
        filled["id"] = values[at] or ""
    if reading.use_labels and (at := find_column(keys, (options.label_columns or ["label"])[0])) is not None:
        filled["label"] = options.label(values[at])
    for table in tables:
        for column, value in filled.items():
            cells = pc.if_else(pc.equal(table[column], ""), pa.scalar(value, pa.large_string()), table[column])
            table = table.set_column(table.column_names.index(column), table.field(column), cells)
        for key, cell in partition.items():
            if own_part(table) is not None and PREFIX + key not in table.column_names:
                table = table.append_column(PREFIX + key, pa.repeat(pa.scalar(cell, "string"), len(table)))
        yield table
    if reading.columns:
        reading.columns.update(dict.fromkeys(keys))


@contextmanager
def _as_text(stream: Utf8Stream, reading: Reading) -> Iterator[None]:
    """Place a line that is too long, and note the encoding afterwards."""
    try:
        yield
    except limits.TooLong as problem:
        raise BadRecord(reading.file, "line", reading.position + 1, str(problem)) from None
    reading.decoded(stream.encoding, stream.example)
