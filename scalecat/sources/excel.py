"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa

from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.sources.records import (
    HEADER_WITHIN,
    TITLES,
    UNNAMED,
    Reading,
    as_text,
    find_header,
    from_rows,
    pick,
    unnamed_tail,
)
from scalecat.sources.spreadsheet import is_sheet, unescaped

ROWS_AT_ONCE = 2000


def _cells(sheet: Any) -> Iterator[list[str]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record the wrong ones
    return ([unescape(as_text(value, "cell")) for value in row] for row in sheet.iter_rows(values_only=True))


def read_excel(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    """Every sheet that has the text column."""
    from openpyxl import load_workbook

    parts = zipfile.ZipFile(stream).infolist()
    check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, SyntaxError) as error:
        raise Unreadable(f"this is not a whole Excel workbook ({error}). Save it again as .xlsx") from None
    found = []
    for rows in map(_cells, sheets):
        head = list(islice(rows, HEADER_WITHIN)) or [[]]
        found.append((*find_header(head, reading.options), head, rows))
    for at, _, head, rest in [sheet for sheet in found if sheet[1]] or found[:1]:
        names, rows = head[at], chain(head[at + 1 :], rest)
        columns, tail = reading.choose(names), unnamed_tail(names)
        reading.notes[TITLES] += sum(map(any, head[:at]))
        while batch := list(islice(rows, ROWS_AT_ONCE)):
            reading.notes[UNNAMED] += sum(any(row[tail:]) for row in batch)
            table = from_rows([pick(row + [""] * len(names), columns, reading.use_labels) for row in batch if any(row)])
            yield unescaped(table) if is_sheet(names) else table
