"""What `evaluate` and its report need to know of a scored pile."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from scalecat.features.views import TERMS
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.learn.informative import Candidates
from scalecat.linalg.sums import SparseSums
from scalecat.runtime.passes import add
from scalecat.scored.levels import most_specific, parents_of
from scalecat.scored.pile import ScoredBlock
from scalecat.sources.label_sets import names_in, stored_set

FINE_BINS = 100
SAMPLE, MISTAKES = 1000, 20
EXAMPLES, EXAMPLE_LENGTH = 2, 140
Pair = tuple[str, str]  # a true class and a predicted one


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


@dataclass(frozen=True)
class Survey:
    pairs: Counter[Pair]  # labelled documents by true and predicted class, or set of classes
    labelled_bins: np.ndarray  # see `confidence_bins`
    confidences: np.ndarray  # all documents per bin
    predicted: np.ndarray  # all documents per predicted class
    trained_on: int  # labelled documents that the model was trained on
    term_sums: SparseSums  # (terms, classes)
    sample: Candidates  # their tf-idf rows and predicted classes
    mistakes: Candidates  # their ids, excerpts, true and predicted classes
    examples: Examples = Examples()  # of the mistakes; none for sets of classes, whose pairs have no bound
    no_answer: int = 0  # of all documents
    only_parent: int = 0  # labelled documents that are left out, since their label stops above the classes

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(**add(vars(self), vars(later)))


def confidence_bins(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Per bin of confidence: documents, summed confidence, correct predictions. Shape (3, FINE_BINS)."""
    bins = np.minimum((confidence * FINE_BINS).astype(int), FINE_BINS - 1)
    return np.stack([np.bincount(bins, weights, FINE_BINS) for weights in (None, confidence, correct)])


def _as_set(names: list[str], parents: set[str]) -> str:
    return stored_set(name for name in names if name not in parents or name in most_specific(names))


def survey(block: ScoredBlock) -> Survey:
    """A question for the scored pile, whose records have the labels to score against."""
    X, truth, labelled = block.views[TERMS], block.records["label"].to_numpy(), block.has_label
    names, multi_label = np.array(block.predictor.names, object), block.predictor.classes.multi_label
    codes, confidence, given = block.outcome
    guesses, parents, is_missing = names[codes], set(parents_of(block.predictor.names)), block.answers.is_missing
    if multi_label:
        guesses = np.array([stored_set(names[row]) for row in given], object)
        truth = np.array([label and _as_set(names_in(label), parents) for label in truth], object)
    guesses[is_missing] = stored_set([NO_ANSWER]) if multi_label else NO_ANSWER
    right, confidence = truth == guesses, np.where(is_missing, 0, confidence)
    is_vague = np.zeros(len(block), bool)
    if parents:
        is_vague[labelled] = [not parents.isdisjoint(names_in(label)) for label in truth[labelled]]
    # A document that has a class and gets none is a mistake. To tell that a non-answer is one is too easy to count.
    labelled = labelled & ~is_vague & ~(is_missing & right)
    wrong = np.flatnonzero(labelled & ~right)
    mistakes = block.ids(wrong), block.excerpts(wrong), truth[wrong], guesses[wrong]
    return Survey(
        Counter(zip(truth[labelled], guesses[labelled])),
        confidence_bins(confidence[labelled], right[labelled]),
        confidence_bins(confidence, right)[0],
        given.sum(axis=0),
        int((labelled & block.is_trained_on).sum()),
        SparseSums((X.T @ sparse.csr_matrix(given, dtype=X.dtype)).tocsr()),
        Candidates.of(SAMPLE, np.where(is_missing, np.inf, block.random_numbers()), block.rows, X, codes),
        Candidates.of(MISTAKES, -confidence[wrong], block.rows[wrong], *mistakes),
        Examples() if multi_label else Examples.of(zip(zip(truth[wrong], guesses[wrong]), mistakes[1])),
        int(is_missing.sum()),
        int(is_vague.sum()),
    )
