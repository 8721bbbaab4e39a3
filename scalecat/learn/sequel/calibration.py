"""Confidences that mean what they say, and the accuracy to expect, both from held-out labels."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from scalecat.learn.outcome import decide, softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.shares import match_shares
from scalecat.learn.sequel.stage import Stage, weighted_sum
from scalecat.store.declared import Summary

Z_90 = 1.645


def at_shares(
    scored: ScoredStage, shares: np.ndarray, chains: Chains, sharpness: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Biases that hold the sharpened stage to `shares`, and its held-out scores with them."""
    bias = match_shares(np.float32(sharpness) * scored.sample, shares)
    return bias, np.float32(sharpness) * scored.held + bias[chains.fold]


def probabilities_of(scores: np.ndarray, doubt: float) -> np.ndarray:
    return (1 - doubt) * softmax(scores.astype(float)) + doubt / scores.shape[-1]


@dataclass(frozen=True)
class Calibrated:
    stage: Stage  # the first chain
    doubt: float
    held: np.ndarray  # probabilities of the held-out labels
    reserved: np.ndarray  # and of the sample's reserved rows, from the second chain


def calibrate(scored: ScoredStage, shares: np.ndarray, overall: np.ndarray, chains: Chains) -> Calibrated:
    """The stage at the temperature that fits the held-out labels.

    The doubt is a share of probability spread over all classes, for the mistakes that no score shows.
    The model's priors are the `overall` shares, since labelling may have drained a small pool of a class;
    and the pool corrects them only as far as it outnumbers the labels.
    """
    weights = chains.weights(overall)
    trust = np.float32(len(scored.sample) / (len(scored.sample) + chains.counts.sum()))
    doubts = np.array(constants.DOUBTS)

    def biased(log_sharpness: float) -> tuple[np.ndarray, np.ndarray]:
        matched, _ = at_shares(scored, shares, chains, np.exp(log_sharpness))
        bias = (trust * (matched - np.log(shares)) + np.log(overall)).astype(np.float32)
        return bias, np.float32(np.exp(log_sharpness)) * scored.held + bias[chains.fold]

    def costs(log_sharpness: float) -> np.ndarray:
        right = chains.probability_of_truth(biased(log_sharpness)[1])
        losses = -weights @ np.log((1 - doubts) * right[:, None] + doubts / len(shares))
        if log_sharpness > 0:
            return losses + constants.SHARPER_PENALTY * log_sharpness**2
        return losses - constants.SOFTER_PENALTY * log_sharpness

    best = minimize_scalar(lambda t: costs(t).min(), bounds=(-3, 1), method="bounded", options={"xatol": 0.02}).x
    bias, held = biased(best)
    stage = weighted_sum([scored.stage], [np.exp(best)], bias[:1])
    doubt = float(softmax(-costs(best)) @ doubts)
    reserved = np.float32(np.exp(best)) * scored.sample[:: constants.RESERVE, 1] + bias[1]
    return Calibrated(stage, doubt, probabilities_of(held, doubt), probabilities_of(reserved, doubt))


def estimate_accuracy(held: np.ndarray, shares: np.ndarray, chains: Chains) -> Summary | None:
    """Held-out accuracy with classes weighted by their shares, and Wilson's 90% interval, widened."""
    if len(held) == 0:
        return None
    weights = chains.weights(shares)
    accuracy = float(np.clip(weights @ (decide(held).best == chains.truth) / weights.sum(), 0, 1))
    variance, c = accuracy * (1 - accuracy), Z_90**2 / weights.sum()
    half = np.sqrt(c * variance + c * c / 4)
    low, high = ((accuracy + c / 2 + side * half) / (1 + c) for side in (-1, 1))
    low, high = max(0, low - constants.DRIFT * variance), min(1, high + constants.HEADROOM)
    return {"accuracy": accuracy, "low": float(low), "high": float(high), "level": 0.9, "labels": len(held)}
