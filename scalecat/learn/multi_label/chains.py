"""Held-out chains for a matrix of labels."""

import numpy as np

from scalecat.learn.sequel.chains import Chains


class LabelChains(Chains):
    """Chains whose targets are a yes or no for each label. `folds` says which documents each chain sees.

    Documents are held out whole. A label's only example is held out too, and one chain does not know that label.
    """

    def __init__(self, folds: Chains, matrix: np.ndarray) -> None:
        self.seen, self.held, self.fold = folds.seen, folds.held, folds.fold
        self.is_name = folds.is_name
        self.counts, self.truth = matrix.sum(axis=0), matrix[self.held]
        self.balance = self.seen.astype(np.float32)
        self.targets = self.balance[:, :, None] * matrix[:, None, :]

    def prior(self) -> np.ndarray:
        """The log odds of each label among the documents that each chain sees."""
        positives = self.targets.sum(axis=0)
        return np.log((positives + 0.5) / (self.balance.sum(axis=0)[:, None] - positives + 0.5))

    def judged(self) -> np.ndarray:
        """(held-out rows, labels): where the row's chain has an example of the label, so that its score counts."""
        return self.targets.any(axis=0)[self.fold]

    def loss(self, log_odds: np.ndarray) -> float:
        """The log loss of the held-out rows, over all their labels."""
        return float(np.logaddexp(0, np.where(self.truth, -log_odds, log_odds))[self.judged()].sum())
