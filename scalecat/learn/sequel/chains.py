"""Honest evidence from few labels.

The whole sequence of stages runs several times side by side, in the same passes. Chain 0 sees all
labels and becomes the model. Each other chain never sees one fold of them, not even through its
pseudo-labels. Its scores on that fold weigh the experts, stop the rounds and estimate accuracy.
"""

import numpy as np

from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants


def chain_count(n_classes: int) -> int:
    """Many classes come with many labels, and one fold of those is evidence enough."""
    return 1 + (constants.FOLDS if n_classes <= constants.FEW_CLASSES else 1)


class Chains:
    """Which labels each chain sees.

    `originals` gives each label's first copy. Copies share a fold, or one would give the other away.
    A class whose labels all lie in one fold is seen by every chain, and scored by none.
    So are the last `n_names` rows, which are the classes' names or descriptions.
    """

    def __init__(
        self, codes: np.ndarray, originals: np.ndarray, generator: np.random.Generator, n_names: int = 0
    ) -> None:
        self.counts, self.originals, self.generator = np.bincount(codes), originals, generator
        n_rows, n_classes = len(codes), len(self.counts)
        self.is_name = np.arange(n_rows) >= n_rows - n_names
        self.only_named = np.bincount(codes[~self.is_name], minlength=n_classes) == 0
        if not self.only_named.all():  # that nobody has labelled a named class yet does not make it small
            self.counts[self.only_named] = np.median(self.counts[~self.only_named])
        order = np.lexsort((generator.random(n_rows), codes))
        fold, rank = np.empty(n_rows, int), np.empty(n_rows, int)
        fold[order] = np.arange(n_rows) % constants.FOLDS + 1
        rank[order] = np.arange(n_rows) - np.searchsorted(codes[order], codes[order])
        fold = np.where(self.is_name, -1, fold[originals])
        self.lone = np.bincount(np.unique(np.column_stack([codes, fold]), axis=0)[:, 0]) == 1  # per class

        n_chains = chain_count(n_classes)
        self.seen = (fold[:, None] != np.arange(n_chains)) | self.lone[codes, None]  # (labels, chains)
        self.codes = np.where(self.seen, codes[:, None], -1)
        self.targets = (self.codes[:, :, None] == np.arange(n_classes)).astype(np.float32)
        self.balance = (self.targets / self.targets.sum(axis=0)).sum(axis=2) * np.float32(n_rows / n_classes)

        held = np.argsort(rank, kind="stable")
        held = held[~self.lone[codes[held]] & ~self.is_name[held] & (fold[held] < n_chains)]
        self.held = held[: min(constants.MOST_HELD_OUT, constants.MOST_HELD_SCORES // n_classes)]
        self.fold, self.truth = fold[self.held], codes[self.held]

    def of_labels(self, rows: np.ndarray) -> "Chains":
        """New chains over some of the labels, given in ascending order."""
        _, firsts, copies = np.unique(self.originals[rows], return_index=True, return_inverse=True)
        return Chains(self.codes[rows, 0], firsts[copies], self.generator, int(self.is_name[rows].sum()))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of chains and of classes."""
        return self.seen.shape[1], len(self.counts)

    def weights(self, shares: np.ndarray | None = None) -> np.ndarray:
        """Of held-out rows, so that classes count by `shares` or else equally. They sum to the effective size."""
        weights = 1 / np.bincount(self.truth, minlength=len(self.counts))[self.truth]
        weights = weights if shares is None else weights * shares[self.truth]
        return weights * weights.sum() / max(weights @ weights, 1e-30)

    def log_loss(self, scores: np.ndarray, weights: np.ndarray) -> float:
        return float(-weights @ np.log(self.probability_of_truth(scores) + 1e-30))

    def is_guessing(self, scores: np.ndarray) -> bool:
        """Whether enough held-out labels show that equal scores would fit them better."""
        weights = self.weights()
        is_worse = self.log_loss(scores, weights) > self.log_loss(np.zeros_like(scores), weights)
        return is_worse and weights.sum() >= constants.ENOUGH_TO_JUDGE

    def probability_of_truth(self, scores: np.ndarray) -> np.ndarray:
        return softmax(scores.astype(float))[np.arange(len(scores)), self.truth]
