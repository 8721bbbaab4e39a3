"""CSV: the header, where records end, and parsing."""

import csv
import io
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numba import njit

from scalecat.sources.decoding import undecodable
from scalecat.sources.records import Columns, Reading, Unreadable, from_columns, from_rows, pick

QUOTE, LF, CR = b'"\n\r'
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    header_bytes: int
    header_lines: int
    delimiter: str = ","

    def scan(self, data: bytes, inside: bool = False) -> tuple[bool, int, int, bool]:
        return _scan(np.frombuffer(data, np.uint8), ord(self.delimiter), inside)

    def last_end(self, data: bytes) -> int:
        return self.scan(data.removesuffix(b"\r"))[2]


@njit(nogil=True, cache=True)
def _scan(data: np.ndarray, delimiter: int, inside: bool) -> tuple[bool, int, int, bool]:
    """Follow the quotes through bytes that begin a line, `inside` a quoted field or not.

    Returns whether they end inside one; where the first and the last record end (0 if none does);
    and whether a closing quote stood in the middle of a field.
    """
    first = last = i = 0
    stray = False
    while i < len(data):
        if inside:
            while i < len(data) and data[i] != QUOTE:
                i += 1
            if i < len(data):
                following = data[i + 1] if i + 1 < len(data) else LF
                inside = following == QUOTE
                i += inside
                stray |= not (inside or following in (LF, CR) or following == delimiter)
        elif data[i] <= QUOTE and data[i] != 32:
            if data[i] == QUOTE:
                inside = i == 0 or data[i - 1] in (LF, CR) or data[i - 1] == delimiter
            elif data[i] == LF or (data[i] == CR and (i + 1 == len(data) or data[i + 1] != LF)):
                last = i + 1
                first = first or last
        i += 1
    return inside, first, last, stray


def _lines(data: bytes) -> io.StringIO:
    return io.StringIO(data.decode(errors="surrogateescape"), newline="")


def read_layout(head: bytes) -> Layout:
    lines = _lines(head)
    rows = csv.reader(lines)
    names = next((row for row in rows if any(row)), [])
    header = lines.getvalue()[: lines.tell()]
    return Layout(tuple(names), len(header.encode(errors="surrogateescape")), rows.line_num)


def parse_delimited(data: bytes, layout: Layout, columns: Columns, reading: Reading) -> pa.Table:
    """Arrow parses well-formed records. What it would refuse or misread is gone through one by one."""
    unclosed, _, _, stray = layout.scan(data)
    table = None if unclosed or stray else _parse_well_formed(data, layout, columns, reading)
    if table is None:
        table = _parse_one_by_one(data, layout, columns, reading)
    reading.position += data.count(b"\n") or data.count(b"\r")
    return table


def _parse_well_formed(data: bytes, layout: Layout, columns: Columns, reading: Reading) -> pa.Table | None:
    names = [str(i) for i in range(len(layout.names))]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except pa.ArrowInvalid:
        return None
    return from_columns(dict(enumerate(table.columns)), columns, reading.use_labels)


def _parse_one_by_one(data: bytes, layout: Layout, columns: Columns, reading: Reading) -> pa.Table:
    reader = csv.reader(_lines(data), delimiter=layout.delimiter, strict=True)
    width = len(layout.names)
    rows: list[tuple[str, str, str]] = []
    while True:
        line = reader.line_num + 1
        try:
            row = next(reader, None)
            if row is None:
                return from_rows(rows)
            if any(row[width:]):
                raise Unreadable(
                    f"the record has {len(row)} fields and the header {width}. "
                    f"Put quotes around a text that holds {layout.delimiter!r}"
                )
            if row:
                "".join(row).encode()
                rows.append(pick(row + [""] * (width - len(row)), columns, reading.use_labels))
        except csv.Error:
            reading.reject("line", line, 'a quoted field is not closed properly. Write a quote inside one as ""')
        except UnicodeEncodeError:
            reading.reject("line", line, undecodable("UTF-8"))
        except Unreadable as problem:
            reading.reject("line", line, problem)
