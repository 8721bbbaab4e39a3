"""Tables out: CSV, JSON Lines, Parquet or Excel, streamed, and whole or not at all. Text stays text in all of them."""

import codecs
import datetime
import math
import posixpath
import re
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile

import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes
from scalecat.labels.sheet import check_unfilled, header_of, is_labels_file
from scalecat.sources.columns import as_written, written
from scalecat.sources.label_sets import NO_LABEL, joined, with_cells
from scalecat.sources.records import HEADER_WITHIN
from scalecat.sources.spreadsheet import AUDIT_COLUMNS, AUDIT_SHEET, SHEET, escaped, is_sheet, own_header
from scalecat.store.files import PathLike, write_whole
from scalecat.store.overwriting import FileKind, check_file, write_file

# The limits of Excel.
MOST_ROWS = 2**20 - 1  # below the header
MOST_COLUMNS = 2**14
MOST_CHARACTERS = 2**15 - 1
MOST_DIGITS = 15
WIDEST, MEASURED_ROWS = 80, 1000
REMEDY = "Write .csv, .jsonl or .parquet instead."
# XML cannot hold these, so Excel spells them _xHHHH_. The underscore of text that looks like that is spelt so too.
_SPELT = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
STANDARD_OUTPUT = "-"
SUFFIXES = (".csv", ".jsonl", ".parquet", ".xlsx")
_ADDED_BY_FLAGS = re.compile(r"(label|confidence)_\d+|terms|labelled_by")


class Sheet(NamedTuple):
    title: str
    tables: Iterable[pa.Table]  # at least one, of one schema
    formats: Mapping[str, str] | None = None  # Excel's number formats by column. With these, long text also wraps
    choices: Sequence[str] = ()  # to pick from in the column `label`


def check_rows(path: object, rows: int) -> None:
    if rows > MOST_ROWS:
        raise ScalecatError(f"{path}: Excel holds at most {MOST_ROWS:,} rows, and there are more. {REMEDY}")


def _fits_excel(value: object) -> bool:
    """Whether Excel has a type other than text that holds this value unchanged."""
    if isinstance(value, int | Decimal):
        return len(Decimal(value).as_tuple().digits) <= MOST_DIGITS
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, datetime.date | datetime.time):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return value is None


