"""Excel workbooks."""

import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

import pyarrow as pa

from scalecat.sources.formats.excel_cells import ERROR, UNSAVED, cells_of
from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.sources.own import rows_beside
from scalecat.sources.records import (
    HEADER_WITHIN,
    TITLES,
    UNNAMED,
    Columns,
    Reading,
    as_text,
    find_header,
    from_rows,
    further_headers,
    listed,
    pick,
    unnamed_tail,
)
from scalecat.sources.spreadsheet import is_sheet, unescaped

ROWS_AT_ONCE = 2000
ERRORS = "{:,} cells hold an error such as #N/A in place of a text, label or id, and were read as empty"
HIDDEN = "{:,} hidden sheets were not read (%s). To read one, unhide it"
RECALCULATE = "Open the workbook in Excel or LibreOffice and save it, which stores the values"
UNSAVED_ELSEWHERE = (
    "{:,} cells of other columns hold a formula without a saved value, and were read as empty. " + RECALCULATE
)


def _texts(row: list[object]) -> list[str]:
    return ["" if value in (ERROR, UNSAVED) else as_text(value, "cell") for value in row]


def _check_formulas(rows: list[list[object]], names: list[str], columns: Columns, reading: Reading) -> None:
    unsaved = [at for row in rows for at, value in enumerate(row) if value is UNSAVED]
    needed = {*columns.text, columns.id, *(columns.labels if reading.use_labels else ())}
    for at in unsaved:
        if at in needed:
            raise Unreadable(f"the column {names[at]!r} holds formulas without a saved value. {RECALCULATE}")
    if reading.own_columns:
        reading.notes[UNSAVED_ELSEWHERE] += len(unsaved)


def read_excel(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    """Every visible sheet that has the text column."""
    from openpyxl import load_workbook

    archive = zipfile.ZipFile(stream)
    parts = archive.infolist()
    check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
    except (KeyError, SyntaxError) as error:
        raise Unreadable(f"this is not a whole Excel workbook ({error}). Save it again as .xlsx") from None
    if hidden := [sheet.title for sheet in sheets if sheet.sheet_state != "visible"]:
        reading.notes[HIDDEN % listed(hidden).replace("{", "{{").replace("}", "}}")] += len(hidden)
    # XlsxWriter saves 0 for every formula, and asks Excel to calculate them when it opens the file.
    uncalculated = "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    found, with_text = [], []
    for rows in (cells_of(sheet, uncalculated) for sheet in sheets if sheet.title not in hidden):
        head = list(islice(rows, HEADER_WITHIN)) or [[]]
        at, names_the_text = find_header(list(map(_texts, head)), reading.options)
        found.append((at, head, rows))
        if names_the_text:
            with_text.append((at, head, rows))
    for at, head, rest in with_text or found[:1]:  # with none, the first sheet's columns go into the error
        names, below = _texts(head[at]), head[at + 1 :]
        rows = chain(below[further_headers(names, list(map(_texts, below))) :], rest)
        columns, tail = reading.choose(names), unnamed_tail(names)
        reading.notes[TITLES] += sum(any(_texts(row)) for row in head[:at])
        while values := list(islice(rows, ROWS_AT_ONCE)):
            _check_formulas(values, names, columns, reading)
            reading.notes[ERRORS] += sum(row[i] is ERROR for row in values for i in columns.used if i < len(row))
            values = [[None if value in (ERROR, UNSAVED) else value for value in row] for row in values]
            batch = list(map(_texts, values))
            reading.notes[UNNAMED] += sum(any(row[tail:]) for row in batch)
            table = from_rows([pick(row + [""] * len(names), columns, reading.use_labels) for row in batch if any(row)])
            if reading.own_columns:
                own = [row for row, texts in zip(values, batch) if any(texts)]
                width = max((at + 1 for row in own for at, value in enumerate(row) if value is not None), default=0)
                table = rows_beside(table, (names + [""] * width)[: max(tail, width)], own)
            yield unescaped(table) if is_sheet(names) else table
