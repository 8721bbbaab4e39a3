"""Predicted sets of labels: as lists, and scored against the truth."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from scalecat.labels.targets import indicator, labelled_sets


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
