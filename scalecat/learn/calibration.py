"""Confidences that mean what they say, and the accuracy to expect, both from held-out labels."""

from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from scalecat.learn.held_out import Chains, Scored
from scalecat.learn.scores import F, Stage, softmax, weighted_sum
from scalecat.learn.shares import match_shares

DOUBTS = np.array([0.002, 0.01, 0.02, 0.04, 0.07, 0.1])
DOUBT_PENALTY, SHARPER_PENALTY, SOFTER_PENALTY = 10.0, 2.0, 0.3
WARINESS, FEW = 9.0, 15  # how far a pool in one lump softens the scores, and the labels that halve this
HEADROOM = 0.015  # the model sees a third more labels than the chains that are scored
DRIFT = 0.33  # new documents differ from the labelled ones, and that is rarely for the better
Z_90 = 1.645
SUSPICIOUS, MOST_SUSPECTS = 0.8, 20


def at_shares(scored: Scored, shares: np.ndarray, chains: Chains, sharpness: float = 1.0) -> tuple[Any, Any]:
    """Biases that hold the sharpened stage to `shares`, and its held-out scores with them."""
    bias = match_shares(F(sharpness) * scored.sample, shares)
    return bias, F(sharpness) * scored.held + bias[chains.fold]


def _one_lump(scores: np.ndarray) -> float:
    """For two classes: 1 if the pool's scores show no gap between them, 0 if a clear one.

    A handful of held-out labels can flatter a model that has learnt nothing, and the pool cannot.
    Sarle's coefficient is 1/3 for a bell curve and 1 for two points.
    """
    if scores.shape[1] > 2 or len(scores) < 30:
        return 0.0
    margins = scores[:, 1].astype(float) - scores[:, 0]
    margins = (margins - margins.mean()) / max(margins.std(), 1e-9)
    sarle = (np.mean(margins**3) ** 2 + 1) / max(np.mean(margins**4), 1)
    return float(np.clip((0.65 - sarle) / 0.15, 0, 1))


def calibrate(
    scored: Scored, shares: np.ndarray, overall: np.ndarray, chains: Chains
) -> tuple[Stage, float, np.ndarray]:
    """The first chain at the temperature that fits, its doubt, and the held-out scores at that temperature.

    The doubt is a share of probability spread over all classes, for the mistakes that no score shows.
    The model's priors are the `overall` shares, since labelling may have drained a small pool of a class;
    and the pool corrects them only as far as it outnumbers the labels.
    """
    weights, trust = chains.weights(overall), F(len(scored.sample) / (len(scored.sample) + chains.counts.sum()))

    def biased(log_sharpness: float) -> tuple[np.ndarray, np.ndarray]:
        matched, _ = at_shares(scored, shares, chains, np.exp(log_sharpness))
        bias = (trust * (matched - np.log(shares)) + np.log(overall)).astype(F)
        return bias, F(np.exp(log_sharpness)) * scored.held + bias[chains.fold]

    # Softer scores lean to the larger class, which is only wise where the labels show one.
    usual = (
        -WARINESS
        * np.ptp(chains.counts)
        / chains.counts.sum()
        * _one_lump(scored.sample[:, 0])
        * FEW
        / (FEW + weights.sum())
    )

    def costs(log_sharpness: float) -> np.ndarray:
        right = chains.probability_of_truth(biased(log_sharpness)[1])
        losses = -weights @ np.log((1 - DOUBTS) * right[:, None] + DOUBTS / len(shares))
        gap = log_sharpness - usual
        penalty = SHARPER_PENALTY * gap**2 if gap > 0 else -SOFTER_PENALTY * gap
        return losses + DOUBT_PENALTY * DOUBTS + penalty

    best = minimize_scalar(lambda t: costs(t).min(), bounds=(-3, 1), method="bounded", options={"xatol": 0.02}).x
    bias, held = biased(best)
    stage = weighted_sum([scored.stage], [np.exp(best)], bias[:1])
    return stage, float(softmax(-costs(best)) @ DOUBTS), held


def estimate_accuracy(held: np.ndarray, shares: np.ndarray, chains: Chains) -> dict[str, Any] | None:
    """Held-out accuracy with classes weighted by their shares, and Wilson's 90% interval, widened."""
    if len(held) == 0:
        return None
    weights = chains.weights(shares)
    accuracy = float(np.clip(weights @ (held.argmax(axis=1) == chains.truth) / weights.sum(), 0, 1))
    variance, c = accuracy * (1 - accuracy), Z_90**2 / weights.sum()
    half = np.sqrt(c * variance + c * c / 4)
    low, high = ((accuracy + c / 2 + side * half) / (1 + c) for side in (-1, 1))
    low, high = max(0, low - DRIFT * variance), min(1, high + HEADROOM)
    return {"accuracy": accuracy, "low": float(low), "high": float(high), "level": 0.9, "labels": len(held)}


def suspects(held: np.ndarray, doubt: float, chains: Chains) -> list[tuple[int, int, float]]:
    """The labels most confidently contradicted by the chain that did not see them."""
    probabilities = (1 - doubt) * softmax(held.astype(float)) + doubt / len(chains.counts)
    guesses, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    found = np.flatnonzero((guesses != chains.truth) & (confidence >= SUSPICIOUS))
    found = found[np.argsort(-confidence[found], kind="stable")[:MOST_SUSPECTS]]
    return [(int(chains.held[i]), int(guesses[i]), float(confidence[i])) for i in found]
