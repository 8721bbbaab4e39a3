"""Where a label is given, and which documents the encoder reads."""

import numpy as np
from scipy.special import expit

from scalecat.learn.multi_label import constants
from scalecat.learn.multi_label.chains import LabelChains
from scalecat.learn.sequel.constants import RESERVE, TOLERANCE
from scalecat.learn.sequel.mixing import ScoredStage
from scalecat.learn.sequel.student import margin_within_budget


def best_cut(model: ScoredStage, chains: LabelChains) -> float:
    """Calibrated probabilities give the best F1 when they are cut at half of that F1."""
    given = expit(model.held) >= (constants.LOWEST_CUT + 0.5) / 2
    if not (total := given.sum() + chains.truth.sum()):
        return 0.5
    return max(float((given & chains.truth).sum() / total), constants.LOWEST_CUT)


def probabilities_of(log_odds: np.ndarray, cut: float, untouched: tuple[float, float]) -> np.ndarray:
    """The cut is moved to 0.5. The order is kept, and so are the probabilities outside `untouched`."""
    low, high = untouched
    return np.interp(expit(log_odds.astype(float)), [0, low, cut, high, 1], [0, low, 0.5, high, 1])


def margins(probabilities: np.ndarray) -> np.ndarray:
    """Near 1 for a document whose labels are all sure. It falls with the number of mistakes to expect."""
    return 1 / (1 + np.minimum(probabilities, 1 - probabilities).sum(axis=1))


def choose_margin(
    student: ScoredStage, teacher: ScoredStage, cut: float, tokens_per_document: float
) -> tuple[float, float]:
    """The margin below which the encoder reads a document, and the share of documents that this is."""
    own, taught = (
        probabilities_of(np.vstack([model.held, model.sample[::RESERVE, 1]]), cut, constants.UNTOUCHED)
        for model in (student, teacher)
    )
    if len(own) == 0:
        return 1.0, 1.0
    mistakes = (np.abs(2 * taught - 1) * ((own >= 0.5) != (taught >= 0.5))).sum(axis=1)
    lost_f1 = mistakes / max(2 * taught.sum(axis=1).mean(), 1e-9)
    return margin_within_budget(margins(own), lost_f1, tokens_per_document, TOLERANCE)
