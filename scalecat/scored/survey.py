"""What `evaluate` and its report need to know of a scored corpus: counts, scores, and typical documents."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse, stats

from scalecat.features.views import TERMS
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.learn.informative import Candidates
from scalecat.linalg.products import SparseSums
from scalecat.runtime.passes import add
from scalecat.scored.pile import ScoredBlock, most_specific, parents_of
from scalecat.sources.label_sets import is_set, names_in, stored_set

FINE_BINS = 100  # of confidence
BINS = 10  # of the calibration error
MAPPED = 1000  # documents
MISTAKES = 20  # the most confident ones
EXAMPLES = 2  # of each confusion
TYPICAL = 3  # documents of each class
EXAMPLE_LENGTH = 140  # characters
RESAMPLES = 500
LEVEL = 0.9  # of the intervals
SURE = 0.8  # Above this probability typical documents are picked at random, since the very surest are much alike.
Pair = tuple[str, str]  # a true label and a predicted one


def lowest_of_each(priorities: np.ndarray, keys: np.ndarray, limit: int) -> np.ndarray:
    """The places of the `limit` lowest finite priorities, in that order. Each key is taken once."""
    order = np.argsort(priorities, kind="stable")[: np.isfinite(priorities).sum()]
    return order[np.sort(np.unique(keys[order], return_index=True)[1])[:limit]]


@dataclass(frozen=True)
class PrioritySample:
    """The documents at `lowest_of_each`. The sum of two blocks' samples is the sample of both."""

    limit: int
    priorities: np.ndarray
    keys: np.ndarray
    columns: dict[str, np.ndarray]

    def __add__(self, later: "PrioritySample") -> "PrioritySample":
        priorities, keys = np.append(self.priorities, later.priorities), np.append(self.keys, later.keys)
        at = lowest_of_each(priorities, keys, self.limit)
        columns = {name: np.concatenate([column, later.columns[name]])[at] for name, column in self.columns.items()}
        return PrioritySample(self.limit, priorities[at], keys[at], columns)


def classes_in(label: str) -> list[str]:
    """The classes of a stored label, which is one name or a set of them."""
    return names_in(label) if is_set(label) else [label]


@dataclass(frozen=True)
class Examples:
    """For each pair of classes, the beginnings of the first few different texts."""

    texts: dict[Pair, tuple[str, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, mistakes: Iterable[tuple[Pair, str]]) -> "Examples":
        texts: dict[Pair, tuple[str, ...]] = {}
        for pair, text in mistakes:
            kept, start = texts.get(pair, ()), text[: EXAMPLE_LENGTH + 1]  # one more, to show that it goes on
            if len(kept) < EXAMPLES and start not in kept:
                texts[pair] = (*kept, start)
        return cls(texts)

    def __add__(self, later: "Examples") -> "Examples":
        both = chain(self.texts.items(), later.texts.items())
        return Examples.of((pair, text) for pair, texts in both for text in texts)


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
    """A question for the scored corpus, whose records have the labels to score against."""
    X, truth, labelled = block.views[TERMS], block.records["label"].to_numpy(), block.has_label
    names, multi_label = np.array(block.predictor.names, object), block.predictor.classes.multi_label
    codes, confidence, predicted = block.outcome
    guesses, parents, is_missing = names[codes], set(parents_of(block.predictor.names)), block.answers.is_missing
    if multi_label:
        guesses = np.array([stored_set(names[row]) for row in predicted], object)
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
        predicted.sum(axis=0),
        int((labelled & block.is_trained_on).sum()),
        SparseSums((X.T @ sparse.csr_matrix(predicted, dtype=X.dtype)).tocsr()),
        Candidates.of(MAPPED, np.where(is_missing, np.inf, block.random_numbers()), block.rows, X, codes),
        Candidates.of(MISTAKES, -confidence[wrong], block.rows[wrong], *mistakes),
        Examples() if multi_label else Examples.of(zip(zip(truth[wrong], guesses[wrong]), mistakes[1])),
        int(is_missing.sum()),
        int(is_vague.sum()),
    )


def coarse(bins: np.ndarray) -> np.ndarray:
    return bins.reshape(*bins.shape[:-1], BINS, -1).sum(axis=-1)


