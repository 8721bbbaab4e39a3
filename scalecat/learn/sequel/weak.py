"""What weak labels and parent classes say of documents.

A person's labels show how a weak source errs (Dawid and Skene's confusion matrix). A weak label then serves twice.
It stands in as a label, with a weight for how often such a label is right. And it multiplies the probabilities with
which its document teaches the next round, by how likely that label is for each class. A parent's name does only the
second, and is always right.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.labels.targets import Hints
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.regression import ridge


@dataclass(frozen=True)
class Reliability:
    """Of one source, as one fold sees it. A row with the names `said` has the scores `said @ scores + bias`."""

    scores: np.ndarray  # (names, classes): log likelihoods
    bias: np.ndarray  # (classes,)
    trust: np.ndarray  # (names,): the weight of a label that stands in


def said_of(hints: Hints, rows: np.ndarray) -> np.ndarray:
    """Shape (rows, names). A row without a hint has no name."""
    said = np.zeros((len(rows), hints.said.shape[1]), bool)
    has_hint = np.isin(rows, hints.rows)
    said[has_hint] = hints.said[np.searchsorted(hints.rows, rows[has_hint])]
    return said


def imitated(said: np.ndarray, X: sparse.csr_matrix, new_X: sparse.csr_matrix) -> np.ndarray:
    """The names that a source which has `said` these of the rows `X` would probably give the rows `new_X`.

    A person seldom labels the very documents that the source has labelled, and they can only be compared on the same.
    """
    variances = np.full((X.shape[1], 1), 1 / constants.RIDGE, np.float32)
    scores = new_X @ ridge(X, said.astype(np.float32), np.ones((len(said), 1), np.float32), variances)
    if (said.sum(axis=1) == 1).all():
        return scores.argmax(axis=1)[:, None] == np.arange(said.shape[1])
    return scores > np.quantile(scores, 1 - said.mean())


def _normalised(weights: np.ndarray, axis: int = -1) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=axis, keepdims=True), 1e-30)


def reliability_of_classes(hints: Hints, said: np.ndarray, labels: np.ndarray) -> Reliability:
    """With one class a document. `said` and `labels` are the source's and a person's word on the same rows."""
    n_classes = hints.fits.shape[1]
    if not hints.is_weak:
        return Reliability(np.log(hints.fits + 1e-9), np.zeros(n_classes), np.zeros(len(hints.fits)))
    usual, fits = hints.said.mean(axis=0), hints.fits.T
    counts = labels.T.astype(float) @ said  # (classes, names)

    # Cohen's kappa, begun as if the source had been right twice in three.
    by_chance = counts.sum(axis=1) @ (fits @ usual)
    kappa = max(((counts * fits).sum() - by_chance + 2) / (counts.sum() - by_chance + 3), 0)
    if_right = np.where(fits.any(axis=1, keepdims=True), _normalised(fits * (usual + 1e-9)), usual)
    expected = kappa * if_right + (1 - kappa) * usual
    confusions = _normalised(counts + constants.WEAK_SHRINKAGE * expected)

    # A label's weight is the square of its precision beyond chance, as a noisy measure's is of its correlation.
    precision = (_normalised(confusions, axis=0) * fits).sum(axis=0)
    beyond_chance = np.maximum(precision * n_classes - 1, 0) / (n_classes - 1)
    return Reliability(np.log(confusions.T + 1e-9), np.zeros(n_classes), beyond_chance**2)


def reliability_of_labels(hints: Hints, said: np.ndarray, labels: np.ndarray) -> Reliability:
    """With several labels, each has a rate of hits and one of false alarms, which are drawn to those of all labels."""
    said, is_known = said @ hints.fits, hints.fits.any(axis=0)

    def rates(rows: np.ndarray, first_guess: float) -> np.ndarray:
        with_label, sizes = (rows & said).sum(axis=0), rows.sum(axis=0)
        pooled = (with_label[is_known].sum() + 3 * first_guess) / (sizes[is_known].sum() + 3)
        return (with_label + constants.WEAK_SHRINKAGE * pooled) / (sizes + constants.WEAK_SHRINKAGE)

    hits, false_alarms = rates(labels, 2 / 3), rates(~labels, hints.said.mean() / 3 + 1e-6)
    if_said, if_not = np.log(hits / false_alarms), np.log((1 - hits) / (1 - false_alarms))
    # Youden's index. A source that lacks some labels denies them to every document, and is trusted less for it.
    informedness = np.average(np.maximum(hits - false_alarms, 0) * is_known, weights=labels.sum(axis=0) + 1)
    trust = np.full(len(hints.fits), informedness**2)
    return Reliability(hints.fits * (if_said - if_not), if_not * is_known, trust)


def hint_scores(hints: Hints, by_fold: list[Reliability], rows: np.ndarray) -> np.ndarray:
    """What the source adds to the scores of some rows of the corpus: (rows, folds, classes)."""
    has_hint, said = np.isin(rows, hints.rows), said_of(hints, rows)
    scores = np.stack([said @ each.scores + each.bias for each in by_fold], axis=1, dtype=np.float32)
    return scores * has_hint[:, None, None]
