"""What a model's probabilities are worth by an audit: for each class, a line from its log odds to the true ones."""

import numpy as np
from scipy.special import expit, logit

KNOTS = np.array([0, 0.001, 0.004, 0.015, 0.04, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])  # probabilities
LOG_ODDS = logit(np.clip(KNOTS, 0.0003, 0.997))


def knot_sums(probabilities: np.ndarray, groups: np.ndarray, size: int) -> np.ndarray:
    """A histogram of shape (groups, classes, knots), in which a document is shared between its two nearest knots.

    It gives the sum over a group of any smooth function of the probability, without another pass.
    """
    width = probabilities.shape[1]
    place = np.interp(probabilities, KNOTS, np.arange(len(KNOTS)))
    below = np.minimum(place.astype(int), len(KNOTS) - 2)
    cells = ((groups[:, None] * width + np.arange(width)) * len(KNOTS) + below).ravel()
    above, length = (place - below).ravel(), size * width * len(KNOTS)
    return (np.bincount(cells, 1 - above, length) + np.bincount(cells + 1, above, length)).reshape(size, width, -1)


def _lines(members: np.ndarray, documents: np.ndarray, usual: np.ndarray, doubts: tuple[float, float]) -> np.ndarray:
    """Logistic regressions on the knots' log odds, one per row of the histograms, drawn towards the `usual` line."""
    design, pull = np.column_stack([np.ones(len(KNOTS)), LOG_ODDS]), 1 / np.square(doubts)
    lines = np.tile(usual, (len(members), 1))
    for _ in range(25):
        chances = expit(lines @ design.T)
        gradient = (members - documents * chances) @ design - pull * (lines - usual)
        curvature = np.einsum("kj,ja,jb->kab", documents * chances * (1 - chances), design, design) + np.diag(pull)
        step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
        lines += step / np.maximum(1, np.abs(step @ design.T).max(axis=1, keepdims=True) / 2)  # long steps overshoot
    return lines


def row_knots(probabilities: np.ndarray) -> np.ndarray:
    """The histogram in which each row is a group."""
    return knot_sums(probabilities, np.arange(len(probabilities)), len(probabilities))


def recalibrated(rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each class's true log odds at the knots. `rows` are the audit's `row_knots`."""
    members, documents = (rows * truth[..., None]).sum(axis=0), rows.sum(axis=0)
    (common,) = _lines(members.sum(axis=0)[None], documents.sum(axis=0)[None], np.array([0.0, 1.0]), (2, 1))
    lines = _lines(members, documents, common, (0.8, 0.2))
    return lines[:, :1] + lines[:, 1:] * LOG_ODDS
