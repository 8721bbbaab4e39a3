"""Scores from a survey's counts."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import binomtest

from scalecat.labels.no_answer import NO_ANSWER
from scalecat.scored.survey import Pair, Survey
from scalecat.sources.label_sets import names_in

BINS, RESAMPLES, LEVEL = 10, 500, 0.9


def coarse(bins: np.ndarray) -> np.ndarray:
    return bins.reshape(*bins.shape[:-1], BINS, -1).sum(axis=-1)


def calibration_error(bins: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins weighted by their documents."""
    documents, confidence, correct = coarse(bins)
    return float(np.abs(confidence - correct).sum() / documents.sum())


def _by_class(sets: list[list[str]], names: list[str]) -> sparse.csr_matrix:
    """Shape (names, sets)."""
    position = {name: at for at, name in enumerate(names)}
    columns, starts = [position[name] for own in sets for name in own], np.cumsum([0, *map(len, sets)])
    return sparse.csr_matrix((np.ones(len(columns)), columns, starts), (len(sets), len(names))).T.tocsr()


def _micro_and_macro(hits: np.ndarray, mentions: np.ndarray) -> tuple[float, float]:
    """F1 from each class's hits and its true plus predicted documents. A class that has neither is left out."""
    seen = mentions > 0
    if not seen.any():
        return 0.0, 0.0
    return float(2 * hits.sum() / mentions.sum()), float(np.mean(2 * hits[seen] / mentions[seen]))


def _against_labels(pairs: Counter[Pair], multi_label: bool) -> dict[str, Any]:
    """One label is a set of one. `accuracy` is the share of documents whose whole set is right."""
    ordered = sorted(pairs)
    counts, total = np.array([pairs[pair] for pair in ordered]), pairs.total()
    true_sets, predicted_sets = (
        [names_in(label) if multi_label else [label] for label in side] for side in zip(*ordered)
    )
    # `(no answer)` is no class, so it has no F1 to lower or raise the mean.
    true_sets, predicted_sets = (
        [[name for name in own if name != NO_ANSWER] for own in side] for side in (true_sets, predicted_sets)
    )
    names = sorted({name for own in true_sets + predicted_sets for name in own})
    true, predicted = _by_class(true_sets, names), _by_class(predicted_sets, names)
    both, either = true.multiply(predicted), true + predicted
    hits, sizes, guesses = both @ counts, true @ counts, predicted @ counts
    micro, macro = _micro_and_macro(hits, sizes + guesses)

    random = np.random.default_rng(0)
    draws = (random.multinomial(total, counts / total) for _ in range(RESAMPLES))
    spread = [_micro_and_macro(both @ draw, either @ draw) for draw in draws]
    micro_interval, macro_interval = np.quantile(spread, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0).T.tolist()
    right = sum(count for (truth, guess), count in pairs.items() if truth == guess)
    return {
        **({"micro_f1": micro, "micro_f1_interval": micro_interval} if multi_label else {}),
        "accuracy": right / total,
        "accuracy_interval": list(map(float, binomtest(right, total).proportion_ci(LEVEL, "wilson"))),
        "macro_f1": macro,
        "macro_f1_interval": macro_interval,
        "classes": {
            name: {
                "documents": int(sizes[i]),
                "precision": float(hits[i] / guesses[i]) if guesses[i] else None,
                "recall": float(hits[i] / sizes[i]) if sizes[i] else None,
                "f1": float(2 * hits[i] / (sizes[i] + guesses[i])),
            }
            for i, name in enumerate(names)
        },
    }


def scores(found: Survey, classes: list[str], multi_label: bool = False) -> dict[str, Any]:
    """Intervals are at 90%: Wilson's for accuracy, and a bootstrap for F1."""
    documents = int(found.confidences.sum())
    shares = dict(zip(classes, (found.predicted / documents).tolist()))
    if found.no_answer:
        shares[NO_ANSWER] = found.no_answer / documents
    result = {"documents": documents, "labelled": found.pairs.total(), "predicted_shares": shares}
    result |= {key: getattr(found, key) for key in ("no_answer", "only_parent") if getattr(found, key)}
    if not found.pairs:
        return result
    measured = _against_labels(found.pairs, multi_label)
    return {**result, **measured, "calibration_error": calibration_error(found.labelled_bins)}
