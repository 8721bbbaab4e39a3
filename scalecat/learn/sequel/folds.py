"""Cross-validation of the whole learner, which gives honest evidence from few labels.

The whole sequence of stages runs several times side by side, in the same passes. Fold 0 sees all labels and becomes
the model. Each other fold never sees a part of them, not even through its pseudo-labels. Its scores on that part
weigh the experts and the rounds, set the temperature and estimate the accuracy.

The folds also hold the difference between one label and several: how scores become probabilities.
"""

from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.special import expit

from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants


class Origin(IntEnum):
    """Who gave a label. A person's are held out, and weak ones too where a person has given next to none."""

    PERSON = 0
    WEAK = 1
    NAME = 2  # the row is a class's name or description


def fold_count(n_classes: int) -> int:
    """Many classes come with many labels, and one part of those is evidence enough."""
    return 1 + (constants.FOLDS if n_classes <= constants.MANY_CLASSES else 1)


class Folds:
    """Which labels each fold sees, where a document has one class.

    `labels` is boolean, of shape (rows, classes). `originals` gives each row's first copy: copies are held out
    together, or one would give the other away. A class whose rows all lie in one part is `lone`: every fold sees it,
    and none scores it. `trust` is each row's weight in each fold, and is 1 unless the label is weak.
    """

    multi_label = False
    probabilities = staticmethod(softmax)

    def __init__(
        self, labels: np.ndarray, originals: np.ndarray, origins: np.ndarray, generator: np.random.Generator
    ) -> None:
        self.labels, self.originals, self.origins, self.generator = labels, originals, origins, generator
        self.shape = n_folds, n_classes = fold_count(labels.shape[1]), labels.shape[1]
        self.trust = np.ones((len(labels), n_folds), np.float32)
        self.codes = labels.argmax(axis=1)
        strata = np.zeros(len(labels), int) if self.multi_label else self.codes

        # Each stratum's labels are dealt out in turn, in a random order.
        is_by_person, is_weak = origins == Origin.PERSON, origins == Origin.WEAK
        self.holds_out_weak = bool(is_weak.any() and is_by_person.sum() < max(constants.ENOUGH_TO_JUDGE, n_classes))
        dealt = np.flatnonzero(is_by_person | (is_weak & self.holds_out_weak))
        dealt = dealt[np.lexsort((generator.random(len(dealt)), strata[dealt]))]
        part = np.full(len(labels), -1)
        part[dealt] = np.arange(len(dealt)) % constants.FOLDS + 1
        part = part[originals]
        parts_of_strata = np.unique(np.column_stack([strata, part]), axis=0)
        self.lone = np.bincount(parts_of_strata[:, 0], minlength=n_classes) <= 1
        self.seen = (part[:, None] != np.arange(n_folds)) | self.lone[strata, None]

        # Where only some can be scored, every stratum's first labels come before any stratum's later ones.
        rank = np.arange(len(dealt)) - np.searchsorted(strata[dealt], strata[dealt])
        held = dealt[np.lexsort((dealt, rank))]
        held = held[~self.seen[held].all(axis=1)]
        self.held = held[: min(constants.SAMPLE, constants.MOST_SCORES // (12 * n_classes))]
        self.fold, self.truth = part[self.held], labels[self.held]

    def with_labels(self, labels: np.ndarray, rows: np.ndarray | None = None) -> "Folds":
        """New folds over other labels for the same rows, or for some of them in ascending order."""
        rows = np.arange(len(self.labels)) if rows is None else rows
        _, firsts, copies = np.unique(self.originals[rows], return_index=True, return_inverse=True)
        folds = type(self)(labels[rows], firsts[copies], self.origins[rows], self.generator)
        folds.trust = np.repeat(self.trust[rows, :1], folds.shape[0], axis=1)
        return folds

    @cached_property
    def sample_weight(self) -> np.ndarray:
        """Shape (rows, folds). It is 0 where a fold does not see a row."""
        return self.seen * self.trust

    @cached_property
    def targets(self) -> np.ndarray:
        """The weighted labels: (rows, folds, classes)."""
        return self.sample_weight[:, :, None] * self.labels[:, None, :]

    @cached_property
    def balanced_weight(self) -> np.ndarray:
        """`sample_weight`, with all classes made equally heavy."""
        totals = self.targets.sum(axis=0) + np.float32(1e-9)
        return (self.targets * (totals[0].mean() / totals)).sum(axis=2)

    @cached_property
    def examples(self) -> np.ndarray:
        """How many documents each class has. A name is none."""
        return self.targets[self.origins != Origin.NAME, 0].sum(axis=0)

    @cached_property
    def counts(self) -> np.ndarray:
        """What the labels say of the classes' sizes: a person's labels, or without any the weak ones."""
        counts = self.labels[self.origins == Origin.PERSON].sum(axis=0)
        if not counts.any():
            # A weak source overuses some classes however many labels it gives, so they count as fewer.
            counts = self.labels[self.origins == Origin.WEAK].sum(axis=0)
            counts = counts / (1 + constants.WEAK_BIAS**2 * counts.mean())
        if not counts.any():
            return np.ones(len(counts))
        # That nobody has labelled a class yet does not make it small.
        return np.where(counts > 0, counts, np.quantile(counts[counts > 0], 0.5, method="lower"))

    def prior(self) -> np.ndarray:
        """The scores of a document of which nothing is known: (folds, classes). Here classes count equally."""
        return np.zeros(self.shape)

    def held_weight(self, shares: np.ndarray | None = None) -> np.ndarray:
        """Of held-out rows, so that classes count by `shares` or else equally. They sum to the effective size."""
        per_class = (1 if shares is None else shares) / np.maximum(self.truth.sum(axis=0), 1)
        weights = per_class[self.codes[self.held]] * self.trust[self.held, 0]
        return weights * weights.sum() / max(weights @ weights, 1e-30)

    def losses(self, probabilities: np.ndarray) -> np.ndarray:
        """The log loss of each held-out row."""
        return -np.log(probabilities[self.truth] + 1e-30)

    def gradients(self, probabilities: np.ndarray) -> np.ndarray:
        """Of those losses, in the scores."""
        return probabilities - self.truth

    def log_loss(self, scores: np.ndarray) -> float:
        return float(self.held_weight() @ self.losses(self.probabilities(scores.astype(float))))

    def score(self, scores: np.ndarray) -> float:
        """The accuracy of held-out scores."""
        return float(np.mean(scores.argmax(axis=1) == self.codes[self.held]))


class LabelFolds(Folds):
    """The same where a document has any number of labels, and each is a yes or no of its own.

    Documents are held out whole. A label's only example is held out too, and one fold does not know that label.
    """

    multi_label = True
    probabilities = staticmethod(expit)

    @cached_property
    def balanced_weight(self) -> np.ndarray:
        return self.sample_weight

    @cached_property
    def _is_judged(self) -> np.ndarray:
        """Where a held-out row's fold has an example of the label."""
        return (self.targets.sum(axis=0) > 0)[self.fold]

    def prior(self) -> np.ndarray:
        """The log odds of each label among the documents that each fold sees."""
        positives = self.targets.sum(axis=0)
        return np.log((positives + 0.5) / (self.sample_weight.sum(axis=0)[:, None] - positives + 0.5))

    def held_weight(self, shares: np.ndarray | None = None) -> np.ndarray:
        return np.ones(len(self.held))

    def losses(self, probabilities: np.ndarray) -> np.ndarray:
        of_truth = np.where(self.truth, probabilities, 1 - probabilities)
        return -(np.log(of_truth + 1e-30) * self._is_judged).sum(axis=1)

    def gradients(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities - self.truth) * self._is_judged

    def score(self, scores: np.ndarray) -> float:
        """Micro F1."""
        chosen = scores > 0
        return float(2 * (chosen & self.truth).sum() / max(chosen.sum() + self.truth.sum(), 1))
