"""What to label next."""

import warnings

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from scalecat.features.texts import numbered_records
from scalecat.features.views import REDUCED, TERMS, TEXT, Viewer, Views
from scalecat.labels.target_sets import label_lists
from scalecat.learn.base import Learner, Scorer
from scalecat.learn.informative import Candidates, not_redundant
from scalecat.learn.outcome import decide, margins
from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.joins import side_by_side
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.slices import sliced
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings
from scalecat.text.tfidf import Tfidf

CANDIDATES_PER_PICK = 20
MOST_GROUPS = 500  # more picks than this are spread by redundancy alone, since clustering would take long


def representatives(features: Block, margin: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` candidates, least sure first: the most typical of each of `count` groups, none redundant."""
    features, order = unit_rows(features), np.arange(len(margin))
    if count < len(margin) and count <= MOST_GROUPS and features.shape[1]:
        from sklearn.cluster import KMeans  # slow to import, and training does not need it

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # duplicates leave groups empty
            groups = KMeans(count, n_init=1, max_iter=20, random_state=0).fit(features, sample_weight=1.001 - margin)
        typical = np.unique(np.asarray(groups.transform(features)).argmin(axis=0))
        order = np.concatenate([typical, np.delete(order, typical)])
    return np.sort(order[not_redundant(features[order], count)])


def _candidates(
    views: Views, records: pa.Table, score: Scorer, known: np.ndarray, limit: int, multi_label: bool, place: Place
) -> Candidates:
    terms: sparse.csr_matrix = views[TERMS]
    strings: Strings = views[TEXT]
    probabilities, hashes = score(views), hash_strings(strings)
    eligible = np.zeros(len(records), bool)
    eligible[np.unique(hashes, return_index=True)[1]] = True
    eligible &= records["label"].is_null().to_numpy() & ~np.isin(hashes, known) & (np.diff(terms.indptr) > 0)
    sureness = np.where(eligible, margins(probabilities, multi_label), np.inf)
    best = Candidates.of(limit, sureness, np.arange(len(records))).rows
    ids, texts = (column.take(best).to_numpy(zero_copy_only=False) for column in (records["id"], strings))
    return Candidates.of(
        limit, sureness[best], place.start + best, ids, texts, views[REDUCED][best], probabilities[best]
    )


def suggest_among(
    views: Blocks[Views], records: Blocks[pa.Table], learner: Learner, known: np.ndarray, count: int
) -> pa.Table:
    """Id, text, suggested class and confidence of the documents most worth labelling. One pass.

    `records` has the ids and labels. Never offered: a labelled document, a text whose hash is `known`,
    a text without a known term.
    """
    limit = CANDIDATES_PER_PICK * min(count, MOST_GROUPS) + 2 * count
    candidates = sliced(_candidates, len(learner.classes_))
    found = reduce_blocks(
        "suggest", candidates, [views, records], learner.block_scorer(), known, limit, learner.multi_label, PLACE
    )
    ids, texts, features, probabilities = found.columns
    picks = representatives(features, found.sureness, count)
    outcome = decide(probabilities[picks], multi_label=learner.multi_label)
    suggested = pa.array(map(str, learner.classes_[outcome.best]), pa.string())
    return pa.table(
        {
            "id": pa.array(ids[picks], pa.string()),
            "text": pa.array(texts[picks], pa.string()),
            "label": pa.nulls(len(picks), pa.string()),
            "suggested": label_lists(outcome.given, learner.classes_) if learner.multi_label else suggested,
            "confidence": outcome.confidence,
        }
    )


def _as_records(block: tuple[pa.Table | Strings, pa.Table]) -> pa.Table:
    given, numbered = block
    return given if isinstance(given, pa.Table) else numbered.append_column("text", given)


def suggest(tables: Blocks, tfidf: Tfidf, learner: Learner, known: np.ndarray, count: int) -> pa.Table:
    """`suggest_among` for separate stages. The blocks are tables of records, or texts, whose ids are positions."""
    records = side_by_side(tables, numbered_records(tables)).map(_as_records)
    views = records.map(pa.Table.column, "text").map(Viewer(tfidf, learner.reducer_).block_views())
    return suggest_among(views, records, learner, known, count)
