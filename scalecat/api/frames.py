"""Predictions for a Dask data frame or series, partition by partition, so that they stay lazy and keep the index."""

from collections.abc import Callable
from typing import TypeAlias

import dask
import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.learn.base import predicted_classes
from scalecat.sources.formats.frames import Frame
from scalecat.sources.records import Reading, ReadOptions
from scalecat.text.documents import Strings

Partition: TypeAlias = pd.DataFrame | pd.Series
TextScorer = Callable[[Strings], np.ndarray]


def is_dask_frame(X: object) -> bool:
    return dask.is_dask_collection(X) and hasattr(X, "index") and hasattr(X, "map_partitions")


def _probabilities(part: Partition, score: TextScorer, classes: np.ndarray, options: ReadOptions) -> pd.DataFrame:
    texts = pa.concat_tables(Frame(part).read(Reading(options, use_labels=False)))["text"]
    return pd.DataFrame(score(texts), index=part.index, columns=classes)


def _labels(probabilities: pd.DataFrame, classes: np.ndarray, multi_label: bool) -> pd.Series:
    labels = predicted_classes(probabilities.to_numpy(), classes, multi_label)
    return pd.Series(labels, index=probabilities.index, name="label")


def frame_probabilities(X: Partition, score: TextScorer, classes: np.ndarray, options: ReadOptions) -> pd.DataFrame:
    """A column per class."""
    meta = _probabilities(X._meta, score, classes, options)  # a missing text column is found now
    return X.map_partitions(_probabilities, dask.delayed(score, traverse=False), classes, options, meta=meta)


def frame_labels(probabilities: pd.DataFrame, classes: np.ndarray, multi_label: bool = False) -> pd.Series:
    from scalecat.api.lazy_labels import LazyLabels

    meta = _labels(probabilities._meta, classes, multi_label)
    return LazyLabels(probabilities.map_partitions(_labels, classes, multi_label, meta=meta).expr)
