"""CSV and TSV: how a file is laid out (its header, its delimiter, where its records end), and reading it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from scalecat.linalg.compiling import compiled
from scalecat.sources.columns import column_key, distinct
from scalecat.sources.decoding import SAMPLE_BYTES, Utf8Stream, after_last_line, chunks, count_lines, undecodable
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import HEADER_WITHIN, Reading, ReadOptions, from_columns, from_rows
from scalecat.sources.spreadsheet import is_sheet, own_header, unescaped

QUOTE, LF, CR, SPACE, BACKSLASH = b'"\n\r \\'
FOOTER_LINES, FOOTER_BYTES = 12, 4096  # at most
NO_DELIMITER = "\x1f"  # in a file of one column, a comma is text

# What a reader passes over and counts, to be told to the user.
TITLES = "{:,} rows above the header were taken for a title, and not read"
REPEATED = "{:,} rows repeat the header, as where files were joined, and were not read"
UNNAMED = (
    "{:,} records have values in columns without a name, which were not read. "
    "If those belong to the text, name them in the header and add a --text-column for each"
)
FOOTER = "the last {:,} lines were taken for a footer, and not read. To read them, remove the blank line above"
SPILLED = "{:,} texts go on in columns without a name, and were joined again"
csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    header_lines: int  # the header's own and those above it
    titles: int  # rows above the header that are not empty
    delimiter: str
    quoted: bool | None  # whether quotes enclose fields; None until a TSV has shown one
    spaced: bool  # whether a space follows each delimiter
    escaped: bool  # see `spreadsheet`
    backslashed: bool = False  # whether a quote inside quotes is written \", as Spark does
    may_have_footer: bool = True  # False for a slice that does not end its file

    def scan(self, data: bytes, inside: bool = False) -> tuple[bool, int, int, bool]:
        return _scan(np.frombuffer(data, np.uint8), ord(self.delimiter), self.spaced, self.backslashed, inside)

    def last_end(self, data: bytes) -> int:
        return after_last_line(data) if self.quoted is False else self.scan(data.removesuffix(b"\r"))[2]

    def with_doubled_quotes(self, data: bytes) -> bytes:
        """Whole `backslashed` records in the usual spelling. Outside quotes a backslash is text."""
        quoted = rb'(?s)(?<![^%b\r\n])"(?:[^"\\]|\\.)*+"' % re.escape(self.delimiter.encode())
        usual = {b'\\"': b'""', b"\\\\": b"\\"}
        return re.sub(quoted, lambda field: re.sub(rb'\\["\\]', lambda pair: usual[pair[0]], field[0]), data)

    def footer_start(self, data: bytes) -> int:
        """Where a report's footer would begin if these records ended the file, or else their length.

        A footer is a blank line and then a few lines of one field each. Under only two columns they must be
        quoted, since people type unlabeled texts below `text,label` in just that way.
        """
        start = at = len(data)
        if not self.may_have_footer or len(self.names) < 2:
            return start
        for line in reversed(data[-FOOTER_BYTES:].splitlines(keepends=True)[-FOOTER_LINES:]):
            at -= len(line)
            is_bare = len(self.names) > 2 and self.delimiter.encode() not in line
            if not line.strip():
                begins_line = at == 0 or data[at - 1] == LF or (data[at - 1] == CR and line[0] != LF)
                if begins_line and (self.quoted is False or not self.scan(data[:at])[0]):
                    start = at
            elif not (is_bare or re.fullmatch(rb'"([^"]|"")*"\s*', line)):
                break
        return start

    def rows(self, lines: Iterable[str]) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quoting=csv.QUOTE_NONE if self.quoted is False else csv.QUOTE_MINIMAL,
            skipinitialspace=self.spaced,
            strict=True,
        )

    def having_seen(self, data: bytes) -> "Layout":
        """A TSV's quotes enclose fields only if all of them can, and some field needs them to."""
        if self.quoted is not None or b'"' not in data:
            return self
        lines = as_lines(data).readlines()
        rows: list[list[str]] = []
        reader = self.rows(lines)
        try:
            rows.extend(reader)
        except csv.Error as error:
            if "end of data" not in str(error) or not any('""' in line for line in lines):
                return replace(self, quoted=False)
        aligned = all(line.count("\t") == len(self.names) - 1 for line in lines[:-1] if line.strip())
        needed = any('""' in line.replace('\t""\t', "") for line in lines) or not aligned
        return replace(self, quoted=needed and all(len(row) <= len(self.names) for row in rows))


