"""What `evaluate` and its report need to know of a scored corpus: counts, scores, and typical documents."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse, stats

from scalecat.features.views import TERMS
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.linalg.products import SparseSums
from scalecat.runtime.passes import add
from scalecat.scored.pile import ScoredBlock, classes_in, most_specific, parents_of
from scalecat.scored.priority_sample import PrioritySample
from scalecat.sources.label_sets import is_set, names_in, stored_set
from scalecat.store.declared import Summary

FINE_BINS = 100  # of confidence
BINS = 10  # of the calibration error
MAPPED = 1000  # documents
MISTAKES = 20  # the most confident ones
EXAMPLES = 2  # of each confusion
TYPICAL = 3  # documents of each class
RESAMPLES = 500
LEVEL = 0.9  # of the intervals
SURE = 0.8  # Above this probability typical documents are picked at random, since the very surest are much alike.
Pair = tuple[str, str]  # a true label and a predicted one


@dataclass(frozen=True)
class Survey:
    pairs: Counter[Pair]  # labelled documents by true and predicted class, or set of classes
    labelled_bins: np.ndarray  # see `confidence_bins`
    confidences: np.ndarray  # all documents per bin
    predicted: np.ndarray  # all documents per predicted class
    trained_on: int  # labelled documents that the model was trained on
    term_sums: SparseSums  # (terms, classes)
    sample: PrioritySample  # for the map, with their tf-idf `weights` and the `code` of their likeliest class
    typical: PrioritySample  # by that `code`
    mistakes: PrioritySample  # with their `truth` and the model's `guess`
    examples: PrioritySample  # by `truth` and `guess`; none for sets of classes, whose pairs have no bound
    no_answer: int  # of all documents
    only_parent: int  # labelled documents that are left out, since their label stops above the classes

    def __add__(self, later: "Survey") -> "Survey":
        return Survey(**add(vars(self), vars(later)))


def confidence_bins(confidence: np.ndarray, correct: np.ndarray) -> np.ndarray:
    """Per bin of confidence: documents, summed confidence, correct predictions. Shape (3, FINE_BINS)."""
    bins = np.minimum((confidence * FINE_BINS).astype(int), FINE_BINS - 1)
    return np.stack([np.bincount(bins, weights, FINE_BINS) for weights in (None, confidence, correct)])


def survey(block: ScoredBlock) -> Survey:
    """A question for the scored corpus, whose records have the labels to score against."""
    X, truth, labelled = block.views[TERMS], block.records["label"].to_numpy(), block.has_label
    names, multi_label = np.array(block.predictor.names, object), block.predictor.classes.multi_label
    codes, confidence, predicted = block.outcome
    guesses, parents, is_missing = names[codes], set(parents_of(block.predictor.names)), block.answers.is_missing
    if multi_label:
        guesses = np.array([stored_set(names[row]) for row in predicted], object)
        truth = np.array([label and stored_set(most_specific(names_in(label), parents)) for label in truth], object)
    guesses[is_missing] = stored_set([NO_ANSWER]) if multi_label else NO_ANSWER
    right, confidence = truth == guesses, np.where(is_missing, 0, confidence)
    is_vague = np.zeros(len(block), bool)
    if parents:
        is_vague[labelled] = [not parents.isdisjoint(names_in(label)) for label in truth[labelled]]
    # A document that has a class and gets none is a mistake. To tell that a non-answer is one is too easy to count.
    labelled = labelled & ~is_vague & ~(is_missing & right)
    is_wrong = labelled & ~right
    probability = block.probabilities.max(axis=1)
    typicality = np.where(probability >= SURE, block.random_numbers(salt=1), 2 - probability)
    sample = partial(block.sample, text=block.excerpts, code=codes, truth=truth, guess=guesses)
    return Survey(
        pairs=Counter(zip(truth[labelled], guesses[labelled])),
        labelled_bins=confidence_bins(confidence[labelled], right[labelled]),
        confidences=confidence_bins(confidence, right)[0],
        predicted=predicted.sum(axis=0),
        trained_on=int((labelled & block.is_trained_on).sum()),
        term_sums=SparseSums((X.T @ sparse.csr_matrix(predicted, dtype=X.dtype)).tocsr()),
        sample=sample(MAPPED, np.where(is_missing, np.inf, block.random_numbers()), key=block.rows, weights=X),
        typical=sample(TYPICAL, np.where(predicted.any(axis=1), typicality, np.inf), ["code"]),
        mistakes=sample(MISTAKES, np.where(is_wrong, -confidence, np.inf), key=block.rows),
        examples=sample(0 if multi_label else EXAMPLES, np.where(is_wrong, block.rows, np.inf), ["truth", "guess"]),
        no_answer=int(is_missing.sum()),
        only_parent=int(is_vague.sum()),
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


def _against_labels(pairs: Counter[Pair]) -> Summary:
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


def scores(surveyed: Survey, classes: list[str]) -> Summary:
    """Intervals are at 90%: Wilson's for accuracy, and a bootstrap for F1."""
    documents = int(surveyed.confidences.sum())
    shares = dict(zip(classes, (surveyed.predicted / documents).tolist()))
    result: Summary = {"documents": documents, "labelled": surveyed.pairs.total(), "predicted_shares": shares}
    if surveyed.no_answer:
        shares[NO_ANSWER] = surveyed.no_answer / documents
        result["no_answer"] = surveyed.no_answer
    if surveyed.only_parent:
        result["only_parent"] = surveyed.only_parent
    if surveyed.pairs:
        result |= _against_labels(surveyed.pairs)
        result["calibration_error"] = calibration_error(surveyed.labelled_bins)
    return result
