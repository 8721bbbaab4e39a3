"""The part of a large corpus that a fit learns from: a random part, the labelled texts, and what a search finds.

More random documents add no accuracy. What a large corpus does hold is the members of rare classes, and their
look-alikes. Texts are chosen by their hashes, so the choice depends neither on their order nor on the blocks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.base import clone

from scalecat.features.fitting import Features
from scalecat.features.texts import Texts, first_rows, random_numbers, repeated_texts
from scalecat.labels.table import LabelTable
from scalecat.learn.base import Part
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.passes import reduce_blocks
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings, as_strings, text_blocks
from scalecat.text.tfidf import Tfidf

STAGE = "choose documents"
RANDOM_PART = 40_000  # documents
PER_CLASS = 100  # documents, where that is more
MOST_BYTES = 200 * 2**20  # of texts that one step brings to the client
FOUND = 6000  # candidates that a search adds to the working set
SPARE = 2  # candidates for each document that seems to be wanted, where that is more
MOST_FOUND = 30_000
NEGATIVES = 20_000  # random documents that the examples are told from
COMMON = 0.02  # the share of the corpus from which a random part holds enough documents of the wanted classes
FOLDS = 3
WITH_RARE_WORDS = 0.025  # the most that such texts add to the random part, whose shares they must not shift


@dataclass(frozen=True)
class Chosen:
    """Distinct texts on the client, the highest score first, and otherwise in the order of their hashes."""

    hashes: np.ndarray
    texts: Strings
    scores: np.ndarray

    @classmethod
    def of(cls, texts: Strings, scores: np.ndarray | None = None, most: int | None = None) -> "Chosen":
        strings = pa.chunked_array(as_strings(texts)).combine_chunks()
        hashes, firsts = np.unique(hash_strings(strings), return_index=True)
        scores = np.zeros(len(firsts)) if scores is None else scores[firsts]
        order = np.argsort(-scores, kind="stable")[:most]
        return cls(hashes[order], strings.take(firsts[order]), scores[order])

    def among(self, hashes: np.ndarray, invert: bool = False) -> Strings:
        return self.texts.filter(np.isin(self.hashes, hashes, invert=invert))

    def as_source(self) -> Texts:
        strings = text_blocks(self.texts)
        hashes = np.split(self.hashes, strings.offsets[1:-1])
        return Texts(strings, held_blocks(f"hashes-{strings.key}", strings.rows, hashes))


@dataclass(frozen=True)
class WorkingSet:
    sources: list[Texts]
    chance: float = 1.0  # that a text was drawn at random
    distinct: int | None = None  # texts of the corpus, unless the sources hold them all
    candidates: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))  # the hashes that `search` gave

    def part(self, features: Features) -> Part | None:
        if self.distinct is None:
            return None
        return Part(self.distinct, self.chance, np.sort(first_rows(STAGE, features.hashes, self.candidates)))


def working_set(sources: list[Texts], table: LabelTable, tfidf: Tfidf, seed: int, takes_all: bool) -> WorkingSet:
    """A corpus is taken whole if it is hardly larger than the random part, mostly labelled, or of long documents.

    With the class `other`, a large corpus is searched even so, since the learner's own sample would miss rare classes.
    """
    corpus, n_labelled = Texts.joined(sources), len(table.labelled_hashes)
    size = max(RANDOM_PART, PER_CLASS * len(table.classes))
    if len(corpus) <= 1.5 * size:
        return WorkingSet(sources)
    room = _room_for(corpus)
    takes_all = takes_all or size + n_labelled > room
    if takes_all and table.naming.other is None:
        return WorkingSet(sources)
    distinct = len(corpus) - repeated_texts(corpus.hashes).repeats
    if distinct <= max(1.5 * size, 2 * n_labelled):
        return WorkingSet(sources)

    labels = table.exact[(table.exact["code"] >= 0) & (table.exact["name"] != table.naming.other)]
    descriptions = [text for name, text in table.descriptions if str(name) != table.naming.other]
    wanted = np.unique(labels["hash"])[:room] if takes_all else table.entries["hash"].to_numpy()
    chance = min(size, room) / distinct
    parts = reduce_blocks(STAGE, _drawn_in_block, [corpus.strings, corpus.hashes], chance, seed, wanted)
    drawn = Chosen.of(pa.concat_arrays(parts))
    random = Chosen.of(drawn.texts.filter(random_numbers(drawn.hashes, seed) < chance))
    labelled = Chosen.of(drawn.among(wanted))

    candidates = Chosen.of(as_strings([]))
    if table.naming.other is not None:
        examples = labelled.among(labels["hash"].to_numpy()) if len(labels) else as_strings(descriptions)
        candidates = search(corpus, Chosen.of(examples), random, tfidf)
    if takes_all:
        return WorkingSet(sources, 1.0, distinct, candidates.hashes)
    rare = _with_rare_words(corpus, labels, labelled, descriptions, random, tfidf)
    # Only a main source shapes the features. Where nothing was found, a cache can keep them for other labels.
    parts = [random, labelled]
    if len(candidates.texts) or len(rare):
        parts = [Chosen.of(pa.concat_arrays([random.texts, labelled.texts, candidates.texts, rare]))]
    return WorkingSet([part.as_source() for part in parts if len(part.texts)], chance, distinct, candidates.hashes)


def _bytes_of(texts: Strings) -> int:
    return int(texts.nbytes)


def _room_for(corpus: Texts) -> int:
    """How many of its documents the client may hold, judged by three blocks."""
    n_blocks = len(corpus.strings.rows)
    some = corpus.strings.only(sorted({0, n_blocks // 2, n_blocks - 1}))
    return max(1, MOST_BYTES * sum(some.rows) // max(reduce_blocks(STAGE, _bytes_of, [some]), 1))


def _drawn_in_block(texts: Strings, hashes: np.ndarray, chance: float, seed: int, wanted: np.ndarray) -> list[Strings]:
    return [Chosen.of(texts.filter((random_numbers(hashes, seed) < chance) | np.isin(hashes, wanted))).texts]


def _best_in_block(
    texts: Strings, weigh: Callable[[Strings], sparse.csr_matrix], weights: np.ndarray, least: float, most: int
) -> Chosen:
    scores = weigh(texts) @ weights
    return Chosen.of(texts.filter(scores > least), scores[scores > least], most)


def _best_of_both(most: int, left: Chosen, right: Chosen) -> Chosen:
    return Chosen.of(pa.concat_arrays([left.texts, right.texts]), np.append(left.scores, right.scores), most)


def _best_texts(corpus: Texts, tfidf: Tfidf, weights: np.ndarray, least: float, most: int) -> Chosen:
    """The `most` texts whose terms, by these `weights`, score highest above `least`. One pass."""
    score = partial(_best_in_block, weigh=tfidf.block_weights(), weights=weights, least=least, most=most)
    return reduce_blocks("search the corpus", score, [corpus.strings], combine=partial(_best_of_both, most))


def _with_rare_words(
    corpus: Texts, labels: pd.DataFrame, labelled: Chosen, descriptions: list[str], random: Chosen, settings: Tfidf
) -> Strings:
    """More texts with those words of a class that the random part holds too seldom for a vocabulary to keep them.

    The words of a class are those of its description, and those that half of its labelled texts have. If the random
    part has them all, the corpus is not read.
    """
    tfidf = clone(settings).set_params(min_df=1, max_terms=None, ngrams=1)
    n_labelled, places = len(labelled.texts), pd.Index(labelled.hashes).get_indexer(labels["hash"])
    shares = 1 / labels.groupby("code")["hash"].transform("size")
    by_class = sparse.csr_matrix((shares, (labels["code"], places)), (max(labels["code"], default=0) + 1, n_labelled))
    for n_random in (len(random.texts) // 20, len(random.texts)):  # A twentieth of them usually has every word.
        texts = pa.concat_arrays([labelled.texts, random.texts[:n_random], as_strings(descriptions)])
        has_word, first_described = tfidf.fit_transform(texts).sign(), n_labelled + n_random
        keywords = sparse.vstack([by_class @ has_word[:n_labelled] >= 0.5, has_word[first_described:]], "csr")
        is_rare = (keywords.getnnz(axis=0) > 0) & (has_word[n_labelled:first_described].getnnz(axis=0) < 2)
        if not is_rare.any():
            return as_strings([])
    weights = is_rare.astype(np.float32)
    most = int(np.count_nonzero(has_word[:n_labelled] @ weights)) + round(WITH_RARE_WORDS * len(random.texts))
    return _best_texts(corpus, tfidf, weights, 0, most).among(labelled.hashes, invert=True)


def _regression(positives: sparse.csr_matrix, negatives: sparse.csr_matrix) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # slow to import, and a small corpus is not searched

    model = LogisticRegression(class_weight="balanced", solver="liblinear", dual=True, tol=0.1, random_state=0)
    y = np.repeat([1, 0], [positives.shape[0], negatives.shape[0]])
    return model.fit(sparse.vstack([positives, negatives], format="csr"), y).coef_[0].astype(np.float32)


def _share_in_scope(examples: sparse.csr_matrix, negatives: sparse.csr_matrix) -> float:
    """Roughly: twice the share of the negatives that score above the middle one of the held-out examples."""
    ranks, folds = [], np.arange(examples.shape[0]) % FOLDS
    for fold in np.unique(folds) if len(folds) > 1 else ():
        weights = _regression(examples[folds != fold], negatives[::2])
        ranks += np.mean(negatives[1::2] @ weights > (examples[folds == fold] @ weights)[:, None], axis=1).tolist()
    return 2 * float(np.median(ranks)) if ranks else 0.0


def search(corpus: Texts, examples: Chosen, random: Chosen, settings: Tfidf) -> Chosen:
    """The texts most like the `examples`, or none where such texts are common. One pass scores every text.

    A regression tells the examples from random documents. It does not learn from its own candidates, which would draw
    it to the look-alikes. What is left out counts as out of scope, so the more seem to be wanted, the more are kept.
    """
    nothing, n_examples = Chosen.of(as_strings([])), len(examples.texts)
    if n_examples == 0:
        return nothing
    negatives = random.among(examples.hashes, invert=True)[:NEGATIVES]
    tfidf = clone(settings).set_params(min_df=1, max_terms=None)
    X = tfidf.fit_transform(pa.concat_arrays([examples.texts, negatives]))
    share = _share_in_scope(X[:n_examples], X[n_examples:])
    if share > COMMON:
        return nothing
    weights = _regression(X[:n_examples], X[n_examples:])
    most = min(max(FOUND, round(SPARE * share * len(corpus))), MOST_FOUND, _room_for(corpus))
    least = np.quantile(X[n_examples:] @ weights, max(0, 1 - 4 * most / len(corpus)))  # Hopeless texts are not carried.
    return _best_texts(corpus, tfidf, weights, float(least), most)
