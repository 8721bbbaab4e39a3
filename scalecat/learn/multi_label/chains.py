"""Held-out chains for a matrix of labels."""

import numpy as np

from scalecat.learn.sequel.chains import Chains


class LabelChains(Chains):
    """The folds of `folds`, which knew of one class, with a yes or no for each label as the targets.

    Documents are held out whole. A label's only example is held out too, and one chain does not know that label.
    """

    def __init__(self, folds: Chains, matrix: np.ndarray) -> None:
        self.seen, self.held, self.fold = folds.seen, folds.held, folds.fold
        self.counts, self.truth = matrix.sum(axis=0), matrix[self.held]
        self.balance = self.seen.astype(np.float32)
        self.targets = self.balance[:, :, None] * matrix[:, None, :]
