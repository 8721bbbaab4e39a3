"""A source's own columns, which a reader puts after the record's three when it is asked to."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Final

import pyarrow as pa

PREFIX = "own."  # keeps them apart from `id`, `text` and `label`
MISFIT = (pa.ArrowException, OverflowError, UnicodeError, TypeError)


class All(Enum):
    COLUMNS = "all"


ALL: Final = All.COLUMNS  # stands for the names of all the columns that a source has
Wanted = tuple[str, ...] | All


def beside(records: pa.Table, names: Sequence[str], columns: Sequence[pa.Array | pa.ChunkedArray]) -> pa.Table:
    """The records, then the columns. A name that repeats gets a number, as in `note.1`."""
    taken: Counter[str] = Counter()
    for name, column in zip(names, columns):
        while taken[name]:
            taken[name] += 1
            name = f"{name}.{taken[name] - 1}"
        taken[name] += 1
        records = records.append_column(PREFIX + name, column)
    return records


def rows_beside(records: pa.Table, names: Sequence[str], rows: Sequence[Sequence[object]]) -> pa.Table:
    columns = [as_column([row[at] if at < len(row) else None for row in rows]) for at in range(len(names))]
    return beside(records, names, columns)


def objects_beside(records: pa.Table, objects: Sequence[Mapping[str, object]]) -> pa.Table:
    names = list(dict.fromkeys(name for found in objects for name in found))
    return beside(records, names, [as_column([found.get(name) for found in objects]) for name in names])


def own_part(table: pa.Table) -> pa.Table | None:
    """What `beside` added, or None if the records have no columns of their own."""
    at = [i for i, name in enumerate(table.column_names) if name.startswith(PREFIX)]
    return table.select(at).rename_columns([table.column_names[i].removeprefix(PREFIX) for i in at]) if at else None


def as_column(values: Sequence[object]) -> pa.Array:
    """In the type that holds all the values, or else as text."""
    kinds = {type(value) for value in values if value is not None}
    try:
        if len(kinds) <= 1 or kinds == {int, float}:
            return pa.array(values)
    except MISFIT:
        pass
    return as_strings(values)


def as_strings(values: Sequence[object]) -> pa.Array:
    return pa.array([None if value is None else written(value) for value in values], pa.large_string())


def written(value: object) -> str:
    """Any value as text: lists and objects as JSON, and broken characters as escapes."""
    if isinstance(value, list | tuple | dict | bool):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return str(value).encode(errors="backslashreplace").decode()
