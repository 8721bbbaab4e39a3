"""One pass of a model over a corpus. What it brings back does not grow with the number of documents."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.learn.informative import Candidates
from scalecat.learn.outcome import decide
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings

FINE_BINS = 100
SAMPLE, MISTAKES, EXCERPT = 1000, 20, 300
Weigh = Callable[[Strings], Block]
Score = Callable[[Block], np.ndarray]


class Survey(NamedTuple):
    pairs: Counter[tuple[str, str]]  # labelled documents by true and predicted class
    labelled_bins: np.ndarray  # see `confidence_bins`
    confidences: np.ndarray  # all documents per bin
    predicted: np.ndarray  # all documents per predicted class
    trained_on: int  # labelled documents that the model was trained on
    term_sums: np.ndarray  # (terms, classes)
    sample: Candidates  # their tf-idf rows and predicted classes
    mistakes: Candidates  # their ids, excerpts, true and predicted classes


def confidence_bins(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Per bin of confidence: documents, summed confidence, correct predictions. Shape (3, FINE_BINS)."""
    bins = np.minimum((confidence * FINE_BINS).astype(int), FINE_BINS - 1)
    return np.stack([np.bincount(bins, weights, FINE_BINS) for weights in (None, confidence, correct)])


def _survey(
    records: pa.Table, weigh: Weigh, score: Score, classes: np.ndarray, known: np.ndarray, place: Place
) -> tuple:
    X, rows, hashes = weigh(records["text"]), place.start + np.arange(len(records)), hash_strings(records["text"])
    probabilities, truth = score(X), records["label"].to_numpy()
    codes, confidence, _ = decide(probabilities)
    labelled = records["label"].is_valid().to_numpy()
    guesses, right = classes[codes], truth == classes[codes]
    excerpts = pc.utf8_slice_codeunits(records["text"], 0, EXCERPT).to_numpy()
    wrongness = np.where(labelled & ~right, -confidence, np.inf)
    return (
        Counter(zip(truth[labelled], guesses[labelled])),
        confidence_bins(confidence[labelled], right[labelled]),
        confidence_bins(confidence, right)[0],
        np.bincount(codes, minlength=len(classes)),
        int((labelled & np.isin(hashes, known)).sum()),
        X.T @ (codes[:, None] == np.arange(len(classes))).astype(X.dtype),
        Candidates.of(SAMPLE, hashes.astype(float), rows, X, codes),  # a hash is as good as a random draw
        Candidates.of(MISTAKES, wrongness, rows, records["id"].to_numpy(), excerpts, truth, guesses),
    )


def survey(tables: Blocks, weigh: Weigh, score: Score, classes: list[str], known: np.ndarray) -> Survey:
    """`known` are the hashes of the texts whose labels the model has seen."""
    return Survey(*reduce_blocks("evaluate", _survey, [tables], weigh, score, np.array(classes, object), known, PLACE))
