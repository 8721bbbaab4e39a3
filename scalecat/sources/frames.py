"""Records held in Python: pandas and Dask data frames, Dask bags, Arrow tables, lists of dicts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from dask.base import is_dask_collection
from dask.core import flatten
from dask.task_spec import TaskRef

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, held_blocks, is_lazy
from scalecat.sources.json_records import Objects
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading, as_text, from_columns, from_rows

ROWS = 20_000


def holds_records(X: Any) -> bool:
    """As against texts in a list or an array, which need no reading."""
    dicts = isinstance(X, list) and bool(X) and isinstance(X[0], dict)
    return dicts or hasattr(X, "columns") or (is_dask_collection(X) and not is_lazy(X))


def partitions(X: Any, key: str) -> Blocks:
    """The data in parts, each of which counts as one row."""
    if is_dask_collection(X):
        X = X.optimize() if hasattr(X, "optimize") else X
        sources = [TaskRef(part) for part in flatten(X.__dask_keys__())]
        return Blocks(key, (1,) * len(sources), sources, graph=dict(X.__dask_graph__()))
    spans = [np.arange(start, min(start + ROWS, len(X))) for start in range(0, max(len(X), 1), ROWS)]
    return held_blocks(key, (1,) * len(spans), [X.take(s) if hasattr(X, "take") else [X[i] for i in s] for s in spans])


def _arrow(column: Any, role: str) -> Any:
    """A pandas column may mix numbers and strings, which Arrow's cannot."""
    if not hasattr(column, "isna"):
        return column
    if column.dtype != object:
        return pa.array(column)
    return pa.array(
        ["" if gap else as_text(value, role) for value, gap in zip(column, column.isna())], pa.large_string()
    )


@dataclass(frozen=True)
class Frame:
    data: Any
    size: int = 1

    def read(self, reading: Reading) -> Iterator[pa.Table]:
        data = self.data
        try:
            if hasattr(data, "columns"):
                is_pandas = hasattr(data, "iloc")
                columns = reading.choose([str(name) for name in (data.columns if is_pandas else data.column_names)])
                found = {i: data.iloc[:, i] if is_pandas else data.column(i) for i in columns.used}
                roles = {columns.id: "id", columns.label: "label"}
                arrays = {i: _arrow(column, roles.get(i, "text")) for i, column in found.items()}
                yield from_columns(arrays, columns, reading.use_labels)
                return
            objects, values = Objects(reading), _arrow(data, "text").to_pylist() if hasattr(data, "isna") else data
            yield from_rows([objects.pick(v) if isinstance(v, dict) else ("", as_text(v, "text"), "") for v in values])
        except Unreadable as problem:
            raise ScalecatError(f"In the data given, {problem}.") from None
