"""From scores to probabilities, and from those to what is said of a document."""

from typing import NamedTuple

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    if scores.shape[-1] == 2:  # NumPy reduces a short last axis slowly
        half = np.tanh((scores[..., 1] - scores[..., 0]) / 2) / 2
        return np.stack([0.5 - half, 0.5 + half], axis=-1)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def margins(probabilities: np.ndarray) -> np.ndarray:
    """How far the best class leads the second."""
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return best - second


class Outcome(NamedTuple):
    best: np.ndarray  # per document, the code of its likeliest class
    confidence: np.ndarray  # the probability of that class, to the six decimals that are shown
    given: np.ndarray  # (documents, classes): the classes that each document gets


def decide(probabilities: np.ndarray, min_confidence: float = 0.0) -> Outcome:
    """Every prediction, score and suggestion comes through here, so that they all agree."""
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    confidence = probabilities[rows, best].round(6)
    given = np.zeros(probabilities.shape, bool)
    given[rows, best] = confidence >= min_confidence
    return Outcome(best, confidence, given)
