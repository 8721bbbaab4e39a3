"""What each constant of the default learner earns: it is switched off, and the same draws are fitted again.

The seeds are those for choosing settings, and the fits are those of `cells`: on words, and with the encoders.
"""

import argparse
import warnings
from unittest.mock import patch

import dask
import numpy as np

from benchmarks.cells import CELLS
from benchmarks.few_labels import show
from benchmarks.vectors import remembered_vectors
from scalecat.learn.sequel import constants

USED = ("r8", "r8 equal", "spam", "banking+", "trec+", "sst2+")

# The value under which a constant has no effect, or its special case is gone.
OFF = {
    "PREFIXES": (),
    "INTERCEPT": 1.0,
    "LABEL_WEIGHT": 1.0,
    "SMOOTHING": 0.01,
    "DISCOUNT": 0.0,
    "SHRINKAGE": 0.0,
    "PRIOR_MIX": dict.fromkeys(constants.PRIOR_MIX, 1.0),
    "MIX_PENALTY": 0.0,
    "SCALE_PENALTY": 0.0,
    "BIAS_PENALTY": 0.0,
    "SHARPEN": 1.0,
    "FOCUS": 0.0,
    "EVEN": 0.0,  # and with it DOUBT_IF_UNEVEN and ROUNDS_AT_LABEL_SHARES
    "DOUBT_IF_EVEN": 0.0,
    "FLOOR": 0.0,
    "TINY_SAMPLE": 0,
    "DOUBTS": (0.0001,),
    "SHARPER_PENALTY": 0.0,
    "SOFTER_PENALTY": 0.0,
    "WORDS_IN_GRAPH": 0.0,
    "SHARING": 0.0,
    "STUDENT_LABEL_WEIGHT": 1.0,
    "NAMES_EVIDENCE": -np.inf,
    "GAIN_OF_ANOTHER": 0.0,
}


def main(names: list[str], seeds: range) -> None:
    def all_cells() -> np.ndarray:
        return np.array([np.mean([CELLS[name](seed) for seed in seeds], axis=0) for name in USED])

    usual = all_cells()
    show("switched off", "accuracy, mean", "worst cell", "calibration error, mean", "worst cell")
    for name in names:
        with patch.object(constants, name, OFF[name]):
            accuracy, error = (all_cells() - usual).T
        show(name, *(f"{change:+.2f}" for change in (accuracy.mean(), accuracy.min(), error.mean(), error.max())))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(OFF))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with dask.config.set(scheduler="sync"), remembered_vectors():
        main(args.names, range(100, 100 + args.seeds))
