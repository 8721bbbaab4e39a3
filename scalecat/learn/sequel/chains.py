"""Honest evidence from few labels.

The whole sequence of stages runs several times side by side, in the same passes. Chain 0 sees all
labels and becomes the model. Each other chain never sees one fold of them, not even through its
pseudo-labels. Its scores on that fold weigh the experts, stop the rounds and estimate accuracy.

The chains also hold the one difference between the two kinds of labels: how scores become probabilities.
"""

import numpy as np
from scipy.special import expit

from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants


def chain_count(n_classes: int) -> int:
    """Many classes come with many labels, and one fold of those is evidence enough."""
    return 1 + (constants.FOLDS if n_classes <= constants.FEW_CLASSES else 1)


def probabilities_of(scores: np.ndarray, multi_label: bool) -> np.ndarray:
    """The classes compete, unless each is a yes or no of its own."""
    return expit(scores) if multi_label else softmax(scores)


class Chains:
    """Which labels each chain sees, where a document has one class.

    `originals` gives each label's first copy. Copies share a fold, or one would give the other away.
    A class whose labels all lie in one fold is seen by every chain, and scored by none.
    So are the last `n_names` rows, which no person labelled: the classes' names or descriptions.
    """

    multi_label = False

    def __init__(
        self, codes: np.ndarray, originals: np.ndarray, generator: np.random.Generator, n_names: int = 0
    ) -> None:
        self.counts, self.originals, self.generator = np.bincount(codes), originals, generator
        n_rows, n_classes = len(codes), len(self.counts)
        self.is_name = np.arange(n_rows) >= n_rows - n_names
        self.only_named = np.bincount(codes[~self.is_name], minlength=n_classes) == 0
        if not self.only_named.all():  # that nobody has labelled a named class yet does not make it small
            self.counts[self.only_named] = np.quantile(self.counts[~self.only_named], 0.5, method="lower")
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

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        return probabilities_of(scores, self.multi_label)

    def prior(self) -> np.ndarray:
        """The scores of a document of which nothing is known: (chains, classes). Here classes count equally."""
        return np.zeros(self.shape)

    def weights(self, shares: np.ndarray | None = None) -> np.ndarray:
        """Of held-out rows, so that classes count by `shares` or else equally. They sum to the effective size."""
        weights = 1 / np.bincount(self.truth, minlength=len(self.counts))[self.truth]
        weights = weights if shares is None else weights * shares[self.truth]
        return weights * weights.sum() / max(weights @ weights, 1e-30)

    def losses(self, probabilities: np.ndarray) -> np.ndarray:
        """The log loss of each held-out row."""
        return -np.log(probabilities[np.arange(len(probabilities)), self.truth] + 1e-30)

    def errors(self, probabilities: np.ndarray) -> np.ndarray:
        """The slope of those losses in the scores."""
        return probabilities - (self.truth[:, None] == np.arange(len(self.counts)))

    def log_loss(self, scores: np.ndarray) -> float:
        return float(self.weights() @ self.losses(self.probabilities(scores.astype(float))))

    def is_guessing(self, scores: np.ndarray) -> bool:
        """Whether enough held-out labels show that no scores at all would fit them better."""
        is_worse = self.log_loss(scores) > self.log_loss(self.prior()[self.fold])
        return is_worse and self.weights().sum() >= constants.ENOUGH_TO_JUDGE


class LabelChains(Chains):
    """The same where a document has any number of labels, which are the columns of `matrix`.

    Documents are held out whole. A label's only example is held out too, and one chain does not know that label.
    """

    multi_label = True

    def __init__(
        self, matrix: np.ndarray, originals: np.ndarray, generator: np.random.Generator, n_names: int = 0
    ) -> None:
        super().__init__(np.zeros(len(matrix), int), originals, generator, n_names)
        is_held = self.fold < (n_chains := chain_count(matrix.shape[1]))
        self.seen, self.held, self.fold = self.seen[:, :n_chains], self.held[is_held], self.fold[is_held]
        self.counts, self.truth = matrix.sum(axis=0), matrix[self.held]
        self.only_named = ~matrix[~self.is_name].any(axis=0)
        self.balance = self.seen.astype(np.float32)
        self.targets = self.balance[:, :, None] * matrix[:, None, :]
        self._is_judged = self.targets.any(axis=0)[self.fold]  # where the row's chain has an example of the label

    def prior(self) -> np.ndarray:
        """The log odds of each label among the documents that each chain sees."""
        positives = self.targets.sum(axis=0)
        return np.log((positives + 0.5) / (self.balance.sum(axis=0)[:, None] - positives + 0.5))

    def weights(self, shares: np.ndarray | None = None) -> np.ndarray:
        return np.ones(len(self.held))

    def losses(self, probabilities: np.ndarray) -> np.ndarray:
        return -(np.log(np.where(self.truth, probabilities, 1 - probabilities) + 1e-30) * self._is_judged).sum(axis=1)

    def errors(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities - self.truth) * self._is_judged
