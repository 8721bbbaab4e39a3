"""A source's own columns: finding them by a name, a range or a dotted path, and carrying them beside the records."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, Final, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import ScalecatError
from scalecat.sources.limits import Unreadable

PREFIX = "own."  # keeps them apart from `id`, `text` and `label`
MISFIT = (pa.ArrowException, OverflowError, UnicodeError, TypeError)
MOST_COLUMNS_LISTED = 30
_ABSENT = object()


class All(Enum):
    COLUMNS = "all"


ALL: Final = All.COLUMNS  # stands for the names of all the columns that a source has
Wanted = tuple[str, ...] | All
Cells: TypeAlias = pa.Array | pa.ChunkedArray | list[object]  # a column. A list may mix types, which Arrow's cannot


def column_key(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


def find_columns(names: Sequence[str], wanted: str) -> list[int]:
    """The columns of that name or, failing that, of that name in another case or spaced otherwise."""
    exact = [i for i, name in enumerate(names) if name == wanted]
    return exact or [i for i, name in enumerate(names) if column_key(name) == column_key(wanted)]


def find_label_columns(names: Sequence[str], wanted: str) -> list[int]:
    """The columns of that name or, failing that, those from FIRST to LAST if it is `FIRST..LAST`."""
    if positions := find_columns(names, wanted):
        return positions
    halves = [(wanted[: dots.start()], wanted[dots.start() + 2 :]) for dots in re.finditer(r"(?=\.\.)", wanted)]
    ends = [(find_columns(names, first), find_columns(names, last)) for first, last in halves if first and last]
    for first, last in ends:
        if first and last:
            return list(range(min(first + last), max(first + last) + 1))
    if any(first or last for first, last in ends):
        raise Unreadable(
            f"one end of {wanted!r} is no column (columns found: {listed(names)}). "
            "Correct --label-column, or give it once for each column"
        )
    return []


def find_column(names: Sequence[str], wanted: str) -> int | None:
    """The one column that `find_columns` finds."""
    positions = find_columns(names, wanted)
    if len(positions) > 1:
        raise Unreadable(f"there are {len(positions)} columns named {wanted!r}. Rename all but one")
    return positions[0] if positions else None


def listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - MOST_COLUMNS_LISTED:,} more" if len(names) > MOST_COLUMNS_LISTED else ""
    return (", ".join(repr(name[:40]) for name in names[:MOST_COLUMNS_LISTED]) or "none") + more


def as_list(cells: Cells) -> list[object]:
    return cells if isinstance(cells, list) else cells.to_pylist()


def first_step(names: Sequence[str], path: str) -> tuple[int, str] | None:
    """The name that a path begins with, and the rest of the path. A name may hold dots itself: the longest wins."""
    steps = path.split(".")
    for taken in range(len(steps), 0, -1):
        if (at := find_column(names, ".".join(steps[:taken]))) is not None:
            return at, ".".join(steps[taken:])
    return None


def _value_at(value: object, path: str) -> object:
    if not path:
        return value
    if isinstance(value, str) and value.startswith(("{", "[")):  # how databases export JSON
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list | np.ndarray):
        is_map = all(isinstance(item, tuple) and len(item) == 2 for item in value)  # Arrow gives a map as pairs
        value = dict(value) if is_map else dict(enumerate(value))
    if isinstance(value, dict) and (step := first_step([str(key) for key in value], path)):
        return _value_at(list(value.values())[step[0]], step[1])
    return _ABSENT


def with_fields(record: Mapping[str, object], paths: Sequence[str]) -> dict[str, object]:
    """The record, with a key for each path that leads to a value inside it."""
    inside = {path: _value_at(record, path) for path in paths if find_column(list(record), path) is None}
    return {**record, **{path: value for path, value in inside.items() if value is not _ABSENT}}


def _field_of(cells: Cells, path: str) -> Cells | None:
    """What each cell has at the path, or None if none has anything."""
    if not path:
        return cells
    if not isinstance(cells, list) and pa.types.is_struct(cells.type):
        step = first_step([field.name for field in cells.type], path)
        return step and _field_of(pc.struct_field(cells, [step[0]]), step[1])
    values = [_value_at(cell, path) for cell in as_list(cells)]
    if all(value is _ABSENT for value in values):
        return None
    return as_column([None if value is _ABSENT else value for value in values])


def fields_of(names: Sequence[str], column: Callable[[int], Cells], paths: Iterable[str]) -> dict[str, Cells]:
    """A column for each path that leads to a field inside one of a table's own."""
    fields = {}
    for path in paths:
        step = first_step(names, path)
        if step and step[1] and (cells := _field_of(column(step[0]), step[1])) is not None:
            fields[path] = cells
    return fields