@compiled()
def _scan(
    data: np.ndarray, delimiter: int, spaced: bool, backslashed: bool, inside: bool
) -> tuple[bool, int, int, bool]:
    """Follow the quotes through bytes that begin a line, `inside` a quoted field or not.

    Returns whether they end inside one; where the first and the last record end (0 if none does);
    and whether a closing quote stood in the middle of a field.
    """
    first = last = i = 0
    stray = False
    while i < len(data):
        if inside:
            while i < len(data) and data[i] != QUOTE:
                i += 2 if backslashed and data[i] == BACKSLASH else 1
            if i < len(data):
                following = data[i + 1] if i + 1 < len(data) else LF
                inside = following == QUOTE
                i += inside
                stray |= not (inside or following in (LF, CR) or following == delimiter)
        elif data[i] <= QUOTE and data[i] != SPACE:
            if data[i] == QUOTE:
                before = i - 1 - (spaced and i > 0 and data[i - 1] == SPACE)
                inside = before < 0 or data[before] in (LF, CR) or data[before] == delimiter
            elif data[i] == LF or (data[i] == CR and (i + 1 == len(data) or data[i + 1] != LF)):
                last = i + 1
                first = first or last
        i += 1
    return inside, first, last, stray


def as_lines(data: bytes) -> io.StringIO:
    return io.StringIO(data.decode(errors="surrogateescape"), newline="")


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int, bool]:
    """The first row that names the text column, and True; or else the first of the fullest, and False."""
    wanted = {column_key(name) for name in options.text_column or ["text"]}
    for at, row in enumerate(rows):
        if is_sheet(row) or wanted <= set(map(column_key, row)):
            return at, True
    return max(range(min(len(rows), 5)), key=lambda at: sum(map(bool, rows[at]))), False


