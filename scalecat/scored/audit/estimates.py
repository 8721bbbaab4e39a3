"""What a labelled sample says of the pile. The model's scores narrow the intervals, and need not be right."""

from typing import NamedTuple

import numpy as np

Z = 1.645  # 90% intervals
FEWEST = 10  # audited documents; fewer say nothing of a pile


class Audited(NamedTuple):
    """The labelled sample, with a row for each time that a document was drawn."""

    weights: np.ndarray  # how many documents of the pile each row stands for
    spreads: np.ndarray  # the variance that it adds to a total: weight * (weight - copies) in a single draw
    is_first: np.ndarray  # False where an earlier draw has the same document
    probabilities: np.ndarray  # this and the following have the shape (rows, classes)
    predicted: np.ndarray  # boolean
    truth: np.ndarray  # boolean

    def only(self, rows: np.ndarray) -> "Audited":
        return Audited(*(part[rows] for part in self))


class Estimate(NamedTuple):
    """One of each per class. NaN where the sample says nothing."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def divide(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom > 0)


def reach(variance: np.ndarray, step: np.ndarray) -> np.ndarray:
    """How far an interval reaches if the variance grows by `step` with each document on the way (a score interval).

    It is wider than zero even where the sample holds no mistake, which a normal interval is not.
    """
    half = Z**2 * step / 2
    return half + np.sqrt(half**2 + Z**2 * variance)


def step_among(sample: Audited, places: np.ndarray) -> np.ndarray:
    """The variance that one more document adds to a total, if it lies among the sample's `places` (per class)."""
    weights, spread = sample.weights, sample.spreads
    return np.where(weights @ places > 0, divide(spread @ places, weights @ places), spread.sum() / weights.sum())


def estimate_total(sample: Audited, found: np.ndarray, places: np.ndarray) -> Estimate:
    """How many documents are like those `found`. More of them could only lie among `places`."""
    total, variance = sample.weights @ found, sample.spreads @ found
    down, up = divide(variance, total), step_among(sample, places)
    # A total moves in whole rows, so each end gets half a row more (the correction for continuity).
    return Estimate(
        total, np.maximum(total - reach(variance, -down) - down / 2, 0), total + reach(variance, up) + up / 2
    )


def _share(hits: Estimate, misses: Estimate, unknown: np.ndarray | float) -> Estimate:
    """hits / (hits + misses). The two totals' uncertainties are added in squares.

    The interval also allows that `unknown` more documents are all hits, or all misses.
    """

    def share(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
        return divide(right, right + wrong, np.nan)

    value = share(hits.value, misses.value)
    down = np.hypot(value - share(hits.low, misses.value), value - share(hits.value, misses.high))
    up = np.hypot(share(hits.high, misses.value) - value, share(hits.value, misses.low) - value)
    known = share(hits.value + misses.value, np.asarray(unknown))
    return Estimate(value, known * np.maximum(value - down, 0), 1 - known * np.maximum(1 - value - up, 0))


def estimate_accuracy(sample: Audited, unknown: float = 0.0) -> Estimate:
    """Arrays of one number. With several labels, a document is right if its whole set is."""
    right = (sample.predicted == sample.truth).all(axis=1, keepdims=True)
    return _share(estimate_total(sample, right, ~right), estimate_total(sample, ~right, right), unknown)


def estimate_precision(sample: Audited, unknown: np.ndarray | float = 0.0) -> Estimate:
    predicted, truth = sample.predicted, sample.truth
    hits = estimate_total(sample, predicted & truth, predicted)
    return _share(hits, estimate_total(sample, predicted & ~truth, predicted), unknown)


def estimate_recall(sample: Audited, unknown: np.ndarray | float = 0.0) -> Estimate:
    predicted, truth = sample.predicted, sample.truth
    hits = estimate_total(sample, predicted & truth, predicted)
    return _share(hits, estimate_total(sample, ~predicted & truth, ~predicted), unknown)
