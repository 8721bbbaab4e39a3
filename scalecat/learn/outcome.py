"""From scores to probabilities, and from those to what is said of a document."""

from typing import NamedTuple

import numpy as np


def softmax(scores: np.ndarray) -> np.ndarray:
    if scores.shape[-1] == 2:  # NumPy reduces a short last axis slowly
        half = np.tanh((scores[..., 1] - scores[..., 0]) / 2) / 2
        return np.stack([0.5 - half, 0.5 + half], axis=-1)
    exponentials = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def margins(probabilities: np.ndarray, multi_label: bool = False) -> np.ndarray:
    """How far the best class leads the second, or with `multi_label` how clear the closest yes or no is."""
    if multi_label:
        return np.abs(2 * probabilities - 1).min(axis=1)
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return best - second


class Outcome(NamedTuple):
    best: np.ndarray  # per document, the code of its likeliest class
    confidence: np.ndarray  # the probability of that class, to the six decimals that are shown
    given: np.ndarray  # (documents, classes): the classes that each document gets


def decide(probabilities: np.ndarray, min_confidence: float = 0.0, multi_label: bool = False) -> Outcome:
    """Every prediction, score and suggestion comes through here, so that they all agree.

    With `multi_label` each class is a yes or no of its own, and the confidence is that all of them are right.
    """
    rows, best = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    if multi_label:
        confidence = np.maximum(probabilities, 1 - probabilities).prod(axis=1).round(6)
        return Outcome(best, confidence, (probabilities > 0.5) & (confidence >= min_confidence)[:, None])
    confidence = probabilities[rows, best].round(6)
    given = np.zeros(probabilities.shape, bool)
    given[rows, best] = confidence >= min_confidence
    return Outcome(best, confidence, given)
