"""The table that `predict` writes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from scalecat.learn.explain import deciding_terms

COLUMNS = ("id", "label", "confidence")


@dataclass(frozen=True)
class Predictions:
    """A function from a block of ids and texts to its rows of the table."""

    weigh: Callable[[Any], Any]
    score: Callable[[Any], np.ndarray]
    classes: list[str]
    top_k: int
    min_confidence: float
    terms: np.ndarray | None  # the vocabulary, if predictions are to be explained

    def __call__(self, records: pa.Table) -> pa.Table:
        X = self.weigh(records["text"])
        probabilities, columns = self.score(X), {"id": records["id"].cast(pa.string())}
        ranking = np.argsort(-probabilities, axis=1, kind="stable")[:, : self.top_k]
        for rank, codes in enumerate(ranking.T, 1):
            confidence, suffix = probabilities[np.arange(len(codes)), codes].round(6), f"_{rank}" * (rank > 1)
            unsure = confidence < self.min_confidence if rank == 1 else None
            columns[f"label{suffix}"] = pa.array(self.classes).take(pa.array(codes, mask=unsure))
            columns[f"confidence{suffix}"] = confidence
        if self.terms is not None:
            columns["terms"] = pa.array(map(", ".join, deciding_terms(X, self.score, self.terms)), pa.string())
        return pa.table(columns)
