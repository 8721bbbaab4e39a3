"""What each constant of the default learner earns: it is switched off, and the same draws are fitted again.

The seeds are those for choosing settings. Pools and test sets are cut to a few thousand documents.
"""

import argparse
import warnings
from dataclasses import replace
from unittest.mock import patch

import numpy as np

from benchmarks import corpora
from benchmarks.few_labels import Features, show
from scalecat.learn.sequel import constants
from scalecat.scored.metrics import calibration_error
from scalecat.scored.survey import confidence_bins

LABELS = {"20ng": (40, 200), "r8": (16, 80), "webkb": (4, 12), "imdb": (12, 200), "spam": (12, 200)}
POOL, TEST = 5000, 2500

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
    "PATIENCE": np.inf,
    "FOCUS": 0.0,
    "EVEN": 0.0,  # and with it DOUBT_IF_UNEVEN and ROUNDS_AT_LABEL_SHARES
    "DOUBT_IF_EVEN": 0.0,
    "FLOOR": 0.0,
    "TINY_SAMPLE": 0,
    "DOUBTS": (0.0001,),
    "SHARPER_PENALTY": 0.0,
    "SOFTER_PENALTY": 0.0,
}


def small(name: str) -> Features:
    split, generator = corpora.SPLITS[name](100), np.random.default_rng(100)
    pool, test = generator.permutation(len(split.labels))[:POOL], generator.permutation(len(split.test_labels))[:TEST]
    texts, labels = split.texts[pool], split.labels[pool]
    return Features(
        replace(
            split, texts=texts, labels=labels, test_texts=split.test_texts[test], test_labels=split.test_labels[test]
        )
    )


def measure(data: Features, y: np.ndarray) -> tuple[float, float]:
    """Accuracy and calibration error, in points."""
    model = data.fit(y)
    probabilities = model.predict_proba(data.rows[1])
    right = model.classes_[probabilities.argmax(axis=1)] == data.split.test_labels
    return 100 * right.mean(), 100 * calibration_error(confidence_bins(probabilities.max(axis=1), right))


def main(names: list[str], seeds: range) -> None:
    cells = []
    for corpus, (fewest, usual) in LABELS.items():
        data = small(corpus)
        for count, equal in ((fewest, True), (usual, False), (usual, True)):
            cells.append([(data, data.split.draw(count, seed, equal)) for seed in seeds])

    def all_cells() -> np.ndarray:
        return np.array([np.mean([measure(*draw) for draw in cell], axis=0) for cell in cells])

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
    main(args.names, range(100, 100 + args.seeds))
