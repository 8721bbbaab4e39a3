"""Records held in Python: pandas and Dask data frames, Dask bags, lists of dicts, and whatever gives an Arrow table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from dask.core import flatten
from dask.task_spec import TaskRef

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, held_blocks, is_lazy
from scalecat.sources.columns import Cells, as_column, column_key, fields_of, find_column
from scalecat.sources.formats.json import Objects
from scalecat.sources.formats.parquet import class_names, readable
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, as_text, from_columns, from_rows

ROWS = 20_000


def _is_data_set(X: object) -> bool:
    """Whether this is one of Hugging Face's data sets, which speak none of Arrow's protocols."""
    return hasattr(X, "with_format") and hasattr(X, "features")


def is_table(X: Any) -> bool:
    """Whether this has named columns. In Arrow's protocols a table is a column of structs."""
    if hasattr(X, "columns") or _is_data_set(X):
        return True
    if isinstance(X, pd.Series | pd.Index) or not speaks_arrow(X):
        return False
    return not hasattr(X, "__len__") or pa.types.is_struct(arrow_column(X).type)  # A stream can be read only once.


def speaks_arrow(X: object) -> bool:
    return hasattr(X, "__arrow_c_stream__") or hasattr(X, "__arrow_c_array__")


def arrow_column(X: object) -> pa.ChunkedArray:
    """What an object gives through Arrow's protocols, in types that Arrow's functions take."""
    return as_column(pa.chunked_array(X if hasattr(X, "__arrow_c_stream__") else [pa.array(X)]))


def index_is_id(X: Any) -> bool:
    """An index names the documents unless it only counts from 0, or repeats as it does after `pd.concat`.

    Whether a Dask index repeats is not known before it is computed, so it has to be named `id`.
    """
    if isinstance(X, pd.DataFrame | pd.Series):
        is_default = X.index.name is None and X.index.equals(pd.RangeIndex(len(X)))
        return not is_default and X.index.is_unique
    return is_dask_collection(X) and hasattr(X, "index") and column_key(str(X.index.name)) == "id"


def holds_records(X: object) -> bool:
    """As against bare texts in a list, an array or a series, which need no reading."""
    if isinstance(X, list):
        return bool(X) and isinstance(X[0], dict)
    if is_dask_collection(X):
        return not is_lazy(X)
    return is_table(X) or index_is_id(X)


def as_records(X: Any) -> Any:
    """Other libraries' tables become Arrow's, and their columns lists. What `HeldRecords` reads stays as it is."""
    if isinstance(X, pd.DataFrame | pd.Series | list) or is_dask_collection(X):
        return X
    if _is_data_set(X) and hasattr(X, "__len__"):
        table = X.with_format("arrow")[:]  # Its `data` would ignore a shuffle, a selection or a filter.
        classes = class_names(X.features.arrow_schema)
        try:
            return pa.table({name: readable(table[name], classes.get(name)) for name in table.column_names})
        except Unreadable as problem:
            raise ScalecatError(f"In the data given, {problem}.") from None
    if speaks_arrow(X):
        column = arrow_column(X)
        if not pa.types.is_struct(column.type):
            return column.to_pylist()
        return pa.table(column.flatten(), names=[field.name for field in column.type])
    if is_table(X):
        raise ScalecatError(f"Cannot read a lazy {type(X).__name__}. Collect it first, or give its files.")
    return X


def partitions(X: Any, key: str) -> Blocks:
    """The data in parts, each of which counts as one row."""
    if is_dask_collection(X):
        X = X.optimize() if hasattr(X, "optimize") else X
        sources = [TaskRef(part) for part in flatten(X.__dask_keys__())]
        return Blocks(key, (1,) * len(sources), sources, graph=dict(X.__dask_graph__()))
    parts = []
    for start in range(0, max(len(X), 1), ROWS):
        part = X.iloc[start : start + ROWS] if hasattr(X, "iloc") else X[start : start + ROWS]
        if isinstance(part, pa.Table):
            part = part.take(np.arange(len(part)))  # A pickled slice would carry the whole table to the worker.
        parts.append(part)
    return held_blocks(key, (1,) * len(parts), parts)


def _values(column: pd.Series) -> list[object]:
    return [None if gap else value for value, gap in zip(column, column.isna())]


@dataclass(frozen=True)
class HeldRecords:
    """One of the `partitions`, as a piece that a task reads."""

    data: Any
    index_is_id: bool = False  # unless there is an id column

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        try:
            records = self._records(reading)
            if self.index_is_id and find_column(list(reading.columns), reading.options.id_column or "id") is None:
                keys = self.data.index if isinstance(self.data.index, pd.MultiIndex) else zip(self.data.index)
                ids = ["/".join(as_text(level, "id") for level in key) for key in keys]
                records = records.set_column(0, "id", pa.array(ids, pa.large_string()))
        except Unreadable as problem:
            raise ScalecatError(f"In the data given, {problem}.") from None
        yield records

    def _column(self, at: int) -> Cells:
        if isinstance(self.data, pa.Table):
            return self.data.column(at)
        series = self.data.iloc[:, at]
        return _values(series) if series.dtype == object else pa.array(series)

    def _records(self, reading: Reading) -> pa.Table:
        if isinstance(self.data, pd.DataFrame | pa.Table):
            names = self.data.column_names if isinstance(self.data, pa.Table) else list(map(str, self.data.columns))
            return from_columns(names, self._column, reading, fields_of(names, self._column, reading.options.paths))
        objects, records = Objects(reading), []
        for value in _values(self.data) if isinstance(self.data, pd.Series) else self.data:
            if isinstance(value, dict):
                records.append(objects.record(value))
            else:
                records.append(("", as_text(value, "text"), "", {"text": value} if reading.own_columns else {}))
        return from_rows(records)
