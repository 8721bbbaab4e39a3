import numpy as np
import pytest

from scalecat.learn.sequel import constants
from scalecat.learn.sequel.calibration import Calibrated, choose_threshold
from scalecat.learn.sequel.model import Model, Stage


def test_the_encoders_read_their_share_of_the_corpus_and_not_of_a_sample_that_favours_doubtful_rows():
    first = np.linspace(0.5, 1, 1000)
    probabilities = np.column_stack([first, 1 - first])
    model = Calibrated(Model(Stage(np.zeros((1, 2), np.float32)), ()), probabilities[:0], probabilities)
    weights = np.where(first < 0.75, 0.01, 1)
    threshold = choose_threshold(model, model, np.repeat(weights, constants.RESERVE), 0.1, 0.1, 0.005)
    is_read = model.model.margins(probabilities) < threshold.margin
    assert np.average(is_read, weights=weights) == pytest.approx(threshold.share, abs=0.005)
