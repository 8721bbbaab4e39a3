"""What a labelled sample says of the corpus: documents per class, accuracy, precision and recall.

The model's scores narrow the intervals, and need not be right. docs/methods.md has the formulas.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

Z = 1.645  # 90% intervals
FEWEST = 10  # audited documents; fewer say nothing of a corpus
KNOTS = np.array([0, 0.001, 0.004, 0.015, 0.04, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])  # probabilities
LOG_ODDS = logit(np.clip(KNOTS, 0.0003, 0.997))
POOLING = 4.0  # a class's slope is drawn to the common one as if by this many sure documents
EXPECTED_MISTAKES = 30  # the variance that the probabilities lead one to expect counts as this many audited mistakes
ERRORS = np.geomspace(0.03, 3, 12)  # the relative errors of the model's own counts that are weighed against each other
USUAL_ERROR = 1.5  # the median of their log-normal prior
ERROR_SIGMA = 0.7  # the standard deviation of its log, for the model and for a class about the model
FEW_IN_GROUP = 5  # audited rows, with which a group's count takes half of their correction


class WeightedRows(NamedTuple):
    """The first two fields of `Audited`, which are all that a total needs."""

    weights: np.ndarray
    spreads: np.ndarray


class Audited(NamedTuple):
    """The labelled sample, with a row for each time that a document was drawn."""

    weights: np.ndarray  # how many documents of the corpus each row stands for
    spreads: np.ndarray  # the variance that it adds to a total: weight * (weight - copies) in a single draw
    is_first: np.ndarray  # False where an earlier draw has the same document
    probabilities: np.ndarray  # this and the following have the shape (rows, classes)
    predicted: np.ndarray  # boolean
    truth: np.ndarray  # boolean

    @property
    def is_hard(self) -> bool:
        """Whether the predictions have no confidences, which would tell where their mistakes lie."""
        return bool(self.predicted.any()) and np.array_equal(self.probabilities, self.predicted)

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


def step_among(sample: Audited | WeightedRows, places: np.ndarray) -> np.ndarray:
    """The variance that one more document adds to a total, if it lies among the sample's `places` (per class)."""
    weights, spread = sample.weights, sample.spreads
    return np.where(weights @ places > 0, divide(spread @ places, weights @ places), spread.sum() / weights.sum())


def estimate_total(sample: Audited | WeightedRows, marked: np.ndarray, places: np.ndarray) -> Estimate:
    """How many documents are like those `marked`. More of them could only lie among `places`."""
    total, variance = sample.weights @ marked, sample.spreads @ marked
    down, up = divide(variance, total), step_among(sample, places)
    # A total moves in whole rows, so each end gets half a row more (the correction for continuity).
    return Estimate(
        total, np.maximum(total - reach(variance, -down) - down / 2, 0), total + reach(variance, up) + up / 2
    )


def _share(hits: Estimate, misses: Estimate, unknown: np.ndarray | float) -> Estimate:
    """hits / (hits + misses). The two totals' uncertainties are added in squares.

    The interval also allows that `unknown` more documents are all hits, or all misses.
    """

    def share(right: np.ndarray, wrong: np.ndarray, if_neither: float = np.nan) -> np.ndarray:
        return divide(right, right + wrong, if_neither)

    value = share(hits.value, misses.value)
    down = np.hypot(value - share(hits.low, misses.value, 0.0), value - share(hits.value, misses.high))
    up = np.hypot(share(hits.high, misses.value) - value, share(hits.value, misses.low, 1.0) - value)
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


def _lines(members: np.ndarray, documents: np.ndarray, usual: np.ndarray, sigmas: tuple[float, float]) -> np.ndarray:
    """Logistic regressions on the knots' log odds, one per row of the histograms, drawn towards the `usual` line."""
    design, pull = np.column_stack([np.ones(len(KNOTS)), LOG_ODDS]), 1 / np.square(sigmas)
    lines = np.tile(usual, (len(members), 1))
    for _ in range(25):
        chances = expit(lines @ design.T)
        gradient = (members - documents * chances) @ design - pull * (lines - usual)
        curvature = np.einsum("kj,ja,jb->kab", documents * chances * (1 - chances), design, design) + np.diag(pull)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        lines += step / np.maximum(1, np.abs(step @ design.T).max(axis=1, keepdims=True) / 2)  # long steps overshoot
    return lines


def _recalibrated(sample: Audited) -> np.ndarray:
    """Each row's chance of each class, by logistic regressions of the audit's labels on the model's log odds."""
    # Each probability is shared between its two nearest knots. The shape is (rows, classes, knots).
    place = np.interp(sample.probabilities, KNOTS, np.arange(len(KNOTS)))
    rows = np.maximum(1 - np.abs(place[..., None] - np.arange(len(KNOTS))), 0)
    members, documents = (rows * sample.truth[..., None]).sum(axis=0), rows.sum(axis=0)
    (common,) = _lines(members.sum(axis=0)[None], documents.sum(axis=0)[None], np.array([0.0, 1.0]), (2, 1))
    lines = _lines(members, documents, common, (0.8, 0.2))
    return (rows * expit(lines[:, :1] + lines[:, 1:] * LOG_ODDS)).sum(axis=2)