def _cell(sheet: Any, value: object, place: str) -> Any:
    """`place` names the cell in an error."""
    from openpyxl.cell import WriteOnlyCell

    if isinstance(value, float) and math.isnan(value):
        return None
    if _fits_excel(value):
        return value
    text = _SPELT.sub(lambda match: f"_x{ord(match[0]):04X}_", written(value))
    if (length := len(text.encode("utf-16-le")) // 2) > MOST_CHARACTERS:
        raise ScalecatError(
            f"{place} has {length:,} characters, and a cell in Excel holds at most {MOST_CHARACTERS:,}. {REMEDY}"
        )
    made = WriteOnlyCell(sheet, text)
    made.data_type, made.number_format = "s", "@"  # no formula or number, even after an edit
    return made


def _width(name: str, column: pa.ChunkedArray) -> int:
    """In characters, from the first rows."""
    texts = (value for value in column[:MEASURED_ROWS].to_pylist() if not isinstance(value, float))
    longest = max(len(str(value)) for value in [name, *texts])
    return min(max(longest, 10), WIDEST) + 2


def _fill(book: Any, path: object, content: Sheet) -> int:
    from openpyxl.cell import Cell, WriteOnlyCell
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    tables = iter(content.tables)
    first = next(tables)
    names = first.column_names
    if len(names) > MOST_COLUMNS:
        raise ScalecatError(f"{path}: Excel holds at most {MOST_COLUMNS:,} columns, and there are more. {REMEDY}")
    sheet = book.create_sheet(content.title)
    sheet.freeze_panes = "A2"
    for at, (name, column) in enumerate(zip(names, first.columns), 1):
        sheet.column_dimensions[get_column_letter(at)].width = _width(name, column)
    if content.choices:
        _offer(book, path, sheet, get_column_letter(names.index("label") + 1), content.choices)
    wrapped, rows = Alignment(wrap_text=True, vertical="top"), 0

    def cell(value: object, name: str) -> object:
        made = _cell(sheet, value, f"{path}, row {rows + 1:,}: {name!r}")
        if content.formats is not None:
            made = made if isinstance(made, Cell) else WriteOnlyCell(sheet, made)
            made.alignment, made.number_format = wrapped, content.formats.get(name, made.number_format)
        return made

    header = [_cell(sheet, name, f"{path}, row 1: {name!r}") for name in names]
    for head in header:
        head.font = Font(bold=True)
    sheet.append(header)
    for table in chain([first], tables):
        check_rows(path, rows + len(table))
        for values in zip(*(column.to_pylist() for column in table.columns)):
            rows += 1
            sheet.append(list(map(cell, values, names)))
    return rows


def _offer(book: Any, path: object, sheet: Any, column: str, choices: Sequence[str]) -> None:
    """Give a column a list to pick from. Anything else may still be typed, such as a new class."""
    from openpyxl.worksheet.datavalidation import DataValidation

    listed = book.create_sheet("classes")
    longest = min(max(map(len, choices)), WIDEST)
    listed.column_dimensions["A"].width = sheet.column_dimensions[column].width = longest + 4
    # The list lies below the rows in which a header is sought, or a class called "text" would be read as one.
    for row in range(2, HEADER_WITHIN + 1):
        listed.row_dimensions[row].hidden = True
    for values in [["The classes to pick from"], *[[]] * (HEADER_WITHIN - 1), *zip(choices)]:
        listed.append([_cell(listed, value, f"{path}: a class's name") for value in values])
    source = f"classes!$A${HEADER_WITHIN + 1}:$A${HEADER_WITHIN + len(choices)}"
    cells = f"{column}2:{column}{MOST_ROWS + 1}"
    sheet.data_validations.append(
        DataValidation(type="list", formula1=source, allow_blank=True, showErrorMessage=False, sqref=cells)
    )


def write_workbook(file: IO[bytes], path: object, sheets: Sequence[Sheet]) -> int:
    """Returns the number of rows of the first sheet."""
    from openpyxl import Workbook
    from openpyxl.writer.excel import ExcelWriter

    book = Workbook(write_only=True)
    try:
        rows = [_fill(book, path, sheet) for sheet in sheets]
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:  # `book.save` would leave it open after an error
            ExcelWriter(book, archive).write_data()
    except BaseException as error:
        # Whatever stays open prints a traceback when it is collected. On a full disk, closing fails too.
        for sheet in book.worksheets:
            with suppress(Exception):
                sheet.close()
            with suppress(Exception):
                sheet._writer.close()
        if type(error).__name__ == "SerialisationError":  # of lxml, which openpyxl uses if it is installed
            raise OSError(f"Cannot write the sheets of {path} to {tempfile.gettempdir()} ({error})") from None
        raise
    return rows[0]


def suffix_of(path: PathLike) -> str:
    suffix = posixpath.splitext(str(path).lower())[1]
    if suffix not in SUFFIXES:
        raise ScalecatError(f"Cannot tell which format {path} should have. End its name in {', '.join(SUFFIXES)}.")
    return suffix


def _is_table_of(columns: Sequence[str], path: PathLike) -> bool:
    header, is_ours = header_of(path)
    # An export has the columns of an audit without a design, and may be replaced though it holds labels.
    is_audit = columns == AUDIT_COLUMNS and is_labels_file(path)
    if is_sheet(header) or is_audit:
        check_unfilled(path)
    if is_audit and tuple(header) == AUDIT_SHEET:
        return is_ours
    added = header[len(columns) :]
    return is_ours and header[: len(columns)] == list(columns) and all(map(_ADDED_BY_FLAGS.fullmatch, added))


def table_kind(columns: Sequence[str]) -> FileKind:
    """The kind of output that always has these columns."""
    return FileKind(f"table of {', '.join(columns)}", partial(_is_table_of, columns))


def label_choices(classes: Classes) -> list[str]:
    """What a person may pick for a document, spelt as a cell of labels is."""
    return [*(joined([name]) for name in classes.names), NO_LABEL] if classes.multi_label else list(classes.names)


def check_output(path: PathLike, columns: Sequence[str], inputs: Iterable[str]) -> None:
    """Refuse to overwrite an input, or anything but an unchanged earlier table of these columns."""
    if path != STANDARD_OUTPUT:
        suffix_of(path)
        check_file(path, table_kind(columns), inputs)


def _flat(table: pa.Table) -> pa.Table:
    """For a format without lists or objects. Labels are joined, and anything else nested becomes JSON."""
    columns = table.columns
    for at, (name, kind) in enumerate(zip(table.column_names, table.schema.types)):
        if pa.types.is_dictionary(kind):
            kind = kind.value_type
            columns[at] = columns[at].cast(kind)
        holds_labels = name.endswith("label") or (name == "suggested" and tuple(table.column_names) == SHEET)
        are_labels = holds_labels and pa.types.is_list(kind) and kind.value_type == pa.string()
        # Arrow would write bytes as they are, with no guard against formulas.
        is_bytes = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
        if not are_labels and (pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType) or is_bytes):
            columns[at] = as_written(columns[at].to_pylist())
    return with_cells(pa.table(columns, names=table.column_names))


