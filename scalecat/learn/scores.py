"""SEQUEL's stages as functions from rows to class scores.

Every stage is several *chains* side by side (see `held_out`), so scores have the shape
(rows, chains, classes).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from scalecat.linalg.products import dense, prepared, times

F = np.float32
PREFIXES = (12, 25, 300)


def softmax(scores: np.ndarray) -> np.ndarray:
    if scores.shape[-1] == 2:  # NumPy reduces a short last axis slowly
        half = np.tanh((scores[..., 1] - scores[..., 0]) / 2) / 2
        return np.stack([0.5 - half, 0.5 + half], axis=-1)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Rows:
    """Documents in SEQUEL's two views."""

    terms: sparse.csr_matrix
    dense: np.ndarray

    @classmethod
    def of(cls, terms: Any, features: Any) -> "Rows":
        """The dense view is a few prefixes of the features, each of unit length, side by side.

        Short prefixes suit few labels and coarse classes, long ones the opposite. A reducer whose
        output is sparse has only chosen terms, and leaves no dense view.
        """
        if sparse.issparse(features):
            return cls(features.astype(F, copy=False), np.zeros((features.shape[0], 0), F))
        lengths = sorted({min(length, features.shape[1]) for length in PREFIXES})
        view, start = np.empty((len(features), sum(lengths)), F), 0
        for length in lengths:
            prefix = features[:, :length]
            norms = np.sqrt(len(lengths) * np.einsum("ij,ij->i", prefix, prefix))
            np.multiply(prefix, 1 / np.maximum(norms, 1e-9)[:, None], out=view[:, start : (start := start + length)])
        return cls(sparse.csr_matrix(terms, dtype=F), view)

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> "Rows":
        return Rows(self.terms[rows], self.dense[rows])

    @property
    def for_classifier(self) -> Any:
        return self.dense if self.dense.shape[1] else self.terms


def _classifier_scores(classifier: Any, rows: Any) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        scores = np.log(classifier.predict_proba(rows) + 1e-3)
    elif hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(rows)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    else:
        scores = classifier.predict(rows)[:, None] == classifier.classes_
    return scores - scores.mean(axis=1, keepdims=True)


@dataclass(frozen=True)
class Stage:
    """Scores are `terms` and `dense` times their views, plus `bias`, plus any classifiers' own."""

    bias: np.ndarray  # (chains, classes)
    terms: Any = None  # (terms, chains * classes)
    dense: Any = None  # (dense columns, chains * classes)
    classifiers: list[tuple[float, list[Any]]] = field(default_factory=list)  # a weight, and one per chain

    def scores(self, rows: Rows) -> np.ndarray:
        scores = np.tile(self.bias.astype(F), (len(rows), 1, 1))
        for view, weights in ((rows.terms, self.terms), (rows.dense, self.dense)):
            if weights is not None:
                scores += dense(times(view, weights)).reshape(scores.shape)
        for weight, chains in self.classifiers if len(rows) else ():
            scores += weight * np.stack([_classifier_scores(c, rows.for_classifier) for c in chains], axis=1)
        return scores

    def for_many_blocks(self) -> "Stage":
        return replace(self, terms=prepared(self.terms, sparse.csr_matrix((0, 0), dtype=F)))

    def first_chain(self) -> "Stage":
        terms, dense = (None if W is None else W[:, : self.bias.shape[1]].copy() for W in (self.terms, self.dense))
        return Stage(self.bias[:1], terms, dense, [(weight, chains[:1]) for weight, chains in self.classifiers])


def weighted_sum(stages: Sequence[Stage], weights: Any, bias: Any = 0) -> Stage:
    """The stage whose scores are the weighted sum of those of `stages`, plus `bias`."""

    def total(part: str) -> Any:
        parts = [F(w) * getattr(s, part) for w, s in zip(weights, stages) if getattr(s, part) is not None]
        return sum(parts[1:], parts[0]) if parts else None

    classifiers = [(float(w * v), chains) for w, s in zip(weights, stages) for v, chains in s.classifiers]
    return Stage(total("bias") + bias, total("terms"), total("dense"), classifiers)
