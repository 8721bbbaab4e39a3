"""Confidences that mean what they say, and the accuracy to expect, both from held-out labels."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from scalecat.features.views import EMBEDDED, TERMS
from scalecat.learn.outcome import decide, softmax
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.model import Model, with_doubt
from scalecat.learn.sequel.shares import match_label_shares, match_shares
from scalecat.learn.sequel.stage import Rows, weighted_sum
from scalecat.store.declared import Summary

Z_90 = 1.645


def at_shares(
    scored: ScoredStage, shares: np.ndarray, evidence: Evidence, sharpness: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Biases that hold the sharpened stage to `shares`, and its held-out scores with them."""
    match = match_label_shares if evidence.chains.multi_label else match_shares
    bias = match(np.float32(sharpness) * scored.sample, shares, evidence.stands_for)
    return bias, np.float32(sharpness) * scored.held + bias[evidence.chains.fold]


@dataclass(frozen=True)
class Calibrated:
    """A model, and its probabilities for documents that are new to it."""

    model: Model
    held: np.ndarray  # of the held-out labels
    reserved: np.ndarray  # of the sample's reserved rows, from the second chain

    def with_model(self, evidence: Evidence, **changes: object) -> "Calibrated":
        """With the model's last steps changed, and taken. They must not have been taken before."""
        model = replace(self.model, **changes)  # type: ignore[arg-type]

        def finished(probabilities: np.ndarray, rows: Rows) -> np.ndarray:
            return model.finished(probabilities, rows, None if EMBEDDED in model.stage.weights else rows[TERMS])

        held = finished(self.held, evidence.labelled.take(evidence.chains.held))
        return Calibrated(model, held, finished(self.reserved, evidence.reserved))


def calibrate(scored: ScoredStage, shares: np.ndarray, overall: np.ndarray, evidence: Evidence) -> Calibrated:
    """The stage at the temperature that fits the held-out labels.

    The doubt is a share of probability spread over all classes, for the mistakes that no score shows.
    The model's priors are the `overall` shares, since labelling may have drained a small pool of a class;
    and the pool corrects them only as far as it outnumbers the labels.
    """
    chains = evidence.chains
    weights = chains.weights(overall)
    trust = np.float32(len(scored.sample) / (len(scored.sample) + chains.counts.sum()))
    doubts = np.array((0.0,) if chains.multi_label else constants.DOUBTS)

    def biased(log_sharpness: float) -> tuple[np.ndarray, np.ndarray]:
        bias, _ = at_shares(scored, shares, evidence, np.exp(log_sharpness))
        if not chains.multi_label:
            bias = (trust * (bias - np.log(shares)) + np.log(overall)).astype(np.float32)
        return bias, np.float32(np.exp(log_sharpness)) * scored.held + bias[chains.fold]

    def costs(log_sharpness: float) -> np.ndarray:
        held = chains.probabilities(biased(log_sharpness)[1].astype(float))
        losses = np.array([weights @ chains.losses(with_doubt(held, doubt)) for doubt in doubts])
        if log_sharpness > 0:
            return losses + constants.SHARPER_PENALTY * log_sharpness**2
        return losses - constants.SOFTER_PENALTY * log_sharpness

    best = 0.0  # with several labels the mix has set it, and a softer stage would lose the labels' priors
    if not chains.multi_label:
        best = minimize_scalar(lambda t: costs(t).min(), bounds=(-3, 1), method="bounded", options={"xatol": 0.02}).x
    best += np.log1p(-constants.FOREIGN_SOFTER * evidence.foreign_share)  # the labels are easier than those documents
    bias, held = biased(best)
    stage = weighted_sum([scored.stage], [np.exp(best)], bias[:1]).on_terms(evidence.term_table)
    doubt = float(softmax(-costs(best)) @ doubts)
    reserved = np.float32(np.exp(best)) * scored.sample[:: constants.RESERVE, 1] + bias[1]
    held, reserved = (with_doubt(chains.probabilities(scores.astype(float)), doubt) for scores in (held, reserved))
    return Calibrated(Model(stage, evidence.prefixes, doubt), held, reserved)


def best_cut(held: np.ndarray, chains: Chains) -> tuple[list[float], list[float]]:
    """With several labels, calibrated probabilities give the best F1 when they are cut at half of that F1.

    That cut is moved to 0.5. The order is kept, and so are the probabilities far from it.
    """
    given, cut = held >= (constants.LOWEST_CUT + 0.5) / 2, 0.5
    if total := given.sum() + chains.truth.sum():
        cut = max(float((given & chains.truth).sum() / total), constants.LOWEST_CUT)
    low, high = constants.UNTOUCHED
    return [0.0, low, cut, high, 1.0], [0.0, low, 0.5, high, 1.0]


def held_out_score(scores: np.ndarray, chains: Chains) -> float:
    """Accuracy, or micro F1 with several labels."""
    if chains.multi_label:
        return float(2 * ((scores > 0) & chains.truth).sum() / max((scores > 0).sum() + chains.truth.sum(), 1))
    return float(np.mean(scores.argmax(axis=1) == chains.truth))


def estimate_accuracy(held: np.ndarray, shares: np.ndarray, chains: Chains) -> Summary | None:
    """Held-out accuracy with classes weighted by their shares, and Wilson's 90% interval, widened."""
    if len(held) == 0 or chains.multi_label:
        return None
    weights = chains.weights(shares)
    accuracy = float(np.clip(weights @ (decide(held).best == chains.truth) / weights.sum(), 0, 1))
    variance, c = accuracy * (1 - accuracy), Z_90**2 / weights.sum()
    half = np.sqrt(c * variance + c * c / 4)
    low, high = ((accuracy + c / 2 + side * half) / (1 + c) for side in (-1, 1))
    low, high = max(0, low - constants.DRIFT * variance), min(1, high + constants.HEADROOM)
    return {"accuracy": accuracy, "low": float(low), "high": float(high), "level": 0.9, "labels": len(held)}
