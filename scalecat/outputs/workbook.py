"""Tables as an Excel workbook, in which text stays text."""

import datetime
import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import IO

import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.sources.own import written

MOST_ROWS = 2**20 - 1  # below the header
MOST_COLUMNS = 2**14
MOST_CHARACTERS = 2**15 - 1
MOST_DIGITS = 15
REMEDY = "Write .csv, .jsonl or .parquet instead."
# XML cannot hold these, so Excel spells them _xHHHH_. The underscore of text that looks like that is spelt so too.
_SPELT = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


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


def write_workbook(file: IO[bytes], path: object, names: list[str], tables: Iterable[pa.Table]) -> int:
    """Returns the number of rows."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    if len(names) > MOST_COLUMNS:
        raise ScalecatError(f"{path}: Excel holds at most {MOST_COLUMNS:,} columns, and there are more. {REMEDY}")
    book = Workbook(write_only=True)
    sheet = book.create_sheet("scalecat")
    sheet.freeze_panes = "A2"

    def cell(value: object, name: str, row: int) -> object:
        if isinstance(value, float) and math.isnan(value):
            return None
        if _fits_excel(value):
            return value
        text = _SPELT.sub(lambda found: f"_x{ord(found[0]):04X}_", written(value))
        if (length := len(text.encode("utf-16-le")) // 2) > MOST_CHARACTERS:
            raise ScalecatError(
                f"{path}, row {row:,}: {name!r} has {length:,} characters, "
                f"and a cell in Excel holds at most {MOST_CHARACTERS:,}. {REMEDY}"
            )
        made = WriteOnlyCell(sheet, text)
        made.data_type, made.number_format = "s", "@"  # no formula or number, even after an edit
        return made

    try:
        sheet.append([cell(name, name, 1) for name in names])
        rows = 0
        for table in tables:
            check_rows(path, rows + len(table))
            for values in zip(*(column.to_pylist() for column in table.columns)):
                rows += 1
                sheet.append([cell(value, name, rows + 1) for value, name in zip(values, names)])
    except BaseException:
        sheet.close()
        raise
    book.save(file)
    return rows
