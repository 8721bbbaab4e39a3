"""Predictions as pandas objects. Those of a Dask data frame are made partition by partition, and so stay lazy."""

import re
from collections.abc import Callable
from typing import TypeAlias

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.features.views import Views
from scalecat.labels.classes import respelt
from scalecat.outputs.scoring import PREFIX, Predicted, View, beside_names
from scalecat.scored.predictions import Predictions
from scalecat.sources.formats.frames import HeldRecords
from scalecat.sources.label_sets import names_in
from scalecat.sources.records import Reading, ReadOptions

Pandas: TypeAlias = pd.DataFrame | pd.Series
OnPartition: TypeAlias = Callable[[Pandas, Views, pa.Table], Pandas]  # the table holds the partition's records


def is_dask_frame(X: object) -> bool:
    return dask.is_dask_collection(X) and hasattr(X, "index") and hasattr(X, "map_partitions")


def _on_partition(part: Pandas, function: OnPartition, view: View, options: ReadOptions, use_labels: bool) -> Pandas:
    records = pa.concat_tables(HeldRecords(part).read(Reading(options, use_labels=use_labels)))
    return function(part, view(records["text"]), records)


def for_each_partition(
    X: Pandas, function: OnPartition, view: View, options: ReadOptions, use_labels: bool = False
) -> Pandas:
    """`X` is a Dask data frame or series, and so is the result."""
    meta = _on_partition(X._meta, function, view, options, use_labels)  # a missing text column is found now
    shared = [dask.delayed(part, traverse=False) for part in (function, view)]
    return X.map_partitions(_on_partition, *shared, options, use_labels, meta=meta)


def indexed_array(
    function: Callable[[Views], np.ndarray], classes: np.ndarray, part: Pandas, views: Views, records: pa.Table
) -> Pandas:
    """What `function` gives, with the partition's index: a label for each document, or a column for each class."""
    values = function(views)
    if values.ndim == 1:
        return pd.Series(values, index=part.index, name="label")
    return pd.DataFrame(values, index=part.index, columns=classes)


def classified_partition(
    predictions: Predictions, classes: np.ndarray, part: Pandas, views: Views, records: pa.Table
) -> pd.DataFrame:
    """A partition does not know how many rows come before it, so its index stands in for a missing id."""
    ids = pc.if_else(pc.equal(records["id"], ""), pa.array(map(str, part.index), records["id"].type), records["id"])
    typed = {name for label in records["label"].unique().to_pylist() for name in names_in(label or "")}
    # One name at a time, so that no spelling depends on what else is in the partition.
    records = respelt(records, {name: predictions.predictor.meant([name])[name] for name in typed})
    predicted = Predicted.of(predictions(views, records), ids)
    return as_frame(predicted, classes, part, predictions.options.keep_columns)


def _as_fitted(cell: str | list[str] | None, class_named: dict[str, object]) -> object:
    """The table has names, and the model's classes may be numbers."""
    if isinstance(cell, list):
        return [class_named.get(name, name) for name in cell]
    return cell and class_named.get(cell, cell)


def as_frame(predicted: Predicted, classes: np.ndarray, X: object, keep_columns: bool) -> pd.DataFrame:
    """With the index of a pandas `X`, and perhaps its columns. Any other `X` is indexed by position."""
    table, rows = predicted
    frame, class_named = table.to_pandas(), {str(label): label for label in classes.tolist()}
    # Any columns of a file come first, and ours begin with the last id.
    first = max(at for at, name in enumerate(table.column_names) if name.replace(PREFIX, "") == "id")
    for name in table.column_names[first:]:
        if re.fullmatch(r"label(_\d+)?", name.replace(PREFIX, "")):
            cells = (_as_fitted(cell, class_named) for cell in table[name].to_pylist())
            frame[name] = np.fromiter(cells, object, len(table))
    if not isinstance(X, Pandas):
        return frame.set_axis(rows)
    frame.index = X.index[rows]
    if not keep_columns:
        return frame
    columns = X.to_frame(X.name or "text") if isinstance(X, pd.Series) else X
    return pd.concat([columns.iloc[rows], frame.set_axis(beside_names(frame, columns), axis=1)], axis=1)
