"""Scores from one pass of counts, whose size does not depend on the number of documents."""

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from scalecat.errors import warn
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import reduce_blocks

BINS = 10


def calibration_sums(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Per bin of confidence: documents, summed confidence, correct predictions. Shape (3, BINS)."""
    bins = np.minimum((confidence * BINS).astype(int), BINS - 1)
    return np.stack([np.bincount(bins, weights, BINS) for weights in (None, confidence, correct)])


def calibration_error(sums: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins weighted by their documents."""
    return float(np.abs(sums[1] - sums[2]).sum() / sums[0].sum())


def _count(labels: pa.Table, probabilities: np.ndarray, classes: list[str]) -> tuple[Counter[Any], np.ndarray]:
    labelled = labels["label"].is_valid().to_numpy()
    truth, probabilities = labels["label"].to_numpy()[labelled], probabilities[labelled]
    predicted = np.array(classes, object)[probabilities.argmax(axis=1)]
    return Counter(zip(truth, predicted)), calibration_sums(probabilities.max(axis=1), truth == predicted)


def evaluate(labels: Blocks, probabilities: Blocks, classes: list[str]) -> dict[str, Any]:
    pairs, sums = reduce_blocks("evaluate", _count, [labels, probabilities], classes)
    names = sorted({name for pair in pairs for name in pair})
    if unknown := [name for name in names if name not in classes]:
        warn(f"The model does not know the classes {', '.join(map(repr, unknown[:10]))}. They count as mistakes.")
    true: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    for (truth, guess), count in pairs.items():
        true[truth] += count
        predicted[guess] += count
    per_class = {
        name: {
            "documents": true[name],
            "precision": pairs[name, name] / predicted[name] if predicted[name] else None,
            "recall": pairs[name, name] / true[name] if true[name] else None,
            "f1": 2 * pairs[name, name] / (true[name] + predicted[name]),
        }
        for name in names
    }
    return {
        "documents": sum(labels.rows),
        "labelled": true.total(),
        "accuracy": sum(pairs[name, name] for name in names) / true.total(),
        "macro_f1": float(np.mean([scores["f1"] for scores in per_class.values()])),
        "calibration_error": calibration_error(sums),
        "classes": per_class,
    }
