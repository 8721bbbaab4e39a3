"""The cells of a worksheet, as a person sees them."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from openpyxl.worksheet._read_only import ReadOnlyWorksheet

ERROR = object()  # stands for a cell such as #N/A or #REF!
UNSAVED = object()  # stands for a formula whose value is not in the file
Merges = dict[int, dict[int, int]]  # by first row and then by column, the last row of each merged cell


def _look_ahead(sheet: "ReadOnlyWorksheet", uncalculated: bool) -> tuple[Merges, dict[int, list[int]]]:
    """The merged cells, and by row the columns of formulas without a value. A streaming openpyxl shows neither."""
    from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
    from openpyxl.xml.constants import SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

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
    from openpyxl.utils.escape import unescape

    if "_x" not in text:
        return text
    # An emoji is escaped as the two halves that UTF-16 has for it.
    return unescape(text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def cells_of(sheet: "ReadOnlyWorksheet", uncalculated: bool) -> Iterator[list[object]]:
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
