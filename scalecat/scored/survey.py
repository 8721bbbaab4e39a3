"""What `evaluate` and its report need of a scored corpus: scores, typical documents, and which of two models is better.

Two models are judged on the same documents, so only their disagreements add noise.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, compress

import numpy as np
import pandas as pd
from scipy import sparse, stats

from scalecat.errors import unwarned
from scalecat.features.views import TERMS
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.linalg.products import SparseSums
from scalecat.runtime.passes import add
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.audit.estimates import FEWEST, Estimate, WeightedRows, Z, divide, estimate_total, step_among
from scalecat.scored.audit.sample import FEWER_ERRORS, AuditSample, HeldOut
from scalecat.scored.counts import Counting, Tallies
from scalecat.scored.pile import Predictor, ScoredBlock, classes_in, most_specific, parents_of
from scalecat.sources.label_sets import is_set, names_in, shown, stored_set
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
CHANGES = 10  # changed answers that are shown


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


def estimate_difference(sample: WeightedRows, gains: sparse.csr_matrix, among: sparse.csr_matrix) -> Estimate:
    """The mean of paired `gains`, which are 1, 0 or -1. Both matrices have a row for each figure.

    The variance allows for one more gain and one more loss (Bonett and Price, 2012), since a sample may show none.
    """
    weights, spreads = sample
    total = among @ weights
    mean = divide(gains @ weights, total)
    variance = abs(gains) @ spreads - 2 * mean * (gains @ spreads) + mean**2 * (among @ spreads)
    step = step_among(sample, np.ravel(abs(gains).sum(axis=0)) > 0)
    margin = Z * divide(np.sqrt(np.maximum(variance, 0) + 2 * step**2), total)
    return Estimate(mean, np.maximum(mean - margin, -1), np.minimum(mean + margin, 1))


def _worse_classes(rows: pd.DataFrame, sample: WeightedRows) -> list[Summary]:
    """Those whose recall or F1 fell. The clearest loss of recall comes first."""
    names = sorted({name for label in rows["truth"] for name in classes_in(label)} - {NO_ANSWER})
    truth, new, old = (class_matrix(rows[side], names) for side in ("truth", "new", "old"))
    change = estimate_difference(sample, truth.multiply(new - old), truth)
    table = pd.DataFrame({"label": names, "difference": change.value, "low": change.low, "high": change.high})
    f1, members = [], truth @ sample.weights
    for prefix, predicted in ("", new), ("old_", old):
        hits, claimed = truth.multiply(predicted) @ sample.weights, predicted @ sample.weights
        table[f"{prefix}recall"] = hits / members
        table[f"{prefix}precision"] = pd.Series(divide(hits, claimed), dtype=object).where(claimed > 0, None)
        f1.append(2 * hits / (members + claimed))
    return table[(change.value < 0) | (f1[0] < f1[1])].sort_values(["high", "label"]).to_dict("records")


def _paired_scores(rows: pd.DataFrame, unknown: float) -> Summary:
    """The interval allows any outcome for `unknown` more documents."""
    sample = WeightedRows(rows["weight"].to_numpy(float), rows["spread"].to_numpy(float))
    is_right = {side: (rows[side] == rows["truth"]).to_numpy(int) for side in ("new", "old")}
    accuracy = {side: float(np.average(right, weights=sample.weights)) for side, right in is_right.items()}
    gains, everything = sparse.csr_matrix(is_right["new"] - is_right["old"]), sparse.csr_matrix(np.ones(len(rows)))
    difference, low, high = (float(part[0]) for part in estimate_difference(sample, gains, everything))
    # Held-out answers are a little worse than the model's own.
    high += np.average(rows["new_held_out"], weights=sample.weights) * FEWER_ERRORS * (1 - accuracy["new"])
    low -= np.average(rows["old_held_out"], weights=sample.weights) * FEWER_ERRORS * (1 - accuracy["old"])
    unknown /= unknown + sample.weights.sum()
    return {
        "difference": difference,
        "low": max(float(low - unknown * (1 + low)), -1),
        "high": min(float(high + unknown * (1 - high)), 1),
        "accuracy": accuracy["new"],
        "old_accuracy": accuracy["old"],
        "worse": _worse_classes(rows, sample),
    }


@dataclass(frozen=True)
class Comparing:
    """A comparison in two steps, like `Counting`. It goes by the audit if there is one, and else by the labels."""

    counting: Counting  # of the new model. Its predictor has the old one as `against`
    old_learnt: HeldOut | None

    @classmethod
    def of(cls, counting: Counting, old_held_out: Mapping[str, np.ndarray] | None) -> "Comparing":
        audit, old = counting.audit, counting.predictor.against
        return cls(counting, HeldOut.of(audit, old, old_held_out) if audit and old else None)

    @property
    def predictor(self) -> Predictor:
        return self.counting.predictor

    def tally(self, block: ScoredBlock) -> dict[str, object]:
        """A question for the scored corpus. A row's `key` is its label, or in an audit the hash of its text."""
        is_trained_on = block.is_trained_on | block.against.is_trained_on
        audit, learnt = self.counting.audit, self.counting.learnt
        if audit and learnt and self.old_learnt:
            hashes = np.array([entry.text_hash for entry in audit.entries], np.uint64)
            is_judged = np.isin(block.hashes, hashes) & ~audit.coverage.is_new(block.rows)
            new, old = learnt.fair_answers(block), self.old_learnt.fair_answers(block.against)
            keys, limit = block.hashes, len(hashes)
        else:
            is_judged = block.has_label & ~is_trained_on
            new, old = block.predicted, block.against.predicted
            keys, limit = block.records["label"].to_numpy(), CHANGES
        new, old = self.predictor.comparable(new, old)
        at = np.flatnonzero(is_judged)
        # Changed answers that have a label are shown before any that have none.
        priorities = np.where(new != old, block.hashes / 2.0**64 + ~is_judged, np.inf)
        return {
            "answers": Counter(zip(keys[at].tolist(), new[at], old[at])),
            "examples": block.sample(limit, priorities, text=block.excerpts, label=keys, old=old, new=new),
            "changed": int((new != old).sum()),
            "trained_on": int(is_trained_on.sum()),
        }

    def _truth(self, labels: Iterable[Sequence[str]]) -> list[str]:
        """Stored sets like those of `Predictor.comparable`. A parent that another label lies within is dropped."""
        shared_name, parents = cache(self.predictor.shared_name), set(parents_of(self.predictor.names))
        return [stored_set(map(shared_name, most_specific(names, parents))) for names in labels]

    def _labelled_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """As in `survey`, a label that stops at a parent is left out."""
        parents = set(parents_of(self.predictor.names))
        rows["truth"] = self._truth(map(classes_in, rows["key"]))
        rows = rows[np.array([parents.isdisjoint(classes_in(label)) for label in rows["truth"]], bool)]
        return rows.assign(weight=rows["documents"], spread=rows["documents"], new_held_out=False, old_held_out=False)

    def _audited_rows(self, rows: pd.DataFrame, sample: AuditSample, trained_on: int) -> tuple[pd.DataFrame, float]:
        """The rows that can judge both models, and how many documents are left without a judge."""
        assert self.old_learnt and self.predictor.against
        hashes, learnt = sample.hashes, self.old_learnt
        is_held_out = np.isin(hashes, learnt.hashes[learnt.is_held_out])
        is_flattered = np.isin(hashes, self.predictor.against.trained_hashes) & ~is_held_out
        is_flattered |= sample.is_unjudged
        weighted = WeightedRows(sample.pool_weights, sample.for_counts.spreads)
        # Rows that were learnt from the sheet itself stand for more documents than the models were trained on.
        unknown = max(0.0, float(estimate_total(weighted, is_flattered, is_flattered).low) - trained_on)
        audited = pd.DataFrame(
            {
                "key": hashes,
                "truth": self._truth(list(compress(sample.classes, row)) for row in sample.for_counts.truth),
                "weight": weighted.weights,
                "spread": weighted.spreads,
                "new_held_out": sample.is_learnt,
                "old_held_out": is_held_out,
            }
        )
        rows = rows.astype({"key": np.uint64})
        # Copies of a text share its weight, since a column may give them different answers.
        rows["part"] = rows["documents"] / rows.groupby("key")["documents"].transform("sum")
        rows = rows.merge(audited[~is_flattered & (weighted.weights > 0)], on="key")
        return rows.assign(weight=rows["weight"] * rows["part"], spread=rows["spread"] * rows["part"]), unknown

    def figures(self, tallies: Mapping, counted: Tallies, audited: Summary | None) -> Summary:
        """What `evaluate --json` prints under `against`. The difference is None if no label can judge both models.

        `counted` and `audited` are the tallies of the count, and its scores by the audit.
        """
        answers = [(*answer, documents) for answer, documents in sorted(tallies["answers"].items())]
        rows = pd.DataFrame(answers, columns=["key", "new", "old", "documents"], dtype=object)
        rows = rows.astype({"documents": int})
        if audited:
            with unwarned():  # The count has warned of the sheets already.
                rows, unknown = self._audited_rows(rows, self.counting.sample(counted), tallies["trained_on"])
        else:
            rows, unknown = self._labelled_rows(rows), 0
        # To tell that a non-answer is one is too easy to count.
        rows = rows[(rows[["truth", "new", "old"]] != stored_set([NO_ANSWER])).any(axis=1)]
        documents = int(rows["key"].nunique() if audited else rows["documents"].sum())
        scores: Summary = dict.fromkeys(("difference", "low", "high", "accuracy", "old_accuracy")) | {"worse": []}
        if documents >= (FEWEST if audited else 1) and unknown <= rows["weight"].sum() / 2:
            scores = _paired_scores(rows, unknown + (audited["not_covered"] if audited else 0))

        truth = dict(zip(rows["key"].tolist(), map(shown, rows["truth"])))
        fields = zip(*(tallies["examples"][name][:CHANGES].tolist() for name in ("id", "text", "label", "old", "new")))
        examples = [
            {"id": id_, "text": text, "label": truth.get(key), "old": shown(old), "new": shown(new)}
            for id_, text, key, old, new in fields
        ]
        sizes = {"documents": documents, "changed": tallies["changed"], "trained_on": tallies["trained_on"]}
        return scores | sizes | {"examples": examples}
