"""What a labelled sample says of the pile. The model's scores narrow the intervals, and need not be right."""

from typing import NamedTuple

import numpy as np

Z = 1.645  # 90% intervals
FEWEST = 10  # audited documents; fewer say nothing of a pile
POOLING = 4.0  # a class's slope is drawn to the common one as if by this many sure documents


class Audited(NamedTuple):
    """The labelled sample, with a row for each time that a document was drawn."""

    weights: np.ndarray  # how many documents of the pile each row stands for
    spreads: np.ndarray  # the variance that it adds to a total: weight * (weight - 1) in a single draw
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


def _reach(variance: np.ndarray, step: np.ndarray) -> np.ndarray:
    """How far an interval reaches if the variance grows by `step` with each document on the way (a score interval).

    It is wider than zero even where the sample holds no mistake, which a normal interval is not.
    """
    half = Z**2 * step / 2
    return half + np.sqrt(half**2 + Z**2 * variance)


def _step(sample: Audited, places: np.ndarray) -> np.ndarray:
    """The variance that one more document adds to a total, if it lies among the sample's `places` (per class)."""
    weights, spread = sample.weights, sample.spreads
    return np.where(weights @ places > 0, divide(spread @ places, weights @ places), spread.sum() / weights.sum())


def _calibration(sample: Audited) -> tuple[np.ndarray, np.ndarray]:
    """Per class, the intercept and slope of the line from the model's probability to the truth."""
    shares = sample.weights / sample.weights.sum()
    mean_score, mean_truth = shares @ sample.probabilities, shares @ sample.truth
    scores = sample.probabilities - mean_score
    covariance, variance = shares @ (scores * sample.truth), shares @ scores**2
    common = divide(covariance.sum(), variance.sum())
    pull = POOLING / len(shares)
    slope = np.clip((covariance + pull * common) / (variance + pull), 0, 2)
    return mean_truth - slope * mean_score, slope


def estimate_counts(sample: Audited, documents: int, score_sums: np.ndarray, multi_label: bool = False) -> Estimate:
    """Documents per class, in a pile of `documents` whose probabilities add up to `score_sums`."""
    intercept, slope = _calibration(sample)
    weights, seen, unseen = sample.weights, sample.truth[sample.is_first].sum(axis=0), documents - sample.is_first.sum()
    if unseen == 0:
        return Estimate(*[seen.astype(float)] * 3)

    residuals = sample.truth - (intercept + slope * sample.probabilities)
    centre = np.clip(documents * intercept + slope * score_sums + weights @ residuals, seen, seen + unseen)
    spread = sample.spreads
    variance = spread @ residuals**2
    # More members would be documents that the model missed, anywhere. Fewer would be among those that it claims.
    high = centre + _reach(variance, _step(sample, ~sample.truth))
    claimed, step = spread @ np.minimum(residuals, 0) ** 2, _step(sample, sample.probabilities)
    low = centre - np.sqrt(_reach(claimed, step) ** 2 + Z**2 * np.maximum(variance - claimed, 0))

    value = centre
    if not multi_label and (centre - seen).sum() > 0:
        value = seen + (centre - seen) * unseen / (centre - seen).sum()
    return Estimate(value, np.clip(low, seen, value), np.clip(high, value, seen + unseen))


def estimate_total(sample: Audited, found: np.ndarray, places: np.ndarray) -> Estimate:
    """How many documents are like those `found`. More of them could only lie among `places`."""
    total, variance = sample.weights @ found, sample.spreads @ found
    down, up = divide(variance, total), _step(sample, places)
    # A total moves in whole rows, so each end gets half a row more (the correction for continuity).
    return Estimate(
        total, np.maximum(total - _reach(variance, -down) - down / 2, 0), total + _reach(variance, up) + up / 2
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
