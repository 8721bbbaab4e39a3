"""Fields inside a column, named by a path such as `user.name` or `answers.0.text`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.sources.own import as_column
from scalecat.sources.records import Column, find_column

_ABSENT = object()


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


def field_of_values(values: Sequence[object], path: str) -> Column | None:
    """What each value has at the path, or None if none has anything."""
    found = [_value_at(value, path) for value in values]
    if all(value is _ABSENT for value in found):
        return None
    return as_column([None if value is _ABSENT else value for value in found])


def field_of(column: Column, path: str) -> Column | None:
    """The field at a path inside the column, or None if there is none."""
    if not path:
        return column
    if not pa.types.is_struct(column.type):
        return field_of_values(column.to_pylist(), path)
    step = first_step([field.name for field in column.type], path)
    return None if step is None else field_of(pc.struct_field(column, [step[0]]), step[1])


def with_field_columns(table: pa.Table, paths: Sequence[str]) -> pa.Table:
    """The table, with a column for each path that leads to a field inside one of its own."""
    names = table.column_names
    for path in dict.fromkeys(paths):
        step = first_step(names, path)
        if step and step[1] and (column := field_of(table.column(step[0]), step[1])) is not None:
            table = table.append_column(path, column)
    return table
