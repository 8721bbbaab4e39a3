"""Which rows have a label."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from dask.base import is_dask_collection
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import Blocks, DaskArray, as_blocks, is_dask_array, is_lazy
from scalecat.runtime.passes import PLACE, Place, reduce_blocks

Label: TypeAlias = str | bool | int | float
_COLLECTIONS = list | tuple | set | frozenset | np.ndarray


@dataclass(frozen=True)
class Labels:
    n_rows: int
    rows: np.ndarray  # those that are labelled, ascending
    codes: np.ndarray  # their positions among the classes
    classes: np.ndarray
    # With several labels a document: (rows, classes) booleans, and `codes` is zeros. All False: no label applies.
    matrix: np.ndarray | None = None

    def sizes(self) -> list[int]:
        """How many rows each class has."""
        if self.matrix is None:
            return np.bincount(self.codes, minlength=len(self.classes)).tolist()
        return self.matrix.sum(axis=0).tolist()


Targets: TypeAlias = Iterable[object] | DaskArray | Blocks | Labels | None  # what `y` may be


def _label(value: object, row: int) -> Label | None:
    """The row's label, or None if it has none."""
    if isinstance(value, _COLLECTIONS):
        if len(value) > 1:
            raise ScalecatError(
                f"Row {row:,} has the labels {list(value)}, and without multi_label=True (--multi-label) "
                "one label per document is supported. Give that, or keep one of them."
            )
        return _label(next(iter(value), None), row)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return value if value.strip() else None
    if isinstance(value, bool | int | float):
        return None if value == -1 or math.isnan(value) else value
    if pd.isna(value):
        return None
    raise ScalecatError(f"Row {row:,} has the label {value!r}. Make it a string or a whole number.")


def _labelled(y: np.ndarray, place: Place) -> tuple[list[np.ndarray], list[np.ndarray]]:
    if y.dtype.kind in "biuf":
        rows = np.flatnonzero((y == y) & (y != -1))
    elif y.dtype.kind == "U":
        rows = np.flatnonzero(np.strings.strip(y) != "")
    else:
        y = np.array([None if v is None else _label(v, place.start + i) for i, v in enumerate(y)], object)
        rows = np.flatnonzero(np.not_equal(y, np.array(None)))
    return [rows + place.start], [y[rows]]


def _as_array(y: Targets) -> np.ndarray | DaskArray | Blocks:
    if is_dask_collection(y) and isinstance(y, Iterable) and not is_lazy(y):
        y = y.to_dask_array(lengths=True) if hasattr(y, "to_dask_array") else list(y)
    if isinstance(y, Blocks) or is_dask_array(y):
        return y
    if isinstance(y, pa.Array | pa.ChunkedArray):
        y = y.to_pylist()
    if isinstance(y, list | tuple):
        # Item by item, because NumPy would turn ["a", -1] into strings, and lists of labels into columns.
        nested = bool(y) and all(isinstance(item, list) and len(item) == 1 for item in y)
        return column_or_1d(np.array(y, object), warn=True) if nested else np.fromiter(y, object, len(y))
    return column_or_1d(y, warn=True)


def labelled_rows(y: Targets, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their labels. None, NaN, "", [] and the number -1 are no label."""
    if y is None:
        raise ScalecatError("Fitting requires y to be passed, but the target y is None. Give the labels.")
    blocks = as_blocks(_as_array(y))
    if sum(blocks.rows) != n_rows:
        raise ScalecatError(
            f"There are {n_rows:,} documents and {sum(blocks.rows):,} labels. Give one each, None if it is unknown."
        )
    rows, values = map(np.concatenate, reduce_blocks("labels", _labelled, [blocks], PLACE))
    return rows, _of_one_type(values) if values.dtype == object else values


def _of_one_type(values: np.ndarray) -> np.ndarray:
    """Numbers, unless one of the objects is a string."""
    if any(isinstance(value, str) for value in values):
        return np.array([str(value) for value in values], object)
    return np.array(values.tolist())


def encode_labels(n_rows: int, rows: np.ndarray, values: np.ndarray, extra: Sequence[Label] = ()) -> Labels:
    """The `extra` classes need no labelled row."""
    if values.dtype.kind == "f":
        check_classification_targets(values)
    names = _of_one_type(np.array([*values.tolist(), *extra], object)) if len(extra) else values
    classes, codes = np.unique(names, return_inverse=True)
    require_classes(classes.tolist())
    return Labels(n_rows, rows, codes[: len(values)], classes)


def find_labels(y: Targets, n_rows: int, extra: Sequence[Label] = ()) -> Labels:
    return y if isinstance(y, Labels) else encode_labels(n_rows, *labelled_rows(y, n_rows), extra)


def require_classes(classes: list[Label]) -> None:
    if len(classes) == 0:
        raise ScalecatError(
            "No document has a label. Label a few of each class: fill in a column named `label` "
            "(or name another with --label-column), sort files into one folder per class, "
            "or name the classes with --classes."
        )
    if len(classes) == 1:
        raise ScalecatError(
            f"The labels hold one class, {classes[0]!r}. Label a few documents of another class too, "
            "or use --other NAME to tell one class from all the rest."
        )
