"""A source's own columns, which a reader puts after the record's three when it is asked to."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from typing import Final, TypeAlias

import pyarrow as pa

PREFIX = "own."  # keeps them apart from `id`, `text` and `label`
MISFIT = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


class All(Enum):
    COLUMNS = "all"


ALL: Final = All.COLUMNS  # stands for the names of all the columns that a source has
Wanted = tuple[str, ...] | All
Cells: TypeAlias = pa.Array | pa.ChunkedArray | list[object]  # a column. A list may mix types, which Arrow's cannot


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
