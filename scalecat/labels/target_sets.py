"""Several labels per document: from `y` to a matrix of booleans, and from such a matrix to lists."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from scipy import sparse

from scalecat.errors import ScalecatError
from scalecat.labels.targets import Label, Labels, _label
from scalecat.runtime.blocks import as_blocks, is_dask_array
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.sources.label_sets import split_cell

_COLLECTIONS = list | tuple | set | frozenset | np.ndarray


def _names(value: object, row: int, separator: str | None) -> Sequence[Label] | None:
    if isinstance(value, _COLLECTIONS):
        names = [name for item in value if (name := _label(item, row)) is not None]
        return names if names or len(value) == 0 else None
    if isinstance(value, str):
        return split_cell(value, separator)
    name = _label(value, row)
    return None if name is None else [name]


def _labelled(y: np.ndarray, separator: str | None, place: Place) -> list[tuple[int, Sequence[Label]]]:
    """A block's labelled rows with their names. Those of an indicator matrix are the columns' positions."""
    if y.ndim == 1:
        found = ((row, _names(value, row, separator)) for row, value in enumerate(y, place.start))
        return [(row, names) for row, names in found if names is not None]
    y = sparse.csr_matrix(y).toarray() if sparse.issparse(y) else y
    y = np.where(pd.isna(y), -1, y)
    rows = np.flatnonzero((y != -1).any(axis=1))
    if len(wrong := rows[~((y[rows] == 0) | (y[rows] == 1)).all(axis=1)]):
        raise ScalecatError(
            f"Row {place.start + wrong[0]:,} of the indicator matrix is {y[wrong[0]].tolist()}. "
            "Fill it with 0 and 1, or all with -1 if it is not labelled yet; or give a list of labels per document."
        )
    return [(place.start + int(row), np.flatnonzero(y[row]).tolist()) for row in rows]


def _is_indicator(y: Sequence[object]) -> bool:
    """Nested lists are taken for lists of labels, unless they are rows of 0 and 1 in which a value repeats."""
    rows = [row for row in y if isinstance(row, list | tuple | np.ndarray)]
    if len(rows) < len(y) or len({len(row) for row in rows}) != 1:
        return False
    binary = all(isinstance(value, int | float | np.number) and value in (0, 1, -1) for row in rows for value in row)
    return binary and any(len(set(row)) < len(row) for row in rows)


def _as_array(y: Any) -> Any:
    if is_dask_collection(y) and not is_dask_array(y):
        y = y.to_dask_array(lengths=True) if hasattr(y, "to_dask_array") else list(y)
    if isinstance(y, pa.Array | pa.ChunkedArray):
        y = y.to_pylist()
    if isinstance(y, list | tuple):
        return np.array(y) if _is_indicator(y) else np.fromiter(y, object, len(y))
    if sparse.issparse(y):
        return sparse.csr_matrix(y)
    return y if is_dask_array(y) else np.asarray(y)


def labelled_sets(
    y: Any, n_rows: int, separator: str | None = None, classes: np.ndarray | None = None
) -> tuple[np.ndarray, list[Sequence[Label]], list[Label]]:
    """The labelled rows, the names in each, and the columns' names if `y` is an indicator matrix.

    Columns without names stand for `classes`, or else for their positions.
    """
    if y is None:
        raise ScalecatError("Fitting requires y to be passed, but the target y is None. Give the labels.")
    array = _as_array(y)
    blocks = as_blocks(array)
    if sum(blocks.rows) != n_rows:
        raise ScalecatError(
            f"There are {n_rows:,} documents and {sum(blocks.rows):,} labels. Give one each, None if it is unknown."
        )
    found = reduce_blocks("labels", _labelled, [blocks], separator, PLACE)
    rows, sets = np.array([row for row, _ in found], np.int64), [names for _, names in found]
    if array.ndim == 1:
        return rows, sets, []
    columns = list(getattr(y, "columns", range(array.shape[1]) if classes is None else classes))
    if len(columns) != array.shape[1]:
        raise ScalecatError(f"The indicator matrix has {array.shape[1]} columns. Give one for each of `classes_`.")
    return rows, [[columns[int(at)] for at in names] for names in sets], columns


def indicator(sets: Sequence[Iterable[object]], classes: Iterable[object]) -> np.ndarray:
    """Shape (sets, classes). Names are matched as text."""
    position = {str(name): at for at, name in enumerate(classes)}
    matrix = np.zeros((len(sets), len(position)), bool)
    for row, names in enumerate(sets):
        matrix[row, [position[str(name)] for name in names]] = True
    return matrix


def encode_sets(
    n_rows: int, rows: np.ndarray, sets: Sequence[Sequence[Label]], columns: Sequence[Label] = ()
) -> Labels:
    """The classes are the `columns` of an indicator matrix in their order, or else all names, sorted."""
    names = list(columns) or list({name for own in sets for name in own})
    if any(isinstance(name, str) for name in names):
        classes = np.array(list(dict.fromkeys(map(str, names))), object)
    else:
        classes = np.array(names)
    classes = classes if len(columns) else np.sort(classes)
    if len(classes) < 2 or not any(sets):
        raise ScalecatError(
            f"--multi-label needs two different labels or more, and found {names if any(sets) else 'none'}. "
            "Label more, or use --other NAME in its place to tell one class from all the rest."
        )
    return Labels(n_rows, rows, np.zeros(len(rows), np.int64), classes, matrix=indicator(sets, classes))


def as_lists(given: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """An array that holds a list of classes for each row."""
    return np.fromiter((classes[row].tolist() for row in given), object, len(given))


def label_lists(given: np.ndarray, classes: Iterable[object], undecided: np.ndarray | None = None) -> pa.Array:
    """A table's column of lists. It is null in the `undecided` rows, where an empty list would say "none applies"."""
    lists = as_lists(given, np.array(list(map(str, classes)), object))
    return pa.array(lists, pa.list_(pa.string()), mask=undecided)


def micro_f1(y: Any, predicted: np.ndarray, classes: np.ndarray, weights: Any, separator: str | None) -> float:
    """Over the rows that are labelled. A label that is not among the `classes` counts as missed."""
    from sklearn.metrics import f1_score  # slow to import, and seldom needed

    rows, truth, _ = labelled_sets(y, len(predicted), separator, classes)
    if len(rows) == 0:
        return float("nan")
    names = {*map(str, classes), *(str(name) for own in truth for name in own)}
    sides = indicator(truth, names), indicator(predicted[rows].tolist(), names)
    weights = None if weights is None else np.asarray(weights)[rows]
    return float(f1_score(*sides, average="micro", sample_weight=weights, zero_division=0))