def _line(sample: Audited) -> tuple[np.ndarray, np.ndarray]:
    """Per class, the intercept and slope of the line from the model's probability to the truth."""
    shares = sample.weights / sample.weights.sum()
    mean_score, mean_truth = shares @ sample.probabilities, shares @ sample.truth
    scores = sample.probabilities - mean_score
    covariance, variance = shares @ (scores * sample.truth), shares @ scores**2
    common = divide(covariance.sum(), variance.sum())
    pull = POOLING / len(shares)
    slope = np.clip((covariance + pull * common) / (variance + pull), 0, 2)
    return mean_truth - slope * mean_score, slope


def _variance(sample: Audited, residuals: np.ndarray) -> np.ndarray:
    """A few mistakes tell their variance badly, so the one that the recalibrated model expects stands in for it."""
    chances = _recalibrated(sample)
    row_variances = chances * (1 - chances)
    expected = sample.spreads @ row_variances
    mistakes = divide(expected, step_among(sample, row_variances))
    return (mistakes * (sample.spreads @ residuals**2) + EXPECTED_MISTAKES * expected) / (mistakes + EXPECTED_MISTAKES)


def _towards_the_model(
    counts: np.ndarray, variance: np.ndarray, score_sums: np.ndarray, predicted: np.ndarray, documents: int
) -> np.ndarray:
    """Posterior means. The audit's `counts` move towards the model's own, as far as all classes bear those out."""
    guesses = np.linspace(score_sums, predicted, 4)[:, None]  # shape (guesses, 1, classes)
    sizes = np.clip((guesses + counts) / 2, 0.5, documents - 0.5)
    sizes *= 1 - sizes / documents
    prior = ERRORS[:, None] ** 2 * sizes * sizes.mean(axis=2, keepdims=True)  # shape (guesses, errors, classes)
    both = prior + variance
    likelihood = np.exp(-0.5 * (counts - guesses) ** 2 / both) / np.sqrt(both) + 1e-200
    of_class = softmax(-0.5 * (np.log(ERRORS / ERRORS[:, None]) / ERROR_SIGMA) ** 2, axis=1)
    by_usual = of_class @ likelihood
    chances = softmax(np.log(by_usual).sum(axis=2) - 0.5 * (np.log(ERRORS / USUAL_ERROR) / ERROR_SIGMA) ** 2)
    moves = of_class @ (likelihood * (guesses - counts) * variance / both) / by_usual
    return counts + np.tensordot(chances, moves)


