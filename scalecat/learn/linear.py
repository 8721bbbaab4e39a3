"""The labels-only baseline."""

from functools import partial

import numpy as np

from scalecat.features.views import REDUCED, Views
from scalecat.learn.base import Learner, Scorer, Training
from scalecat.learn.outcome import softmax
from scalecat.linalg.products import unit_rows
from scalecat.reduce.base import Reducer
from scalecat.runtime.passes import take_rows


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
        (features,) = take_rows("labels", [training.views[REDUCED].blocks], training.rows)
        self.weights_ = np.zeros((features.shape[1], len(self.classes_)), features.dtype)
        self.bias_ = np.zeros(len(self.classes_))
        used = np.flatnonzero(np.asarray(abs(features).sum(axis=0)))  # the others' weights stay zero
        if len(used):
            from sklearn.linear_model import LogisticRegression  # slow to import, and only this method needs it

            model = LogisticRegression(C=self.C, class_weight="balanced", max_iter=1000)
            model.fit(unit_rows(features[:, used]), training.codes)
            # With two classes scikit-learn scores only the second.
            self.weights_[used, -len(model.coef_) :] = model.coef_.T
            self.bias_[-len(model.coef_) :] = model.intercept_

    def _scorer(self) -> Scorer:
        return partial(_score, self.weights_, self.bias_)
