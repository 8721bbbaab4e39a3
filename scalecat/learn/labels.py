"""Which rows have a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from scalecat.errors import ScalecatError
from scalecat.runtime.blocks import as_blocks, is_lazy
from scalecat.runtime.passes import PLACE, Place, reduce_blocks


@dataclass(frozen=True)
class Labels:
    n_rows: int
    rows: np.ndarray  # those that are labelled, ascending
    codes: np.ndarray  # their positions among the classes
    classes: np.ndarray


def _is_label(value: Any) -> bool:
    if isinstance(value, str):
        return bool(value.strip())
    return isinstance(value, bool | int | float | np.number | np.bool_) and value == value and value != -1


def _labelled(y: np.ndarray, place: Place) -> tuple[list[np.ndarray], list[np.ndarray]]:
    numeric = y.dtype.kind in "biuf"
    present = (y == y) & (y != -1) if numeric else [v is not None and _is_label(v) for v in y]
    rows = np.flatnonzero(present)
    return [rows + place.start], [y[rows]]


def find_labels(y: Any, n_rows: int) -> Labels:
    """A row is unlabeled if its label is None, NaN, the empty string or the number -1."""
    if isinstance(y, Labels):
        return y
    if y is None:
        raise ScalecatError("Fitting requires y to be passed, but the target y is None. Give the labels.")
    if is_dask_collection(y) and not is_lazy(y):
        y = y.to_dask_array(lengths=True) if hasattr(y, "to_dask_array") else list(y)
    if not is_lazy(y):
        # As objects, because NumPy would turn ["a", -1] into strings.
        y = column_or_1d(np.array(y, object) if isinstance(y, list | tuple) else y, warn=True)
    blocks = as_blocks(y)
    if sum(blocks.rows) != n_rows:
        raise ScalecatError(
            f"There are {n_rows:,} documents and {sum(blocks.rows):,} labels. Give one each, None if it is unknown."
        )
    rows, values = map(np.concatenate, reduce_blocks("labels", _labelled, [blocks], PLACE))
    if values.dtype == object and not any(isinstance(value, str) for value in values):
        values = np.array(values.tolist())
    elif values.dtype == object:
        values = np.array([str(value) for value in values], object)
    if values.dtype.kind == "f":
        check_classification_targets(values)
    classes, codes = np.unique(values, return_inverse=True)
    require_classes(classes.tolist())
    return Labels(n_rows, rows, codes, classes)


def require_classes(classes: list[Any]) -> None:
    if len(classes) == 0:
        raise ScalecatError(
            "No document has a label. Label a few of each class: fill in a column named `label` "
            "(or name another with --label-column), or sort files into one folder per class."
        )
    if len(classes) == 1:
        raise ScalecatError(f"The labels hold one class, {classes[0]!r}. Label a few documents of another class too.")
