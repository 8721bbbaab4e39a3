"""Telling the format of a file whose name does not say."""

import csv
import re
from itertools import islice

from scalecat.sources import limits
from scalecat.sources.columns import listed
from scalecat.sources.formats.csv import as_lines, find_header, read_layout
from scalecat.sources.formats.json import is_spread_out
from scalecat.sources.formats.mail import is_mailbox
from scalecat.sources.formats.text import FASTTEXT_LABEL
from scalecat.sources.records import ReadOptions

_LINES_SEEN = 200
_AS_TABLE = "Convert it to CSV or JSON with a record for each document"
# How files begin whose lines are no documents: the pattern, what the file is, and the remedy.
_BEGINNINGS = (
    (
        r"((var|let|const) +[\w$]+|[\w$]+(\.[\w$]+)+|export +default) *=? *(\[\s*[{\]]|\{\s*\")",
        "JSON inside JavaScript",
        "Remove what comes before the first bracket, and save it as .json",
    ),
    (r"<\?xml\s|<(\w+)( [^<>\n]*)?>\s*\n\s*<\w", "XML or HTML", _AS_TABLE),
    (r"WEBVTT|\d+\r?\n\d\d:\d\d:\d\d[,.]\d+ --> ", "subtitles", _AS_TABLE),
    (r"\{\\rtf\d", "rich text (RTF)", "Save it as plain text"),
    (r"BEGIN:V(CARD|CALENDAR)", "a calendar or an address book", _AS_TABLE),
    (r"TY  - |PMID- |@\w+\{[^\s,]+,\s*\n", "a list of references", _AS_TABLE),
    (r"-- (MySQL|MariaDB) dump|--\s+-- PostgreSQL|PRAGMA \w+=|CREATE TABLE \S+ ?\(", "an SQL dump", _AS_TABLE),
)
_TIME = r"\u200e?\[?\d{1,4}[./-] ?\d\d?[./-] ?\d{1,4}\.?,? \d\d?[:.]\d\d([:.]\d\d)?(\s?[ap]\.?\s?m\.?)?(\]| [-–]) "
_CHAT_ENTRY = re.compile(_TIME, re.IGNORECASE)
_CHAT_MESSAGE = re.compile(_TIME + r"[^:]{1,60}: ", re.IGNORECASE)
_COLUMN_NAME = re.compile(r"[^\W\d][\w#()/.-]*( [\w#()/.-]+){0,3}(?<!\.)")
_DELIMITERS = {"\t": "tabs", ",": "commas", ";": "semicolons", "|": "bars"}


def format_by_content(head: bytes, options: ReadOptions) -> str:
    if head.startswith((b"PAR1", b"PK\x03\x04", b"\x1f\x8b")) or head.count(0) > len(head) / 50:
        raise limits.Unreadable("this is not text. Give the file its usual suffix, or name its --format")
    if is_mailbox(head):
        return "mbox"
    if is_spread_out(head) or head.lstrip().startswith(b'{"'):
        return "json"
    if any(FASTTEXT_LABEL.search(line) for line in as_lines(head)):
        return "fasttext"
    layout = read_layout(head, options, tabs_first=True)
    is_named = find_header([layout.names], options)[1]
    if is_named and (layout.header_lines == 1 or options.text_column):
        return "csv"
    lines = list(islice((line for line in as_lines(head) if line.strip()), _LINES_SEEN))
    if seems := _structure(lines) or (None if options.text_column else _table(lines)):
        raise limits.Unreadable(f"this seems to be {seems}. To read each line as a document, give --format lines")
    return "csv" if options.text_column else "lines"


def _structure(lines: list[str]) -> str | None:
    """What the file is and the remedy, if it is of a kind that has no reader."""
    beginning = "".join(lines[:10]).lstrip()
    for pattern, kind, remedy in _BEGINNINGS:
        if re.match(pattern, beginning):
            return f"{kind}. {remedy}"
    if any(map(_CHAT_ENTRY.match, lines[:3])) and sum(bool(_CHAT_MESSAGE.match(line)) for line in lines) > 1:
        return f"a chat's export, with a time and a sender before each message. {_AS_TABLE}"
    return None


def _table(lines: list[str]) -> str | None:
    """The same for a table. Prose has commas too, so there the first row must look like names of columns."""
    for delimiter, name in _DELIMITERS.items():
        for quoting in (csv.QUOTE_MINIMAL, csv.QUOTE_NONE):
            rows = list(csv.reader(lines, delimiter=delimiter, quoting=quoting))
            if len(rows) < 3 or sum(bool(cell.strip()) for cell in rows[0]) < 2:
                continue
            is_even = sum(len(row) == len(rows[0]) for row in rows) >= 0.9 * len(rows)
            if is_even and (delimiter == "\t" or all(_COLUMN_NAME.fullmatch(cell) for cell in rows[0] if cell)):
                return (
                    f"a table with {name} between its columns (first row: {listed(rows[0])}). "
                    "Name the column that holds the text with --text-column, after adding a header if there is none"
                )
    return None
