"""What to label next."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from scalecat.learn.base import Learner
from scalecat.learn.informative import Candidates, not_redundant
from scalecat.linalg.products import unit_rows
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.store.hashing import hash_strings
from scalecat.text.tfidf import Tfidf

CANDIDATES_PER_PICK = 20
MOST_GROUPS = 500  # more picks than this are spread by redundancy alone, since clustering would take long


def margins(probabilities: np.ndarray) -> np.ndarray:
    """How far the best class leads the second."""
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return best - second


def representatives(features: Any, margin: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` candidates, least sure first: the most typical of each of `count` groups, none redundant."""
    features, order = unit_rows(features), np.arange(len(margin))
    if count < len(margin) and count <= MOST_GROUPS and features.shape[1]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates leave groups empty
            groups = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(features, sample_weight=1.001 - margin)
        typical = np.unique(groups.transform(features).argmin(axis=0))
        order = np.concatenate([typical, np.delete(order, typical)])
    return np.sort(order[not_redundant(features[order], count)])


def _candidates(
    table: Any, weigh: Callable[..., Any], score: Callable[..., Any], known: np.ndarray, limit: int, place: Place
) -> Candidates:
    if not isinstance(table, pa.Table):
        ids = pa.array(place.start + np.arange(len(table))).cast(pa.string())
        table = pa.table({"id": ids, "text": table, "label": pa.nulls(len(table))})
    terms = weigh(table["text"])
    probabilities, hashes = score(terms), hash_strings(table["text"])
    eligible = np.zeros(len(table), bool)
    eligible[np.unique(hashes, return_index=True)[1]] = True
    eligible &= table["label"].is_null().to_numpy() & ~np.isin(hashes, known) & (np.diff(terms.indptr) > 0)
    sureness = np.where(eligible, margins(probabilities), np.inf)
    best = Candidates.of(limit, sureness, np.arange(len(table))).rows
    ids, texts = (table[name].take(best).to_numpy() for name in ("id", "text"))
    return Candidates.of(limit, sureness[best], place.start + best, ids, texts, terms[best], probabilities[best])


def suggest(tables: Blocks, tfidf: Tfidf, learner: Learner, known: np.ndarray, count: int) -> pa.Table:
    """Id, text, suggested class and confidence of the documents most worth labelling. One pass.

    The blocks are tables of records, or texts alone, whose ids are then their positions.
    Never offered: a labelled document, a text whose hash is `known`, a text without a known term.
    """
    like, limit = tfidf.no_rows(), CANDIDATES_PER_PICK * min(count, MOST_GROUPS) + 2 * count
    scoring = tfidf.block_weights(), learner.block_probabilities(like)
    found = reduce_blocks("suggest", _candidates, [tables], *scoring, known, limit, PLACE)
    ids, texts, terms, probabilities = found.columns
    picks = representatives(learner.block_features(like)(terms), found.sureness, count)
    return pa.table(
        {
            "id": pa.array(ids[picks], pa.string()),
            "text": pa.array(texts[picks], pa.string()),
            "label": pa.nulls(len(picks), pa.string()),
            "suggested": pa.array(map(str, learner.classes_[probabilities[picks].argmax(axis=1)]), pa.string()),
            "confidence": probabilities[picks].max(axis=1).round(6),
        }
    )
