"""A learner sees each text once. With its copies as a weight, figures about texts become ones about documents."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from scalecat.features.texts import Texts, first_rows, random_numbers, repeated_texts
from scalecat.features.views import TERMS, Views
from scalecat.labels.classes import Label
from scalecat.labels.table import LabelTable
from scalecat.labels.targets import codes_of
from scalecat.learn.sequel.calibration import Z_90
from scalecat.linalg.products import unit_rows
from scalecat.runtime.passes import take_rows
from scalecat.store.declared import Summary
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings, as_strings

SCORED = 1000  # repeated texts that stand for all of them
MANY = 0.02  # the share of the pool from which copies make the shares of texts differ from those of documents
COMMON = 0.01  # the share of the pool from which one text's copies are right or wrong together
MOST_UNCHECKED = 0.15  # the share of the pool that such texts may hold if there is to be an estimate
MUCH_REPEATED = 0.005  # the share of the documents from which one text is worth a question of its own
FEWEST_OF_BOILERPLATE = 20  # copies. In a small corpus, a few people write the same by chance
LIKE_A_CLASS = 0.2  # the tf-idf cosine with the mean of a class's examples
LIKE_AN_EXAMPLE = 0.7  # and with a single one, since a class may hold many subjects
MOST_EXAMPLES = 200  # of each class


def is_much_repeated(copies: np.ndarray, documents: float, fewest: int = FEWEST_OF_BOILERPLATE) -> np.ndarray:
    return copies >= max(fewest, MUCH_REPEATED * documents)


def resembles(terms: sparse.csr_matrix, examples: sparse.csr_matrix, codes: np.ndarray) -> np.ndarray:
    """Which tf-idf rows are like one of the `examples`, or like a class. `codes` are the examples' classes."""
    terms, examples = unit_rows(terms), unit_rows(examples)
    in_class = sparse.csr_matrix((np.ones(len(codes), examples.dtype), (codes, np.arange(len(codes)))))
    to_class = (terms @ unit_rows(in_class @ examples).T).max(axis=1).toarray().ravel()
    to_example = (terms @ examples.T).max(axis=1).toarray().ravel()
    return (to_class >= LIKE_A_CLASS) | (to_example >= LIKE_AN_EXAMPLE)


