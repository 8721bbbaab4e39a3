"""Several labels for one document: as people write them in a cell, and as a corpus stores them.

A stored set is one string: a MARK, then the sorted names with a MARK between them. The MARK alone says that no label
applies. So a set is kept, compared and overruled as a single label is, and a corpus shows by itself that it holds sets.
"""

import ast
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from scalecat.errors import warn
from scalecat.runtime.forkserver import fork_safe_lock

# CPython 3.11 counts the depth of a syntax tree in one place for all threads. If a thread starts to parse while
# another is parsing, the first raises SystemError.
_PARSING = fork_safe_lock()
MARK = "\x1f"  # ASCII's unit separator
SEPARATOR = "|"  # in the cells that we write, and always understood in those that we read
NO_LABEL = "(none)"
NULLS = ("NULL", "null", "NA", "\\N", "NaN", "nan", "<NA>", "#N/A")  # how databases, R and pandas write a gap
_COMMON_SEPARATORS = "|#;,/+&"
WRAPPED = r'^\[?\s*\{\s*"(choices|taxonomy)"\s*:'  # how a label begins in Label Studio's CSV files
_WRAPPED = re.compile(WRAPPED)


def chosen_names(value: dict[str, Any]) -> list[object] | None:
    """The classes in one of Label Studio's answers."""
    if "start" in value:  # about a span, and not the whole text
        return None
    if isinstance(value.get("taxonomy"), list):
        return [" > ".join(map(str, path)) if isinstance(path, list) else path for path in value["taxonomy"]]
    return value["choices"] if isinstance(value.get("choices"), list) else None


def unwrapped(label: object) -> object:
    """The list of names in `{"choices": [...]}` or a taxonomy, given as an object or as JSON. Others stay."""
    value = label
    if isinstance(value, str):
        if not _WRAPPED.match(value):
            return label
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    chosen = chosen_names(value) if isinstance(value, dict) else None
    return label if chosen is None else chosen


def by_position(items: Sequence[Any], pairs: bool = False) -> Sequence[Any]:
    """The places of the ones, if this is such a list. Any other list comes back as it is.

    A list of class numbers has no reason to repeat one, so three items tell the two kinds apart.
    `[0, 1]` may be either, and is read by position only with `pairs`.
    """
    if not all(isinstance(item, int | float) and item in (0, 1) for item in items):
        return items
    if len(items) > 2 or (len(items) == 2 and (pairs or isinstance(items[0], bool))):
        return [place for place, item in enumerate(items) if item]
    return items


def parse_module(source: bytes) -> ast.Module:
    with _PARSING:
        return ast.parse(source)


def stored_set(names: Iterable[str]) -> str:
    return MARK + MARK.join(sorted({name.strip() for name in names} - {"", NO_LABEL}))


def is_set(label: str) -> bool:
    return label.startswith(MARK)


def names_in(label: str) -> list[str]:
    """The names in a stored label. A plain one, such as a folder's name, is a set of one."""
    return [name for name in label.split(MARK) if name not in ("", NO_LABEL)]


def split_cell(cell: str, separator: str | None = None) -> list[str] | None:
    """The names in a cell, or None if it is blank, which means that it is not labelled yet."""
    cell = cell.strip()
    if cell.startswith("[") and cell.endswith("]"):  # as pandas writes a list to CSV
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError), _PARSING:
            items = by_position(ast.literal_eval(cell))
            if all(isinstance(item, str | int) for item in items):
                return [str(item) for item in items]
    either = "|".join(re.escape(mark) for mark in (separator, SEPARATOR) if mark)
    parts = [part.strip().replace(f"\\{SEPARATOR}", SEPARATOR) for part in re.split(rf"(?<!\\)(?:{either})", cell)]
    if not any(parts):
        return None
    return [part for part in parts if part and part.casefold() != NO_LABEL]


def joined(names: Iterable[str]) -> str:
    """The cell that `split_cell` reads back."""
    return SEPARATOR.join(name.replace(SEPARATOR, f"\\{SEPARATOR}") for name in names) or NO_LABEL


def shown(label: str) -> str:
    """A stored label of either kind, for people."""
    return joined(names_in(label)) if is_set(label) else label


def count_names(sets: Mapping[str, int]) -> Counter[str]:
    """Documents per name, from documents per stored label."""
    if not any(map(is_set, sets)):
        return Counter(sets)
    counts: Counter[str] = Counter()
    for label, count in sets.items():
        counts.update(dict.fromkeys(names_in(label), count))
    return counts


def with_lists(table: pa.Table) -> pa.Table:
    """Records whose stored labels have become lists."""
    lists = [None if label is None else names_in(label) for label in table["label"].to_pylist()]
    return table.set_column(table.column_names.index("label"), "label", pa.array(lists, pa.list_(pa.string())))


def with_cells(table: pa.Table) -> pa.Table:
    """The table with its lists of labels joined, for a format that has no lists."""
    columns = table.columns
    for at, column in enumerate(columns):
        if pa.types.is_list(column.type):
            cells = [None if names is None else joined(names) for names in column.to_pylist()]
            columns[at] = pa.array(cells, pa.string())
    return pa.table(columns, names=table.column_names)


def report_joined(classes: Iterable[str]) -> None:
    """Warn of a class whose name is made of other classes' names. `C#` and `R&D` are not."""
    known = set(classes)
    for name in sorted(known):
        for separator in _COMMON_SEPARATORS:
            parts = {part.strip() for part in name.split(separator)}
            if len(parts) > 1 and parts <= known:
                warn(
                    f"The label {name[:200]!r} looks like several labels in one cell, and is read as one class. "
                    f"To split such cells, give --multi-label and --label-separator '{separator}'."
                )
                return
