"""JSON Lines and JSON arrays."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterator

import orjson
import pyarrow as pa
import pyarrow.json

from scalecat.sources import limits
from scalecat.sources.label_studio import is_task, task_record
from scalecat.sources.limits import Unreadable
from scalecat.sources.nested import with_fields
from scalecat.sources.own import beside, objects_beside
from scalecat.sources.records import BadRecord, Columns, Reading, Record, from_columns, from_rows, pick
from scalecat.sources.streams.chunks import chunks, count_lines
from scalecat.sources.streams.decoding import Utf8Stream, undecodable

_TOO_DEEP = "a value is nested deeper than about 1,000 levels, or is too long a number. Flatten the record"
_ARROW_TYPES = {
    str: pa.large_string(),
    type(None): pa.large_string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
}
HALVES = "{:,} records hold half of a character, such as a cut emoji. They were kept, with U+FFFD in its place"
_HALF = re.compile("[\ud800-\udfff]")
_ESCAPED_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_NEXT_VALUE = re.compile(r"[^\s,]")
_LONG_NUMBER = re.compile(rb"\d{19}")
_SPREAD_OUT = re.compile(rb"\s*(\[\s*[{\]]|\{\s*[\r\n])")


class Objects:
    """Picks records out of JSON objects, whose keys may differ from one to the next."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.columns: dict[tuple[str, ...], Columns] = {}
        self.paths = reading.options.paths
        self.kept: list[dict[str, object]] = []

    def keep(self, value: object) -> None:
        """Note an object whose record was accepted."""
        if self.reading.own_columns:
            if isinstance(value, dict) and is_task(value):
                value = task_record(value, self.reading.options.label_column or "label", Counter())
            self.kept.append(value if isinstance(value, dict) else {"text": value})

    def table(self, rows: list[Record]) -> pa.Table:
        """The records of the objects kept since the last table."""
        kept, self.kept = self.kept, []
        return objects_beside(from_rows(rows), kept)

    def pick(self, value: object) -> Record:
        if not isinstance(value, dict):
            raise Unreadable('this is not a JSON object. Write each record as {"text": ...}')
        if is_task(value):
            label_column = self.reading.options.label_column if self.reading.use_labels else "label"
            value = task_record(value, label_column, self.reading.notes if self.reading.use_labels else Counter())
        if self.paths:
            value = with_fields(value, self.paths)
        keys = tuple(value)
        if keys not in self.columns:
            self.columns[keys] = self.reading.choose(keys)
        return pick([*value.values()], self.columns[keys], self.reading.use_labels)

    def mended(self, value: object) -> object:
        """For the standard library's parser, which lets half of a character through, as in a tweet that was cut."""
        try:
            text, halves = _HALF.subn("\ufffd", json.dumps(value, ensure_ascii=False))
        except RecursionError:
            raise Unreadable(_TOO_DEEP) from None
        if not halves:
            return value
        self.reading.notes[HALVES] += 1
        return json.loads(text)


def is_spread_out(head: bytes) -> bool:
    """Whether this is an array or indented objects, and not one object per line. The suffix often lies."""
    return _SPREAD_OUT.match(head) is not None


def read_json(stream: Utf8Stream, reading: Reading, whole_file: bool = True) -> Iterator[pa.Table]:
    if whole_file and is_spread_out(stream.peek()):
        return _read_values(stream, reading)
    parts = chunks(stream, reading.options.block_bytes)
    return (_parse_uniform(data, reading) or _parse_lines(data, reading, stream.encoding) for data in parts)


def _parse_uniform(data: bytes, reading: Reading) -> pa.Table | None:
    """Arrow is five times as fast, for flat records that all have the first one's keys and types."""
    try:
        first = orjson.loads(data[: data.find(b"\n") + 1])
        schema = pa.schema([(key, _ARROW_TYPES[type(value)]) for key, value in first.items()])
        if any(path not in first for path in reading.options.paths):
            return None
        columns = reading.choose(schema.names)
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
    except (ValueError, KeyError, AttributeError, Unreadable, pa.ArrowException):
        return None
    rounded = any(
        pa.types.is_floating(schema.types[i]) for i in (range(len(schema)) if reading.own_columns else columns.used)
    )
    if len(table) != count_lines(data) or rounded or any(table.column(i).null_count for i in columns.text):
        return None
    try:
        records = from_columns(dict(enumerate(table.columns)), columns, reading.use_labels)
    except Unreadable:
        return None
    reading.position += len(table)
    return beside(records, schema.names, table.columns) if reading.own_columns else records


def _parse_slowly(line: bytes, encoding: str | None) -> object:
    """What the standard library writes and orjson does not read, NaN above all; or the fault."""
    try:
        return json.loads(line.decode())
    except UnicodeDecodeError:
        raise Unreadable(undecodable(encoding)) from None
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"this is not valid JSON ({error.msg}: column {error.colno}). Write one whole object per line"
        ) from None
    except (RecursionError, ValueError):
        raise Unreadable(_TOO_DEEP) from None


def _may_be_rounded(value: str) -> bool:
    """orjson rounds integers beyond 64 bits."""
    return len(value) > 18 and value.lstrip("-").isdigit()


def _parse_lines(data: bytes, reading: Reading, encoding: str | None) -> pa.Table:
    objects, rows = Objects(reading), []
    lines = [] if data.isspace() else data.splitlines()
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            try:
                row = objects.pick(value := orjson.loads(line))
                identifier, _, label = row
                if _may_be_rounded(identifier) or _may_be_rounded(label):
                    row = objects.pick(value := _parse_slowly(line, encoding))
                elif reading.own_columns and _LONG_NUMBER.search(line):
                    value = _parse_slowly(line, encoding)
            except orjson.JSONDecodeError:
                row = objects.pick(value := objects.mended(_parse_slowly(line, encoding)))
            rows.append(row)
            objects.keep(value)
        except Unreadable as problem:
            reading.reject("line", number, problem, line)
    reading.position += len(lines) or data.count(b"\n")
    return objects.table(rows)


def _read_values(stream: Utf8Stream, reading: Reading) -> Iterator[pa.Table]:
    """A value at a time from a buffer. After a syntax error no next record can be found, so it is never skipped."""
    objects, parser = Objects(reading), json.JSONDecoder()
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text, in_array, ended = "", False, False
    while not ended:
        data = stream.read(max(min(reading.options.block_bytes, 2**22), len(text)))
        ended = not data
        text += decoder.decode(data, final=ended)
        at, rows = 0, []
        while found := _NEXT_VALUE.search(text, at):
            at = found.start()
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                value, end = parser.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if not ended and len(text) - at <= limits.RECORD_BYTES:
                    break  # the rest of it may yet come
                problem = f"this is not valid JSON ({error.msg}), or is past the limit of 64 MiB. Correct the record"
                raise BadRecord(reading.file, "record", reading.position + 1, problem) from None
            except (RecursionError, ValueError):
                raise BadRecord(reading.file, "record", reading.position + 1, _TOO_DEEP) from None
            try:
                if _HALF.search(text, at, end):  # bytes that did not decode
                    raise Unreadable(undecodable(stream.encoding))
                if _ESCAPED_HALF.search(text, at, end):
                    value = objects.mended(value)
                rows.append(objects.pick(value))
                objects.keep(value)
            except Unreadable as fault:
                reading.reject("record", 1, fault, text[at:end])
            at, reading.position = end, reading.position + 1
        text = text[at:] if found else ""
        yield objects.table(rows)
    if in_array:
        raise Unreadable(f"the array is not closed after record {reading.position:,}. Check that the file is whole")
