"""How large each class is in the pool, and holding a stage to that."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from scipy.special import expit

from scalecat.errors import ScalecatError
from scalecat.labels.classes import some_of
from scalecat.labels.targets import Label
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import ScoredStage

Shares: TypeAlias = Mapping[Label, float] | Sequence[float]


def known_shares(given: Shares, classes: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """Shares that the user gave, by class or in the classes' order, with NaN for a class that has none.

    Shares of all classes are scaled to sum to 1. Those of some classes, or of labels of which a document
    has several, are fractions of the pool.
    """
    names = [str(name) for name in classes]
    by_name = {str(name): share for name, share in (given.items() if isinstance(given, Mapping) else zip(names, given))}
    if not set(by_name) <= set(names) or (not isinstance(given, Mapping) and len(given) != len(names)):
        raise ScalecatError(f"The class shares are {given}. Give shares for the classes {some_of(map(repr, names))}.")
    if not all(np.isfinite(share) and share > 0 for share in by_name.values()):
        raise ScalecatError(f"The class shares are {given}. Make each a number above zero.")
    shares = np.array([by_name.get(name, np.nan) for name in names], float)
    if multi_label:
        if np.nanmax(shares) >= 1:
            raise ScalecatError(f"The class shares are {given}. Make each a fraction below 1.")
        return shares
    if len(by_name) == len(names):
        return shares / shares.sum()
    if np.nansum(shares) >= 1:
        raise ScalecatError(
            f"The class shares are {given}, which leaves nothing for the other classes. "
            "Give one share for each class, or fractions that sum to less than 1."
        )
    return shares


def completed(known: np.ndarray, estimated: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """The known shares, with what they leave divided among the other classes as estimated."""
    unknown = np.isnan(known)
    if multi_label:
        return np.where(unknown, estimated, known)
    return np.where(unknown, estimated * (1 - np.nansum(known)) / max(estimated[unknown].sum(), 1e-300), known)


def _without_chance(counts: np.ndarray) -> np.ndarray:
    """The labels' shares, drawn towards equal ones as far as random picks explain the gaps (James and Stein).

    They are drawn by a factor and not by an amount, which would double a rare class. The rounds fill each class to its
    share, and a rare class that has room takes over a neighbouring cluster.
    """
    gaps = counts - counts.mean()
    kept = max(0, 1 - max(len(counts) - 3, 0) * counts.mean() / max(gaps @ gaps, 1e-9))
    return softmax(kept * np.log(counts))


def estimate_shares(scores: np.ndarray, evidence: Evidence, round_number: int) -> np.ndarray:
    """The classes' shares of the pool, from the sample's `scores` under equal priors.

    Expectation-maximisation (Saerens et al., 2002) gives an estimate, and the labels' own shares are the prior. The
    gap between the two is shrunk by how much of it is noise. The first rounds starve small classes, so the gap
    counts less there, the more uneven the labels are.
    """
    folds, weights = evidence.folds, evidence.sample_weight
    if folds.multi_label:
        estimated = np.average(expit(scores), axis=0, weights=weights) if len(scores) else folds.labels.mean(axis=0)
        return np.clip(estimated, 1e-6, 1 - 1e-6)
    counts, n_rows, n_classes = folds.counts, weights.sum(), folds.shape[1]
    of_labels = _without_chance(counts)
    if n_rows == 0:
        return of_labels
    P = softmax(scores) + 1e-12
    shares, floor = np.full(n_classes, 1 / n_classes), n_classes + constants.SHARE_FLOOR * n_rows
    for _ in range(10):
        shares = (shares * (P.T @ (weights / (P @ shares))) + floor * of_labels) / (n_rows + floor)

    posterior = P * shares / (P @ shares)[:, None]
    explained = np.clip(posterior.var(axis=0).sum() / (shares @ (1 - shares)), 0.01, 0.99)
    noise = (1 - 1 / n_classes) * ((1 / explained - 1) / counts + 1 / (n_rows * of_labels))
    gap = np.log(shares / of_labels)
    gap -= gap.mean()
    variance = max(0, np.average(gap**2 - noise, weights=1 / noise))
    # Labels picked at random miss a share by a variance of 1 / count. A rare class is allowed less than that, since
    # the rounds confirm whatever share it is given.
    variance = variance + np.minimum(counts / np.median(counts), 1) ** 2 / counts
    trust = variance / (variance + noise)
    evenness = (folds.examples.min() + 1e-9) / (folds.examples.max() + 1e-9)
    trust *= evenness ** max(2 - round_number, 0)
    return softmax(np.log(of_labels) + trust * gap)


def _trust_in(sample: np.ndarray) -> np.float32:
    return np.float32(len(sample) / (len(sample) + 2 * constants.ENOUGH_TO_JUDGE))


def match_shares(scores: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Biases per fold that give each class its share of the sample; for a tiny sample, Bayes' rule."""
    prior = np.tile(np.log(shares), (scores.shape[1], 1)).astype(np.float32)
    if len(scores) == 0:
        return prior
    P = np.ascontiguousarray(softmax(scores).transpose(1, 0, 2)) + np.float32(1e-12)
    factors = np.exp(prior)[..., None]
    for _ in range(15):
        factors = shares.astype(np.float32)[:, None] / (P.transpose(0, 2, 1) @ (weights[:, None] / (P @ factors)))
        factors /= factors.max(axis=1, keepdims=True)
    return prior + (np.log(factors[..., 0]) - prior) * _trust_in(scores)


def _match_label_shares(scores: np.ndarray, shares: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The same where each label is a yes or no of its own, by Newton's method. Without a sample nothing moves."""
    bias = np.zeros(scores.shape[1:], np.float32)
    for _ in range(6 if len(scores) else 0):
        probabilities = expit(scores + bias)
        expected = np.tensordot(weights, probabilities, 1)
        gradient = expected - np.tensordot(weights, probabilities**2, 1)
        bias += np.clip((shares * weights.sum() - expected) / (gradient + 1e-9), -2, 2).astype(np.float32)
    return bias * _trust_in(scores)


def at_shares(
    scored: ScoredStage, shares: np.ndarray, evidence: Evidence, sharpness: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Biases that hold the sharpened stage to `shares`, and its held-out scores with them."""
    match = _match_label_shares if evidence.folds.multi_label else match_shares
    bias = match(np.float32(sharpness) * scored.sample, shares, evidence.sample_weight)
    return bias, np.float32(sharpness) * scored.held + bias[evidence.folds.fold]
