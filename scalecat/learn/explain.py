"""The terms that decided each document, found by leaving each one out. It works for every method."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from scalecat.learn.outcome import decide
from scalecat.linalg.products import unit_rows
from scalecat.runtime.blocks import split_rows

MOST_TRIED = 200  # a document's heaviest terms
SHOWN = 5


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
    probabilities, lengths, found = score(X), np.diff(X.indptr).astype(np.int64), []
    best = decide(probabilities).best if best is None else best
    chunks = split_rows(np.minimum(lengths, MOST_TRIED) * (8 * lengths + 2000))
    for start, stop in pairwise(np.cumsum([0, *chunks]) if len(lengths) else ()):
        columns, copies = zip(*(_each_left_out(X[row]) for row in range(start, stop)))
        without = score(unit_rows(sparse.vstack(copies, "csr")))
        parts = np.split(without, np.cumsum([len(own) for own in columns])[:-1])
        for row, own, part in zip(range(start, stop), columns, parts):
            loss = probabilities[row, best[row]] - part[:, best[row]]
            found.append([terms[own[i]] for i in np.argsort(-loss, kind="stable")[:SHOWN] if loss[i] > 0])
    return found
