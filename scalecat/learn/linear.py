"""The labels-only baseline."""

from functools import partial

import numpy as np
from scipy import sparse

from scalecat.features.views import REDUCED, Views
from scalecat.learn.base import HeldOut, Learner, Scorer, Training, first_copies, flat_where_blank
from scalecat.learn.outcome import softmax
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.reduce.base import Reducer
from scalecat.runtime.passes import take_rows

FOLDS = 4
ENOUGH_HELD_OUT = 4000  # labels, after which no further fold is fitted


def _score(weights: np.ndarray, bias: np.ndarray, views: Views) -> np.ndarray:
    return softmax(unit_rows(views[REDUCED]) @ weights + bias)


class LabelsOnly(Learner):
    """Logistic regression with balanced classes, on unit-length rows of the labelled documents alone.

    Parameters
    ----------
    reducer : "pca", a scalecat reducer, or None
    C : float
        Inverse strength of the regularisation.
    """

    stored = ("weights_", "bias_")

    def __init__(self, reducer: Reducer | str | None = None, C: float = 100.0) -> None:
        self.reducer = reducer
        self.C = C

    def _fit(self, training: Training) -> None:
        (features,) = take_rows("labels", [training.views[REDUCED].blocks], training.labels.rows)
        self.weights_, self.bias_ = self._regression(features, training.labels.codes)
        self.held_out_ = self._cross_validated(features, training.labels.codes)

    def _regression(self, features: Block, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weights and biases. A class without a label gets the probability 0."""
        weights, present = np.zeros((features.shape[1], len(self.classes_)), features.dtype), np.unique(codes)
        bias = np.where(np.isin(np.arange(len(self.classes_)), present), 0, -np.inf)
        used = np.flatnonzero(np.asarray(abs(features).sum(axis=0)))  # the others' weights stay zero
        if len(used) and len(present) > 1:
            from sklearn.linear_model import LogisticRegression  # slow to import, and only this method needs it

            model = LogisticRegression(C=self.C, class_weight="balanced", max_iter=1000)
            model.fit(unit_rows(features[:, used]), codes)
            scored = present[-len(model.coef_) :]  # with two classes scikit-learn scores only the second
            weights[np.ix_(used, scored)], bias[scored] = model.coef_.T, model.intercept_
        return weights, bias

    def _cross_validated(self, features: Block, codes: np.ndarray) -> HeldOut:
        """Each class is spread evenly over the folds. Copies share a fold, or one would give the other away."""
        folds = np.empty(len(codes), int)
        folds[np.lexsort((np.random.default_rng(0).random(len(codes)), codes))] = np.arange(len(codes)) % FOLDS
        folds = folds[first_copies(sparse.csr_matrix(features))]
        probabilities, is_held = np.zeros((len(codes), len(self.classes_)), np.float32), np.zeros(len(codes), bool)
        for fold in np.unique(folds):
            held, seen = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(seen) and is_held.sum() < ENOUGH_HELD_OUT:
                scores = _score(*self._regression(features[seen], codes[seen]), {REDUCED: features[held]})
                probabilities[held], is_held[held] = flat_where_blank(scores, features[held]), True
        return HeldOut(np.flatnonzero(is_held), probabilities[is_held])

    def _scorer(self) -> Scorer:
        return partial(_score, self.weights_, self.bias_)