def calibration_error(bins: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over ten bins weighted by their documents."""
    documents, confidence, correct = coarse(bins)
    return float(np.abs(confidence - correct).sum() / documents.sum())


def class_matrix(labels: Iterable[str], names: list[str]) -> sparse.csr_matrix:
    """Which of the `names` each stored label holds. Shape (names, labels)."""
    position = {name: at for at, name in enumerate(names)}
    codes = [[position[name] for name in classes_in(label) if name in position] for label in labels]
    starts = np.cumsum([0, *map(len, codes)])
    return sparse.csr_matrix((np.ones(starts[-1]), list(chain(*codes)), starts), (len(codes), len(names))).T.tocsr()


def _micro_and_macro(hits: np.ndarray, mentions: np.ndarray) -> tuple[float, float]:
    """F1 from each class's hits and its true plus predicted documents. A class that has neither is left out."""
    seen = mentions > 0
    if not seen.any():
        return 0.0, 0.0
    return float(2 * hits.sum() / mentions.sum()), float(np.mean(2 * hits[seen] / mentions[seen]))


def _against_labels(pairs: Counter[Pair]) -> dict[str, Any]:
    """One label is a set of one. `accuracy` is the share of documents whose whole set is right."""
    ordered = sorted(pairs)
    counts, total = np.array([pairs[pair] for pair in ordered]), pairs.total()
    # `(no answer)` is no class, so it has no F1 to lower or raise the mean.
    names = sorted({name for pair in ordered for label in pair for name in classes_in(label)} - {NO_ANSWER})
    true, predicted = (class_matrix(labels, names) for labels in zip(*ordered))
    both, either = true.multiply(predicted), true + predicted
    hits, sizes, guesses = both @ counts, true @ counts, predicted @ counts
    micro, macro = _micro_and_macro(hits, sizes + guesses)

    random = np.random.default_rng(0)
    draws = (random.multinomial(total, counts / total) for _ in range(RESAMPLES))
    spread = [_micro_and_macro(both @ draw, either @ draw) for draw in draws]
    micro_interval, macro_interval = np.quantile(spread, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=0).T.tolist()
    right = sum(count for (truth, guess), count in pairs.items() if truth == guess)
    return {
        **({"micro_f1": micro, "micro_f1_interval": micro_interval} if is_set(ordered[0][1]) else {}),
        "accuracy": right / total,
        "accuracy_interval": list(map(float, stats.binomtest(right, total).proportion_ci(LEVEL, "wilson"))),
        "macro_f1": macro,
        "macro_f1_interval": macro_interval,
        "classes": {
            name: {
                "documents": int(sizes[i]),
                "precision": float(hits[i] / guesses[i]) if guesses[i] else None,
                "recall": float(hits[i] / sizes[i]) if sizes[i] else None,
                "f1": float(2 * hits[i] / (sizes[i] + guesses[i])),
            }
            for i, name in enumerate(names)
        },
    }


def scores(surveyed: Survey, classes: list[str]) -> dict[str, Any]:
    """Intervals are at 90%: Wilson's for accuracy, and a bootstrap for F1."""
    documents = int(surveyed.confidences.sum())
    shares = dict(zip(classes, (surveyed.predicted / documents).tolist()))
    result = {"documents": documents, "labelled": surveyed.pairs.total(), "predicted_shares": shares}
    if surveyed.no_answer:
        shares[NO_ANSWER] = surveyed.no_answer / documents
        result["no_answer"] = surveyed.no_answer
    if surveyed.only_parent:
        result["only_parent"] = surveyed.only_parent
    if surveyed.pairs:
        result |= _against_labels(surveyed.pairs)
        result["calibration_error"] = calibration_error(surveyed.labelled_bins)
    return result


def typical(block: ScoredBlock) -> dict[str, PrioritySample]:
    """A question for the scored corpus: a few different texts of each predicted class."""
    samples, random = {}, block.random_numbers(salt=1)
    for code, name in enumerate(block.predictor.names):
        members = np.flatnonzero(block.outcome.given[:, code])
        probabilities = block.probabilities[members, code]
        priorities = np.where(probabilities >= SURE, random[members], 2 - probabilities)
        best = lowest_of_each(priorities, block.hashes[members], TYPICAL)
        at = members[best]
        samples[name] = PrioritySample(TYPICAL, priorities[best], block.hashes[at], {"text": block.excerpts(at)})
    return samples