def _joined(text: object) -> object:
    """A formatted text may be stored in runs, as in `["see ", {"type": "bold", "text": "this"}]`."""
    if not isinstance(text, list) or (len(text) > 1 and all(isinstance(run, str) for run in text)):
        return text
    runs = [run.get("text") if isinstance(run, dict) else run for run in text]
    return "".join(runs) if all(isinstance(run, str) for run in runs) else text  # type: ignore[arg-type]


def _branches(value: Any, path: str, item: Any = None) -> Iterator[tuple[Any, Any]]:
    """Copies of the value with one item in place of each list on the path, each with its innermost item."""
    step = first_step(list(value), path) if isinstance(value, dict) else None
    if step is None:
        yield value, item
        return
    key, rest = list(value)[step[0]], step[1]
    holds_records = isinstance(value[key], list) and all(isinstance(one, dict) for one in value[key])
    if not rest:
        yield (value if item is None else {**value, key: _joined(value[key])}), item
    elif holds_records and not rest.partition(".")[0].isdigit():  # A number in the path picks one item instead.
        for one in value[key]:
            yield from (({**value, key: inner}, last) for inner, last in _branches(one, rest, one))
    else:
        yield from (({**value, key: inner}, last) for inner, last in _branches(value[key], rest, item))


def items_at(value: object, path: str) -> Iterator[object]:
    """An item's fields can be named with the path or without it. The id around the list is not the item's."""
    for whole, item in _branches(value, path):
        if item is None:
            yield value
        else:
            around = {key: field for key, field in whole.items() if column_key(key) != "id"}
            holder = list(whole)[first_step(list(whole), path)[0]]  # type: ignore[index]
            yield {**around, **item, holder: whole[holder]}


def wanted_columns(table: pa.Table, names: Wanted) -> pa.Table:
    """The columns that the names find, under those names."""
    if names is ALL:
        return table
    try:
        fields = fields_of(table.column_names, table.column, [name for name in names if "." in name])
        positions = {name: find_column(table.column_names, name) for name in names}
    except Unreadable as problem:
        raise ScalecatError(f"In the sources, {problem}.") from None
    columns = fields | {name: table.column(at) for name, at in positions.items() if at is not None}
    return pa.table({name: columns[name] for name in names if name in columns})


def distinct(names: Iterable[str]) -> list[str]:
    """A name that repeats gets a number, as in `note.1`."""
    taken: dict[str, int] = {}
    for name in names:
        while name in taken:
            taken[name] += 1
            name = f"{name}.{taken[name]}"
        taken[name] = 0
    return list(taken)


def beside(records: pa.Table, names: Iterable[str], columns: Iterable[Cells]) -> pa.Table:
    """The records, then the columns."""
    all_names = [*records.column_names, *(PREFIX + name for name in distinct(names))]
    return pa.table([*records.columns, *map(as_column, columns)], names=all_names)


def without_views(kind: pa.DataType) -> pa.DataType:
    """Polars and DuckDB write strings as views, which most of Arrow's functions do not take."""

    def inner(field: pa.Field) -> pa.Field:
        return field.with_type(without_views(field.type))

    if pa.types.is_struct(kind):
        return pa.struct(map(inner, kind))
    if pa.types.is_list(kind):
        return pa.list_(inner(kind.value_field))
    if pa.types.is_large_list(kind):
        return pa.large_list(inner(kind.value_field))
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(inner(kind.value_field), kind.list_size)
    if pa.types.is_map(kind):
        return pa.map_(inner(kind.key_field), inner(kind.item_field), kind.keys_sorted)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(kind.index_type, without_views(kind.value_type), kind.ordered)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.binary() if pa.types.is_binary_view(kind) else kind


def own_part(table: pa.Table) -> pa.Table | None:
    """What `beside` added, or None if the records have no columns of their own."""
    names = {i: name.removeprefix(PREFIX) for i, name in enumerate(table.column_names) if name.startswith(PREFIX)}
    return table.select(list(names)).rename_columns(list(names.values())) if names else None


def as_column(values: Cells) -> pa.Array | pa.ChunkedArray:
    """In a type that holds all the values and that Arrow's functions take, or else as text."""
    if not isinstance(values, list):
        return values.cast(without_views(values.type))
    kinds = {type(value) for value in values if value is not None}
    if len(kinds) <= 1 or kinds == {int, float}:
        with suppress(*MISFIT):
            return pa.array(values)
    return as_written(values)


def as_written(values: Sequence[object]) -> pa.Array:
    return pa.array([None if value is None else written(value) for value in values], pa.large_string())


def written(value: object) -> str:
    """Any value as text: lists and objects as JSON, and broken characters as escapes."""
    if isinstance(value, list | tuple | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()
