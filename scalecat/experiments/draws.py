"""Which documents get a label in an experiment."""

from dataclasses import dataclass

import numpy as np

FEWEST = 2


@dataclass(frozen=True)
class Split:
    """A corpus for experiments. Training texts beyond the last training label are only ever in the pool."""

    texts: np.ndarray
    labels: np.ndarray
    test_texts: np.ndarray
    test_labels: np.ndarray

    @classmethod
    def quarter_out(cls, texts: np.ndarray, labels: np.ndarray, seed: int) -> "Split":
        train, test = hold_out_quarter(len(texts), seed)
        return cls(texts[train], labels[train], texts[test], labels[test])

    def draw(self, count: int, seed: int, equal: bool = False) -> np.ndarray:
        """A label or None for each training text."""
        return with_labels_at(self.labels, draw_labels(self.labels, count, seed, equal), len(self.texts))


def hold_out_quarter(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Training rows and test rows."""
    test, train = np.split(np.random.default_rng([seed, 4]).permutation(count), [count // 4])
    return train, test


def draw_labels(labels: np.ndarray, count: int, seed: int, equal: bool = False) -> np.ndarray:
    """`count` rows: in the classes' proportions with at least two of each, or as many of each as of any."""
    classes, sizes = np.unique(labels, return_counts=True)
    wanted = np.full(len(classes), count / len(classes)) if equal else count * sizes / sizes.sum()
    taken = np.minimum(FEWEST, sizes)
    while taken.sum() < min(count, sizes.sum()):
        taken[np.argmax(np.where(taken < sizes, wanted - taken, -np.inf))] += 1
    generator = np.random.default_rng(seed)
    rows = [generator.choice(np.flatnonzero(labels == name), n, replace=False) for name, n in zip(classes, taken)]
    return np.sort(np.concatenate(rows))


def with_labels_at(labels: np.ndarray, rows: np.ndarray, length: int | None = None) -> np.ndarray:
    """The labels of `rows`, and None everywhere else."""
    y = np.full(length or len(labels), None, object)
    y[rows] = labels[rows]
    return y
