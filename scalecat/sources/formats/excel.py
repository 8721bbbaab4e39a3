"""Excel workbooks."""

import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from typing import IO

import pyarrow as pa
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from scalecat.sources.columns import distinct, listed
from scalecat.sources.formats import csv
from scalecat.sources.limits import Unreadable, check_expansion
from scalecat.sources.records import HEADER_WITHIN, Reading, Record, as_text, gathered
from scalecat.sources.spreadsheet import is_sheet, unescaped

ERROR = object()  # stands for a cell such as #N/A or #REF!
UNSAVED = object()  # stands for a formula whose value is not in the file
Merges = dict[int, dict[int, int]]  # by first row and then by column, the last row of each merged cell
ERRORS = "{:,} cells hold an error such as #N/A in place of a text, label or id, and were read as empty"
HIDDEN = "{:,} hidden sheets were not read (%s). To read one, unhide it"
RECALCULATE = "Open the workbook in Excel or LibreOffice and save it, which stores the values"
UNSAVED_ELSEWHERE = (
    "{:,} cells of other columns hold a formula without a saved value, and were read as empty. " + RECALCULATE
)


def _look_ahead(sheet: ReadOnlyWorksheet, uncalculated: bool) -> tuple[Merges, dict[int, list[int]]]:
    """The merged cells, and by row the columns of formulas without a value. A streaming openpyxl shows neither."""
    cell, formula, saved, row, merge = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("c", "f", "v", "row", "mergeCell"))
    merges: Merges = defaultdict(dict)
    unsaved = defaultdict(list)
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == cell and element.find(formula) is not None and element.get("t", "n") == "n":
                value = element.findtext(saved)
                if element.get("r") and (not value or (uncalculated and value == "0")):
                    number, column = coordinate_to_tuple(element.get("r"))
                    unsaved[number].append(column - 1)
            elif element.tag == merge:
                column, first, _, last = range_boundaries(element.get("ref"))
                if column and first and last:
                    merges[first][column - 1] = last
            elif element.tag == row:
                element.clear()
    return merges, unsaved


def _unescaped(text: str) -> str:
    if "_x" not in text:
        return text
    # An emoji is escaped as the two halves that UTF-16 has for it.
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def cells_of(sheet: ReadOnlyWorksheet, uncalculated: bool) -> Iterator[list[object]]:
    """The values of each row. A merged cell gives its value to all its rows, except those that hold nothing else."""
    merges, unsaved = _look_ahead(sheet, uncalculated)
    carried: dict[int, tuple[int, object]] = {}  # by column, a merged cell's last row and its value
    sheet.reset_dimensions()  # some programs record the wrong ones
    for number, row in enumerate(sheet.iter_rows(), 1):
        raw = (ERROR if cell.data_type == "e" else cell.value for cell in row)
        values: list[object] = [_unescaped(value) if isinstance(value, str) else value for value in raw]
        for column in unsaved.get(number, ()):
            values[column] = UNSAVED
        carried = {column: merged for column, merged in carried.items() if merged[0] >= number}
        if any(value is not None for value in values):
            for column, (_, value) in carried.items():
                values += [None] * (column + 1 - len(values))
                values[column] = value
        for column, last in merges.get(number, {}).items():
            if column < len(values):
                carried[column] = last, values[column]
        yield values


def _texts(row: list[object]) -> list[str]:
    return ["" if value in (ERROR, UNSAVED) else as_text(value, "cell") for value in row]


def _records(names: list[str], rows: Iterator[list[object]], reading: Reading) -> Iterator[Record]:
    columns, tail = reading.choose(names), csv.unnamed_tail(names)
    used = columns.used
    for row in rows:
        for at, value in enumerate(row):
            if value is UNSAVED and at in used:
                raise Unreadable(f"the column {names[at]!r} holds formulas without a saved value. {RECALCULATE}")
            if value is UNSAVED or value is ERROR:
                reading.notes[UNSAVED_ELSEWHERE] += value is UNSAVED and reading.own_columns
                reading.notes[ERRORS] += at in used
                row[at] = None
        texts = _texts(row)
        if csv.repeats_header(texts, names[:tail]):
            reading.notes[csv.REPEATED] += 1
        elif any(texts):
            reading.notes[csv.UNNAMED] += any(texts[tail:])
            cells = zip_longest(distinct(names + [""] * (len(row) - len(names))), row) if reading.own_columns else ()
            own_columns = {name: value for at, (name, value) in enumerate(cells) if at < tail or value is not None}
            yield columns.record(texts + [""] * len(names), own_columns)


class _Reader(ExcelReader):
    """`load_workbook` half decodes the shared strings, which `_unescaped` cannot undo."""

    def read_strings(self) -> None:
        if part := self.package.find(SHARED_STRINGS):
            for _, element in iterparse(self.archive.open(part.PartName[1:])):
                if element.tag == f"{{{SHEET_MAIN_NS}}}si":
                    self.shared_strings.append(Text.from_tree(element).content)
                    element.clear()


def read_excel(stream: IO[bytes], reading: Reading) -> Iterator[pa.Table]:
    """Every visible sheet that has the text column."""
    archive = zipfile.ZipFile(stream)
    parts = archive.infolist()
    check_expansion(sum(part.compress_size for part in parts), sum(part.file_size for part in parts))
    # It warns of styles and extensions. `catch_warnings` is not safe among threads, and can leave all warnings off.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"openpyxl\.")
    try:
        reader = _Reader(stream, read_only=True, data_only=True)
        reader.read()
    except (KeyError, SyntaxError) as error:
        raise Unreadable(f"this is not a whole Excel workbook ({error}). Save it again as .xlsx") from None
    if not (sheets := reader.wb.worksheets):  # openpyxl finds none in the strict form
        raise Unreadable("it is in Strict Open XML, or has no sheet of cells. Save it as a plain Excel Workbook")
    if hidden := [sheet.title for sheet in sheets if sheet.sheet_state != "visible"]:
        reading.notes[HIDDEN % listed(hidden).replace("{", "{{").replace("}", "}}")] += len(hidden)
    # XlsxWriter saves 0 for every formula, and asks Excel to calculate them when it opens the file.
    uncalculated = "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")
    visible, with_text = [], []
    for rows in (cells_of(sheet, uncalculated) for sheet in sheets if sheet.title not in hidden):
        head = list(islice(rows, HEADER_WITHIN)) or [[]]
        at, names_the_text = csv.find_header(list(map(_texts, head)), reading.options)
        visible.append((at, head, rows))
        if names_the_text:
            with_text.append((at, head, rows))
    for at, head, rest in with_text or visible[:1]:  # with none, the first sheet's columns go into the error
        names, below = _texts(head[at]), head[at + 1 :]
        rows = chain(below[csv.further_headers(names, list(map(_texts, below))) :], rest)
        reading.notes[csv.TITLES] += sum(any(_texts(row)) for row in head[:at])
        for table in gathered(_records(names, rows, reading)):
            yield unescaped(table) if is_sheet(names) else table