def further_headers(names: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """How many of the rows below the header belong to it, as in the exports of Qualtrics and SurveyMonkey."""
    for count, row in enumerate(below[:2], 1):
        if row and all(cell.lstrip('"').startswith(('{"ImportId"', "{'ImportId'")) for cell in row):
            return count
    pairs = set(zip(names, below[0])) if below else set()
    is_survey_monkey = ("Respondent ID", "") in pairs and any(cell == "Open-Ended Response" for _, cell in pairs)
    return int(is_survey_monkey or ("ResponseId", "Response ID") in pairs)


def repeats_header(row: Sequence[str], names: Sequence[str]) -> bool:
    """A joined file brings its byte-order mark along. In a table of one column, such a row may well be a text."""
    return len(row) >= len(names) > 1 and all(
        cell.strip('\ufeff" ') == name.strip('\ufeff" ') for cell, name in zip(row, names)
    )


def unnamed_tail(names: Sequence[str]) -> int:
    """Where the columns after the last named one begin."""
    return max((i + 1 for i, name in enumerate(names) if name.strip()), default=0)


def read_layout(head: bytes, options: ReadOptions, tabs_first: bool = False) -> Layout:
    """The delimiter is the one under which a row names the text column soonest."""
    lines, trials = as_lines(head).readlines(), []
    for delimiter in "\t,;|" if tabs_first else ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter)
        rows, ends = zip(*[(row, reader.line_num) for row in islice(reader, HEADER_WITHIN)] or [([], 0)])
        rows = tuple([cell.strip().strip('"') if cell.startswith(' "') else cell for cell in row] for row in rows)
        at, named = find_header(rows, options)
        rank = (not named, at if named else 0, -len(rows[at]))  # named, then soonest, then widest
        trials.append((rank, delimiter, rows, at, ends))
    _, delimiter, rows, at, ends = min(trials, key=lambda trial: trial[0])
    end = ends[at]
    names, header = tuple(rows[at]), lines[end - 1].rstrip("\r\n") if end else ""
    after = [cell for row in rows[at + 1 : at + 4] for cell in row[1:] if cell]
    header_is_spaced = len(names) > 1 and header.count(f"{delimiter} ") >= len(names) - 1
    spaced = header_is_spaced and sum(cell.startswith(" ") for cell in after) >= len(after) / 3
    layout = Layout(
        names,
        header_lines=ends[at + further_headers(names, rows[at + 1 :])],
        titles=sum(any(row) and not row[0].startswith("sep=") for row in rows[:at]),
        delimiter=delimiter if len(names) > 1 or delimiter == "\t" else NO_DELIMITER,
        quoted=True if delimiter != "\t" or '"' in header else None,
        spaced=spaced,
        escaped=is_sheet(names) or (len(names) > 1 and header.encode(errors="replace") == own_header(names)),
    )
    body = head[header_bytes(head, layout) :]
    if b'\\"' in body and layout.scan(body)[3]:
        spark = replace(layout, backslashed=True, quoted=True)
        unclosed, _, _, stray = spark.scan(body)
        if not stray and (not unclosed or len(head) >= SAMPLE_BYTES // 2):
            return spark
    return layout.having_seen(body)


def header_bytes(head: bytes, layout: Layout) -> int:
    return sum(map(len, head.splitlines(keepends=True)[: layout.header_lines]))


def read_csv(
    stream: Utf8Stream, reading: Reading, known: Layout | None = None, tabs: bool = False
) -> Iterator[pa.Table]:
    """A slice of a file needs the `known` layout."""
    layout = known or read_layout(stream.head, reading.options, tabs)
    if stream.begins_file:
        stream.read(header_bytes(stream.head, layout))
        reading.position = layout.header_lines
        reading.notes[TITLES] += layout.titles
    if not layout.names:
        return
    reading.choose(layout.names)  # A missing column is the fault of the file, and not of each record.

    def last_end(data: bytes) -> int:
        nonlocal layout
        layout = layout.having_seen(data)
        return layout.footer_start(data[: layout.last_end(data)])  # what may be a footer waits for the file's end

    for data in chunks(stream, max(reading.options.block_bytes, SAMPLE_BYTES), last_end):
        if layout.footer_start(data) == 0:
            reading.notes[FOOTER] += sum(bool(line.strip()) for line in data.splitlines())
            reading.position += count_lines(data)
            continue
        usual = replace(layout, backslashed=False)
        data = layout.with_doubled_quotes(data) if layout.backslashed else data
        # Arrow parses well-formed records. What it would refuse or misread is gone through one by one.
        table = _parse_well_formed(data, usual, reading)
        if table is None:
            table = _parse_one_by_one(data, usual, reading, stream.encoding)
        reading.position += count_lines(data)
        yield unescaped(table) if layout.escaped else table


read_tsv = partial(read_csv, tabs=True)


def _parse_well_formed(data: bytes, layout: Layout, reading: Reading) -> pa.Table | None:
    unclosed, _, _, stray = layout.scan(data)
    if layout.spaced or (layout.quoted and (unclosed or stray)) or data.startswith("\ufeff".encode()) or b"\0" in data:
        return None
    names = [str(i) for i in range(len(layout.names))]
    tail = unnamed_tail(layout.names)
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            pyarrow.csv.ParseOptions(
                delimiter=layout.delimiter, quote_char='"' if layout.quoted else False, newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
        filled = [pc.not_equal(column, "") for column in table.columns]
        unnamed = pc.sum(reduce(pc.or_, filled[tail:], pa.repeat(False, len(table)))).as_py() or 0
        if unnamed and tail - 1 in reading.choose(layout.names).text:
            return None  # texts have spilled over, and are joined one by one
        if len(names) > 1:
            # The first cell of a repeated header may have a byte-order mark, so the last one tells.
            if pc.any(pc.equal(table.column(tail - 1), layout.names[tail - 1])).as_py():
                return None
            if not pc.all(not_blank := reduce(pc.or_, filled)).as_py():
                table = table.filter(not_blank)
        records = from_columns(layout.names, table.column, reading)
    except (pa.ArrowInvalid, Unreadable):
        return None
    reading.notes[UNNAMED] += unnamed
    return records


def _parse_one_by_one(data: bytes, layout: Layout, reading: Reading, encoding: str | None) -> pa.Table:
    lines, columns = as_lines(data).readlines(), reading.choose(layout.names)
    width, tail = len(layout.names), unnamed_tail(layout.names)
    own_names = distinct(layout.names) if reading.own_columns else []
    records = []

    def add(row: list[str]) -> None:
        if any(row[width:]) or len(row) <= max(columns.text):
            raise Unreadable(
                f"the record has {len(row)} fields and the header {width}. "
                f"Put quotes around a text that holds {layout.delimiter!r} or a line break"
            )
        "".join(row).encode()  # This fails on bytes that did not decode.
        row += [""] * (width - len(row))
        own_columns = dict(zip(own_names, row))
        has_spilled = tail - 1 in columns.text and any(row[tail:])
        if has_spilled:  # a spreadsheet has split the text at each delimiter
            row[tail - 1] = layout.delimiter.join(row[tail - 1 : unnamed_tail(row)] or [row[tail - 1]])
        records.append(columns.record(row, own_columns))
        reading.notes[SPILLED if has_spilled else UNNAMED] += any(row[tail:])

    start = 0  # the first line of the next record
    while start < len(lines):  # After a bad record, a new reader goes on.
        first, reader = start, layout.rows(lines[i] for i in range(start, len(lines)))
        try:
            for row in reader:
                is_blank = not any(row) if len(row) == width else not "".join(row).strip()
                if repeats_header(row, layout.names):
                    reading.notes[REPEATED] += 1
                elif not is_blank or len(row) == width == 1:
                    add(row)
                start = first + reader.line_num
        except (Unreadable, UnicodeEncodeError) as fault:
            problem = fault if isinstance(fault, Unreadable) else undecodable(encoding)
            reading.reject("line", start + 1, problem, "".join(lines[start : first + reader.line_num]))
            start = first + reader.line_num
        except csv.Error:
            problem = 'a quoted field is not closed properly. Write a quote inside one as ""'
            reading.reject("line", start + 1, problem, lines[start])
            start += 1
    return from_rows(records)
