"""From scores to probabilities, to what is said of a document, and to the terms that decided it."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from scalecat.linalg.products import unit_rows
from scalecat.runtime.blocks import split_rows

MOST_TRIED = 200  # a document's heaviest terms
SHOWN = 5


def softmax(scores: np.ndarray) -> np.ndarray:
    if scores.shape[-1] == 2:  # NumPy reduces a short last axis slowly
        half = np.tanh((scores[..., 1] - scores[..., 0]) / 2) / 2
        return np.stack([0.5 - half, 0.5 + half], axis=-1)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def margins(probabilities: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """How far the best class leads the second, or with `multi_label` how clear the closest yes or no is."""
    if multi_label:
        return np.abs(2 * probabilities - 1).min(axis=1)
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return best - second


class Outcome(NamedTuple):
    best: np.ndarray  # per document, the code of its likeliest class
    confidence: np.ndarray  # the probability of that class, to the six decimals that are shown
    given: np.ndarray  # (documents, classes): the classes that each document gets


def decide(probabilities: np.ndarray, min_confidence: float = 0.0, multi_label: bool = False) -> Outcome:
    """Every prediction, score and suggestion comes through here, so that they all agree.

    With `multi_label` each class is a yes or no of its own, and the confidence is that all of them are right.
    """
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    if multi_label:
        confidence = np.maximum(probabilities, 1 - probabilities).prod(axis=1).round(6)
        return Outcome(best, confidence, (probabilities > 0.5) & (confidence >= min_confidence)[:, None])
    confidence = probabilities[rows, best].round(6)
    given = np.zeros(probabilities.shape, bool)
    given[rows, best] = confidence >= min_confidence
    return Outcome(best, confidence, given)


def _each_left_out(row: sparse.csr_matrix) -> tuple[np.ndarray, sparse.csr_matrix]:
    """The columns tried, and a copy of the row without each."""
    tried = np.argsort(-row.data, kind="stable")[:MOST_TRIED]
    kept = np.arange(row.nnz) != tried[:, None]
    data, indices = (np.broadcast_to(values, kept.shape)[kept] for values in (row.data, row.indices))
    indptr = np.arange(len(tried) + 1) * (row.nnz - 1)
    return row.indices[tried], sparse.csr_matrix((data, indices, indptr), (len(tried), row.shape[1]))


def deciding_terms(
    X: sparse.csr_matrix,
    score: Callable[[sparse.csr_matrix], np.ndarray],
    terms: np.ndarray,
    best: np.ndarray | None = None,
) -> list[list[str]]:
    """Per row, the terms without which its class `best` (by default that of `score`) would lose most probability."""
    probabilities, lengths, deciding = score(X), np.diff(X.indptr).astype(np.int64), []
    best = decide(probabilities).best if best is None else best
    chunks = split_rows(np.minimum(lengths, MOST_TRIED) * (8 * lengths + 2000))
    for start, stop in pairwise(np.cumsum([0, *chunks]) if len(lengths) else ()):
        columns, copies = zip(*(_each_left_out(X[row]) for row in range(start, stop)))
        without = score(unit_rows(sparse.vstack(copies, "csr")))
        parts = np.split(without, np.cumsum([len(tried) for tried in columns])[:-1])
        for row, tried, part in zip(range(start, stop), columns, parts):
            loss = probabilities[row, best[row]] - part[:, best[row]]
            deciding.append([terms[tried[i]] for i in np.argsort(-loss, kind="stable")[:SHOWN] if loss[i] > 0])
    return deciding