def _hits_and_misses(sample: Audited, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of each count's interval, from the class's own rows alone: its precision, and the members it missed."""
    value, low, high = estimate_precision(sample)
    hits = predicted * np.array([np.nan_to_num(value, nan=0.5), np.nan_to_num(low), np.nan_to_num(high, nan=1)])
    misses = np.array(estimate_total(sample, sample.truth & ~sample.predicted, ~sample.predicted))
    down, up = np.hypot(hits[1:] - hits[0], misses[1:] - misses[0])
    return hits[0] + misses[0] - down, hits[0] + misses[0] + up


def estimate_counts(
    sample: Audited, documents: int, score_sums: np.ndarray, predicted: np.ndarray, multi_label: bool = False
) -> Estimate:
    """For a corpus of `documents` whose probabilities add up to `score_sums`, and whose raw counts are `predicted`.

    The interval lies about the audit's own estimate, so it also holds for a class on which the model is unusually bad.
    """
    intercept, slope = _line(sample)
    seen, unseen = sample.truth[sample.is_first].sum(axis=0), documents - sample.is_first.sum()
    if unseen == 0:
        return Estimate(*[seen.astype(float)] * 3)

    residuals = sample.truth - (intercept + slope * sample.probabilities)
    centre = np.clip(documents * intercept + slope * score_sums + sample.weights @ residuals, seen, seen + unseen)
    variance = _variance(sample, residuals)
    # More members would be documents that the model missed, anywhere. Many classes share the room for those.
    missed = step_among(sample, ~sample.truth) / np.sqrt(max(1, (score_sums > 0).sum() - 1))
    # What the model misses hides in the classes that it claims, by their size.
    claimed = step_among(sample, sample.probabilities) * centre / documents
    low, high = centre - reach(variance, claimed), centre + reach(variance, missed)
    if sample.is_hard:  # The other classes' mistakes then say little of this one's.
        low, high = _hits_and_misses(sample, predicted)

    value, known = centre.copy(), score_sums > 0
    if known.any():
        value[known] = _towards_the_model(
            centre[known], variance[known], score_sums[known], predicted[known], documents
        )
    value = np.clip(value, np.maximum(low, seen), np.minimum(high, seen + unseen))
    if not multi_label and (value - seen).sum() > 0:
        # The least certain counts give way, and a last scaling makes up for any that reach their bound.
        give = variance * (value > seen)
        value = np.maximum(value + (documents - value.sum()) * divide(give, give.sum()), seen)
        value = seen + (value - seen) * divide(np.asarray(unseen, float), (value - seen).sum())
    return Estimate(value, np.clip(low, seen, value), np.clip(high, value, seen + unseen))


class Groups(NamedTuple):
    """The documents that an audit stands for, with a row for each group."""

    documents: np.ndarray
    score_sums: np.ndarray  # the sums of their probabilities, of shape (groups, classes)
    copies: sparse.csr_matrix  # how many have the text of an audited row, of shape (groups, audited rows)

    def joined(self, chosen: np.ndarray) -> "Groups":
        """One group for each row of `chosen`, which marks its parts."""
        return Groups(chosen @ self.documents, chosen @ self.score_sums, sparse.csr_matrix(chosen) @ self.copies)

    def parts(self) -> sparse.csr_matrix:
        """How each audited row's weight is shared among the groups: as the copies of its text are."""
        return self.copies @ sparse.diags(divide(np.ones(1), np.ravel(self.copies.sum(axis=0))))

    def bounds(self, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The members that the audit has seen, and the most that there can be."""
        seen = self.copies @ truth.astype(float)
        return seen, seen + np.maximum(self.documents[:, None] - np.asarray(self.copies.sum(axis=1)), 0)


def _by_line(sample: Audited, groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """The groups' counts by the line from probability to truth, and the audited rows' residuals."""
    intercept, slope = _line(sample)
    counts = groups.documents[:, None] * intercept + slope * groups.score_sums
    return counts, sample.truth - (intercept + slope * sample.probabilities)


def _steps(sample: Audited, parts: sparse.csr_matrix) -> np.ndarray:
    """A column with the variance that one more member adds to each group. Without rows it is the whole sample's."""
    usual = sample.spreads.sum() / sample.weights.sum()
    return divide(parts.power(2) @ sample.spreads, parts @ sample.weights, usual)[:, None]


def estimate_groups(sample: Audited, groups: Groups) -> Estimate:
    """Regression estimates of shape (groups, classes). Each group is corrected by its own audited rows alone.

    So the intervals hold also where the model errs in one group only, as it does when a class has really changed.
    """
    parts = groups.parts()
    weights, spreads = parts @ sparse.diags(sample.weights), parts.power(2) @ sparse.diags(sample.spreads)
    by_line, residuals = _by_line(sample, groups)
    least, most = groups.bounds(sample.truth)
    centre = np.clip(by_line + weights @ residuals, least, most)

    # A group's few rows may lack the mistakes that it holds, so the model's own doubt sets a floor.
    chances = _recalibrated(sample)
    observed, expected = spreads @ residuals**2, spreads @ (chances * (1 - chances))
    variance = np.maximum(observed, (observed + expected) / 2)
    step = _steps(sample, parts)
    # The classes share the room for members that the model missed, but less than in a total, since a group has
    # fewer rows to show which class needs it.
    missed = step / max(1, (groups.score_sums.sum(axis=0) > 0).sum() - 1) ** (1 / 3)
    claimed = step * divide(centre, groups.documents[:, None])
    if sample.is_hard:
        missed = claimed = step
    low, high = centre - reach(variance, claimed), centre + reach(variance, missed)
    return Estimate(centre, np.maximum(low, least), np.minimum(high, most))


def fitted_to_totals(sample: Audited, groups: Groups, totals: np.ndarray, multi_label: bool = False) -> Estimate:
    """The groups' counts, made to add up to the `totals` and, with one label, to the groups' sizes.

    A class's share moves by the same amount in groups that were audited equally densely, which leaves their
    differences as they are. Thinly audited groups move more. The intervals are only ever widened.
    """
    counts, low, high = estimate_groups(sample, groups)
    least, most = groups.bounds(sample.truth)
    # One or two rows would swing a whole group, so such a group stays near the line.
    rows = groups.copies.getnnz(axis=1)[:, None]
    by_line, _ = _by_line(sample, groups)
    counts = np.clip(by_line + (counts - by_line) * rows**2 / (rows**2 + FEW_IN_GROUP**2), least, most)

    def moved(counts: np.ndarray, missing: np.ndarray, give: np.ndarray, axis: int) -> np.ndarray:
        """What is `missing` is shared in proportion to `give`, among the counts that have not reached their bound."""
        give = give * np.where(missing > 0, counts < most, counts > least)
        return np.clip(counts + missing * divide(give, give.sum(axis, keepdims=True)), least, most)

    give = (most - least) * (_steps(sample, groups.parts()) + 1)
    for _ in range(100):
        if not multi_label:
            counts = moved(counts, groups.documents[:, None] - counts.sum(axis=1, keepdims=True), totals, axis=1)
        missing = totals - counts.sum(axis=0)
        counts = moved(counts, missing, give, axis=0)
        if np.abs(missing).max() < 1e-3:
            break
    return Estimate(counts, np.minimum(low, counts), np.maximum(high, counts))
