"""Scores of a multi-label model, from the counts of its (true set, predicted set) pairs."""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import binomtest

from scalecat.sources.label_sets import names_in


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


def against_sets(pairs: Counter[tuple[str, str]], level: float, resamples: int) -> dict[str, Any]:
    """`accuracy` is the share of documents whose whole set is right."""
    ordered = sorted(pairs)
    counts, total = np.array([pairs[pair] for pair in ordered]), pairs.total()
    true_sets, predicted_sets = ([names_in(label) for label in side] for side in zip(*ordered))
    names = sorted({name for own in true_sets + predicted_sets for name in own})
    true, predicted = _by_class(true_sets, names), _by_class(predicted_sets, names)
    both, either = true.multiply(predicted), true + predicted
    hits, sizes, guesses = both @ counts, true @ counts, predicted @ counts
    micro, macro = _micro_and_macro(hits, sizes + guesses)
    random = np.random.default_rng(0)
    draws = (random.multinomial(total, counts / total) for _ in range(resamples))
    spread = [_micro_and_macro(both @ draw, either @ draw) for draw in draws]
    micro_interval, macro_interval = np.quantile(spread, [(1 - level) / 2, (1 + level) / 2], axis=0).T.tolist()
    right = sum(count for (truth, guess), count in pairs.items() if truth == guess)
    return {
        "micro_f1": micro,
        "micro_f1_interval": micro_interval,
        "macro_f1": macro,
        "macro_f1_interval": macro_interval,
        "accuracy": right / total,
        "accuracy_interval": list(map(float, binomtest(right, total).proportion_ci(level, "wilson"))),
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
