"""Scores from a survey's counts."""

from collections import Counter
from typing import Any

import numpy as np
from scipy.stats import binomtest

from scalecat.scored.set_metrics import against_sets
from scalecat.scored.survey import Survey

BINS, RESAMPLES, LEVEL = 10, 500, 0.9


def coarse(bins: np.ndarray) -> np.ndarray:
    return bins.reshape(*bins.shape[:-1], BINS, -1).sum(axis=-1)


def calibration_error(bins: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins weighted by their documents."""
    documents, confidence, correct = coarse(bins)
    return float(np.abs(confidence - correct).sum() / documents.sum())


def _f1(counts: np.ndarray, true: np.ndarray, predicted: np.ndarray, n_classes: int) -> np.ndarray:
    """Per class, from the counts of (true, predicted) pairs; NaN for a class that is in none."""
    hits = np.bincount(true, counts * (true == predicted), n_classes)
    with np.errstate(invalid="ignore"):
        return 2 * hits / (np.bincount(true, counts, n_classes) + np.bincount(predicted, counts, n_classes))


def _against_labels(pairs: Counter[tuple[str, str]]) -> dict[str, Any]:
    names, codes = np.unique(np.array(list(pairs), object).ravel(), return_inverse=True)
    (true, predicted), counts, total = codes.reshape(-1, 2).T, np.array(list(pairs.values())), pairs.total()
    f1, right = _f1(counts, true, predicted, len(names)), int(counts[true == predicted].sum())
    resampled = np.random.default_rng(0).multinomial(total, counts / total, RESAMPLES)
    spread = [np.nanmean(_f1(resample, true, predicted, len(names))) for resample in resampled]
    sizes, guesses = (np.bincount(side, counts, len(names)) for side in (true, predicted))
    return {
        "accuracy": right / total,
        "accuracy_interval": list(map(float, binomtest(right, total).proportion_ci(LEVEL, "wilson"))),
        "macro_f1": float(f1.mean()),
        "macro_f1_interval": np.quantile(spread, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist(),
        "classes": {
            name: {
                "documents": int(sizes[i]),
                "precision": pairs[name, name] / guesses[i] if guesses[i] else None,
                "recall": pairs[name, name] / sizes[i] if sizes[i] else None,
                "f1": float(f1[i]),
            }
            for i, name in enumerate(names)
        },
    }


def scores(found: Survey, classes: list[str], multi_label: bool = False) -> dict[str, Any]:
    """Intervals are at 90%: Wilson's for accuracy, and a bootstrap for macro F1."""
    documents = int(found.confidences.sum())
    shares = dict(zip(classes, (found.predicted / documents).tolist()))
    result = {"documents": documents, "labelled": found.pairs.total(), "predicted_shares": shares}
    if not found.pairs:
        return result
    measured = against_sets(found.pairs, LEVEL, RESAMPLES) if multi_label else _against_labels(found.pairs)
    return {**result, **measured, "calibration_error": calibration_error(found.labelled_bins)}