@dataclass(frozen=True)
class Repeats:
    """The pool's copies of earlier texts: the commonest texts, and a sample of the rest."""

    texts: Strings
    sample_weight: np.ndarray  # how many documents each stands for, beside the one that the learner has seen
    copies: np.ndarray  # how many of those have this very text
    is_labelled: np.ndarray
    votes: np.ndarray  # (texts, classes): the share of a text's labels that each class has
    pool: float  # documents
    table: LabelTable

    @classmethod
    def of(cls, texts: Texts, table: LabelTable, n_documents: int) -> "Repeats":
        """Priority sampling by the number of copies. Three passes over the hashes, and one over some texts."""
        hashes, counts, n_repeats = repeated_texts(texts.hashes)
        labelled = table.exact.groupby("hash")["row"].nunique()
        copies = counts - labelled.reindex(hashes, fill_value=1).to_numpy()  # A labelled document is not in the pool.
        priorities = copies / random_numbers(hashes)
        order = np.argsort(-priorities, kind="stable")[: np.count_nonzero(copies)]
        threshold = priorities[order[SCORED]] if len(order) > SCORED else 0
        hashes, copies = hashes[order[:SCORED]], copies[order[:SCORED]]
        weights = copies.astype(float)
        if (is_sampled := copies < threshold).any():  # These also stand for texts too rare to be listed.
            in_pool = n_repeats - (labelled - 1).sum()
            weights[is_sampled] = (in_pool - weights[~is_sampled].sum()) / is_sampled.sum()

        labels = table.exact[table.exact["hash"].isin(hashes) & (table.exact["code"] >= 0)]
        votes = np.zeros((len(hashes), len(table.classes)))
        places = pd.Index(hashes).get_indexer(labels["hash"])
        np.add.at(votes, (places, labels["code"]), 1 / labelled[labels["hash"]].to_numpy())
        rows = first_rows("find repeats", texts.hashes, hashes)
        (strings,) = take_rows("find repeats", [texts.strings], rows, partial(np.asarray, dtype=object))
        is_labelled = np.isin(hashes, labelled.index)
        return cls(as_strings(strings), weights, copies, is_labelled, votes, n_documents - int(labelled.sum()), table)

    @property
    def are_many(self) -> bool:
        return bool(self.sample_weight.sum() >= MANY * self.pool > 0)

    def boilerplate(self, texts: Texts, view: Callable[[Strings], Views]) -> np.ndarray:
        """The hashes of the much-repeated texts that no label or description resembles, such as "[removed]"."""
        hashes, exact = hash_strings(self.texts), self.table.exact
        is_unlabeled = ~np.isin(hashes, self.table.entries["hash"])
        at = np.flatnonzero(is_much_repeated(self.copies + 1, self.pool) & is_unlabeled)
        exact = exact[exact["code"] >= 0].groupby("code").head(MOST_EXAMPLES)
        if len(at) == 0 or len(exact) == 0:  # Without a person's labels there is too little to compare with.
            return hashes[:0]
        rows = exact["row"].to_numpy()
        (examples,) = take_rows("find repeats", [texts.strings], rows, partial(np.asarray, dtype=object))
        examples = as_strings([*examples, *(text for _, text in self.table.descriptions)])
        described = codes_of([name for name, _ in self.table.descriptions], self.table.classes)
        codes = np.append(exact["code"], described).astype(int)
        return hashes[at[~resembles(view(self.texts.take(at))[TERMS], view(examples)[TERMS], codes)]]

    def _class_sizes(self, scores: np.ndarray) -> np.ndarray:
        """How many of the copies each class has. Where a person has labelled a text, that holds for its copies."""
        return self.sample_weight @ np.where(self.is_labelled[:, None], self.votes, scores)

    def shares_of_texts(self, shares: np.ndarray, scores: np.ndarray) -> dict[Label, float]:
        """The classes' shares of the pool's distinct texts, from their known `shares` of its documents."""
        sizes = np.maximum(shares * self.pool - self._class_sizes(scores), 1)
        shares = sizes / max(self.pool - self.sample_weight.sum(), 1)
        # The copies may contradict the shares, and the texts cannot make up for more than all of themselves.
        shares /= np.maximum(1, (shares if self.table.naming.multi_label else np.nansum(shares)) / 0.99)
        return {name: share for name, share in zip(self.table.classes.tolist(), shares.tolist()) if not np.isnan(share)}

    def about_documents(self, summary: Summary, scores: np.ndarray, is_missing: np.ndarray) -> Summary:
        """The shares and the estimate of a fit's `summary`, counting every copy of a text.

        The texts that `is_missing` marks have no answer. They have a share of their own, and the estimate is of the
        other documents.
        """
        n_missing = float(self.sample_weight[is_missing].sum() + (is_missing & ~self.is_labelled).sum())
        pool = max(self.pool - n_missing, 0)
        answers = replace(self, sample_weight=np.where(is_missing, 0, self.sample_weight), pool=pool)
        n_texts = max(pool - answers.sample_weight.sum(), 0)
        sizes = n_texts * np.array(list(summary["class_shares"].values())) + answers._class_sizes(scores)
        figures: Summary = {"class_shares": dict(zip(summary["class_shares"], (sizes / self.pool).tolist()))}
        if is_missing.any():
            figures["no_answer_share"] = 1 - pool / self.pool
        if pool and (estimate := summary["accuracy_estimate"]):
            largest = (sizes + list(summary["classes"].values())).max() / (summary["documents"] - n_missing)
            figures |= answers._estimate(estimate | {"largest_class": float(largest)}, scores.argmax(axis=1))
        return figures

    def _estimate(self, estimate: Summary, predicted: np.ndarray) -> Summary:
        """The copies of a labelled text are known to be right or wrong. Those of another common one may be either."""
        shares = self.sample_weight / self.pool
        is_unchecked = ~self.is_labelled & (self.copies >= COMMON * self.pool)
        unchecked, labelled = shares[is_unchecked].sum(), shares[self.is_labelled].sum()
        if unchecked > MOST_UNCHECKED:
            reason = f"{unchecked:.0%} of the pool are copies of a few texts that have no label"
            return {"accuracy_estimate": None, "no_estimate_because": reason}
        right = shares @ self.votes[np.arange(len(shares)), predicted]
        accuracy, rest = estimate["accuracy"], 1 - labelled - unchecked
        lumpiness = (shares * self.copies / self.pool) @ (~self.is_labelled & ~is_unchecked)
        by_chance = Z_90 * np.sqrt(accuracy * (1 - accuracy) * lumpiness)
        down, up = (np.hypot(rest * (estimate[end] - accuracy), by_chance) for end in ("low", "high"))
        figures = {
            "accuracy": right + (rest + unchecked) * accuracy,
            "low": max(0, right + rest * accuracy - down),
            "high": min(1, right + rest * accuracy + up + unchecked),
            "labels_only": labelled + (1 - labelled) * estimate["labels_only"],
        }
        return {"accuracy_estimate": estimate | {key: float(value) for key, value in figures.items()}}