def write_rows(file: IO[bytes], table: pa.Table, suffix: str) -> None:
    """As CSV without a header, or as JSON Lines."""
    if suffix == ".csv":
        # Given a batch without rows, Arrow writes whatever its buffer held before.
        for batch in filter(len, escaped(_flat(table)).to_batches()):
            pyarrow.csv.write_csv(batch, file, pyarrow.csv.WriteOptions(include_header=False))
    else:
        file.write(b"".join(orjson.dumps(row, default=written) + b"\n" for row in table.to_pylist()))


def write_tables(
    path: PathLike,
    tables: Iterable[pa.Table],
    as_json: bool = False,
    kind: FileKind | None = None,
    choices: Sequence[str] = (),
) -> int:
    """Write tables of one schema, of which there is at least one. Returns the number of rows.

    Standard output gets CSV, or JSON Lines if `as_json`. With a `kind`, the rule of `store/overwriting.py`
    guards the file at `path`. Without one, it is replaced whatever it holds. A workbook offers the `choices` in a
    list beside each cell of the column `label`.
    """
    suffix = ".jsonl" if as_json else ".csv"
    if path != STANDARD_OUTPUT:
        suffix = suffix_of(path)
    first = next(tables := iter(tables))
    tables, rows = chain([first], tables), 0
    with ExitStack() as stack:
        if path == STANDARD_OUTPUT:
            file: IO[bytes] = sys.stdout.buffer
        else:
            file = stack.enter_context(write_file(path, kind) if kind else write_whole(path))
        if suffix == ".xlsx":
            formats = {"label": "@"} if choices else None  # Excel would turn a typed label such as 1-2 into a date
            return write_workbook(file, path, [Sheet("scalecat", map(_flat, tables), formats, choices)])
        write = partial(write_rows, file, suffix=suffix)
        if suffix == ".parquet":
            write = stack.enter_context(pq.ParquetWriter(file, first.schema)).write_table
        elif suffix == ".csv":
            if path != STANDARD_OUTPUT:  # without the byte-order mark, Excel reads UTF-8 as a Windows code page
                file.write(codecs.BOM_UTF8)
            file.write(own_header(escaped(pa.table({"name": first.column_names}))["name"].to_pylist()) + b"\n")
        for table in tables:
            write(table)
            rows += len(table)
    return rows
