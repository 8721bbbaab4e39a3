"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

import pyarrow as pa

from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.sources.own import rows_beside
from scalecat.sources.records import (
    HEADER_WITHIN,
    TITLES,
    UNNAMED,
    Reading,
    as_text,
    find_header,
    from_rows,
    listed,
    pick,
    unnamed_tail,
)
from scalecat.sources.spreadsheet import is_sheet, unescaped

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

ROWS_AT_ONCE = 2000
ERRORS = "{:,} cells hold an error such as #N/A in place of a text, label or id, and were read as empty"
HIDDEN = "{:,} hidden sheets were not read (%s). To read one, unhide it"
_ERROR = object()  # stands for a cell such as #N/A or #REF!


def _cells(sheet: "ReadOnlyWorksheet") -> Iterator[list[object]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # some programs record the wrong ones
    for row in sheet.iter_rows():
        values = (_ERROR if cell.data_type == "e" else cell.value for cell in row)
        yield [unescape(value) if isinstance(value, str) else value for value in values]


def _texts(row: list[object]) -> list[str]:
    return ["" if value is _ERROR else as_text(value, "cell") for value in row]


def read_excel(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    """Every visible sheet that has the text column."""
    from openpyxl import load_workbook

    parts = zipfile.ZipFile(stream).infolist()
    check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, SyntaxError) as error:
        raise Unreadable(f"this is not a whole Excel workbook ({error}). Save it again as .xlsx") from None
    if hidden := [sheet.title for sheet in sheets if sheet.sheet_state != "visible"]:
        reading.notes[HIDDEN % listed(hidden).replace("{", "{{").replace("}", "}}")] += len(hidden)
    found, with_text = [], []
    for rows in (_cells(sheet) for sheet in sheets if sheet.title not in hidden):
        head = list(islice(rows, HEADER_WITHIN)) or [[]]
        at, names_the_text = find_header(list(map(_texts, head)), reading.options)
        found.append((at, head, rows))
        if names_the_text:
            with_text.append((at, head, rows))
    for at, head, rest in with_text or found[:1]:  # with none, the first sheet's columns go into the error
        names, rows = _texts(head[at]), chain(head[at + 1 :], rest)
        columns, tail = reading.choose(names), unnamed_tail(names)
        reading.notes[TITLES] += sum(any(_texts(row)) for row in head[:at])
        while values := list(islice(rows, ROWS_AT_ONCE)):
            reading.notes[ERRORS] += sum(row[i] is _ERROR for row in values for i in columns.used if i < len(row))
            values = [[None if value is _ERROR else value for value in row] for row in values]
            batch = list(map(_texts, values))
            reading.notes[UNNAMED] += sum(any(row[tail:]) for row in batch)
            table = from_rows([pick(row + [""] * len(names), columns, reading.use_labels) for row in batch if any(row)])
            if reading.own_columns:
                own = [row for row, texts in zip(values, batch) if any(texts)]
                width = max((at + 1 for row in own for at, value in enumerate(row) if value is not None), default=0)
                table = rows_beside(table, (names + [""] * width)[: max(tail, width)], own)
            yield unescaped(table) if is_sheet(names) else table
