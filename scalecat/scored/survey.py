"""One pass of a model over a corpus. What it brings back does not grow with the number of documents."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from scalecat.features.views import TERMS, TEXT, Views
from scalecat.learn.base import Scorer
from scalecat.learn.informative import Candidates
from scalecat.learn.outcome import decide
from scalecat.linalg.sums import SparseSums
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.slices import sliced
from scalecat.sources.label_sets import names_in, stored_set
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings

FINE_BINS = 100
SAMPLE, MISTAKES, EXCERPT = 1000, 20, 300
EXAMPLES, EXAMPLE_LENGTH = 2, 140
Pair = tuple[str, str]  # a true class and a predicted one
Weigh = Callable[[Strings], Block]
Score = Callable[[Block], np.ndarray]


@dataclass(frozen=True)
class Examples:
    """For each pair of classes, the beginnings of the first few different texts."""

    texts: dict[Pair, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, found: Iterable[tuple[Pair, str]]) -> "Examples":
        texts: dict[Pair, tuple[str, ...]] = {}
        for pair, text in found:
            kept, start = texts.get(pair, ()), text[: EXAMPLE_LENGTH + 1]  # one more, to show that it goes on
            if len(kept) < EXAMPLES and start not in kept:
                texts[pair] = (*kept, start)
        return cls(texts)

    def __add__(self, later: "Examples") -> "Examples":
        return Examples.of((pair, text) for own in (self, later) for pair, texts in own.texts.items() for text in texts)


class Survey(NamedTuple):
    pairs: Counter[Pair]  # labelled documents by true and predicted class, or set of classes
    labelled_bins: np.ndarray  # see `confidence_bins`
    confidences: np.ndarray  # all documents per bin
    predicted: np.ndarray  # all documents per predicted class
    trained_on: int  # labelled documents that the model was trained on
    term_sums: Block  # (terms, classes)
    sample: Candidates  # their tf-idf rows and predicted classes
    mistakes: Candidates  # their ids, excerpts, true and predicted classes
    examples: Examples = Examples()  # of the mistakes; none for sets of classes, whose pairs have no bound


def confidence_bins(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Per bin of confidence: documents, summed confidence, correct predictions. Shape (3, FINE_BINS)."""
    bins = np.minimum((confidence * FINE_BINS).astype(int), FINE_BINS - 1)
    return np.stack([np.bincount(bins, weights, FINE_BINS) for weights in (None, confidence, correct)])


def _survey(
    views: Views,
    records: pa.Table,
    score: Scorer,
    classes: np.ndarray,
    known: np.ndarray,
    multi_label: bool,
    place: Place,
) -> tuple:
    X, rows, hashes = views[TERMS], place.start + np.arange(len(records)), hash_strings(views[TEXT])
    probabilities, truth = score(views), records["label"].to_numpy()
    codes, confidence, given = decide(probabilities, multi_label=multi_label)
    labelled = records["label"].is_valid().to_numpy()
    guesses = classes[codes]
    if multi_label:
        guesses = np.array([stored_set(classes[row]) for row in given], object)
        truth = np.array([label and stored_set(names_in(label)) for label in truth], object)
    right = truth == guesses
    excerpts = pc.utf8_slice_codeunits(views[TEXT], 0, EXCERPT).to_numpy(zero_copy_only=False)
    wrong = labelled & ~right
    wrongness = np.where(wrong, -confidence, np.inf)
    # A hash is as good as a random draw. It is of the row's number, so that copies of a text are drawn one by one.
    draws = hash_strings(pa.array(rows).cast(pa.string())).astype(float)
    return (
        Counter(zip(truth[labelled], guesses[labelled])),
        confidence_bins(confidence[labelled], right[labelled]),
        confidence_bins(confidence, right)[0],
        given.sum(axis=0),
        int((labelled & np.isin(hashes, known)).sum()),
        SparseSums((X.T @ sparse.csr_matrix(given, dtype=X.dtype)).tocsr()),
        Candidates.of(SAMPLE, draws, rows, X, codes),
        Candidates.of(MISTAKES, wrongness, rows, records["id"].to_numpy(), excerpts, truth, guesses),
        Examples() if multi_label else Examples.of(zip(zip(truth[wrong], guesses[wrong]), excerpts[wrong])),
    )


def survey_views(
    views: Blocks[Views],
    records: Blocks[pa.Table],
    score: Scorer,
    classes: list[str],
    known: np.ndarray,
    multi_label: bool = False,
) -> Survey:
    """`records` has the ids and labels. `known` are the hashes of the texts whose labels the model has seen."""
    function, names = sliced(_survey, len(classes)), np.array(classes, object)
    *totals, sums, sample, mistakes, examples = reduce_blocks(
        "evaluate", function, [views, records], score, names, known, multi_label, PLACE
    )
    return Survey._make([*totals, sums.matrix, sample, mistakes, examples])


def _weighed(records: pa.Table, weigh: Weigh) -> Views:
    return {TEXT: records["text"], TERMS: weigh(records["text"])}


def _score_terms(score: Score, views: Views) -> np.ndarray:
    return score(views[TERMS])


def survey(tables: Blocks, weigh: Weigh, score: Score, classes: list[str], known: np.ndarray) -> Survey:
    """`survey_views` for a model's `block_functions`."""
    found = survey_views(tables.map(_weighed, weigh), tables, partial(_score_terms, score), classes, known)
    return found._replace(term_sums=sparse.csr_matrix(found.term_sums).toarray())
