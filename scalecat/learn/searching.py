"""Searching a whole pile for the likely members of rare classes, and for the strangers that look like them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import clone

from scalecat.features.texts import Texts
from scalecat.features.working_set import Chosen, as_array
from scalecat.runtime.passes import reduce_blocks
from scalecat.text.documents import Strings
from scalecat.text.tfidf import Tfidf

CANDIDATES = 30_000  # that a pass brings to the client, which then searches among them
FOUND = 6000
HAY = 20_000  # random documents that the members are told from
COMMON = 0.02  # the share of the pile from which a random part holds enough members
FOLDS = 3


@dataclass(frozen=True)
class Best:
    """The texts with the highest scores, the best first."""

    scores: np.ndarray
    hashes: np.ndarray
    texts: Strings


def _best(scores: np.ndarray, hashes: np.ndarray, texts: Strings) -> Best:
    firsts = np.unique(hashes, return_index=True)[1]
    rows = firsts[np.argsort(-scores[firsts], kind="stable")[:CANDIDATES]]
    return Best(scores[rows], hashes[rows], as_array(texts.take(rows)))


def _of_both(left: Best, right: Best) -> Best:
    texts = pa.concat_arrays([left.texts, right.texts])
    return _best(np.append(left.scores, right.scores), np.append(left.hashes, right.hashes), texts)


def _in_block(
    texts: Strings, hashes: np.ndarray, weigh: Callable[[Strings], sparse.csr_matrix], weights: np.ndarray, least: float
) -> Best:
    scores = weigh(texts) @ weights
    rows = np.flatnonzero(scores > least)
    return _best(scores[rows], hashes[rows], texts.take(rows))


def _weights(members: sparse.csr_matrix, hay: sparse.csr_matrix) -> np.ndarray:
    from sklearn.linear_model import LogisticRegression  # slow to import, and a small pile is not searched

    model = LogisticRegression(class_weight="balanced", solver="liblinear", dual=True, tol=0.1, random_state=0)
    y = np.repeat([1, 0], [members.shape[0], hay.shape[0]])
    return model.fit(sparse.vstack([members, hay], format="csr"), y).coef_[0].astype(np.float32)


def _share_of_members(labelled: sparse.csr_matrix, hay: sparse.csr_matrix) -> float:
    """Roughly: twice the share of the hay that scores above the middle one of the held-out labels."""
    ranks, folds = [], np.arange(labelled.shape[0]) % FOLDS
    for fold in np.unique(folds) if len(folds) > 1 else ():
        weights = _weights(labelled[folds != fold], hay[::2])
        ranks += np.mean(hay[1::2] @ weights > (labelled[folds == fold] @ weights)[:, None], axis=1).tolist()
    return 2 * float(np.median(ranks)) if ranks else 0.0


def search(pile: Texts, members: Chosen, random: Chosen, settings: Tfidf) -> Best | None:
    """None where the `members`' classes are common enough without. Two passes, in which workers score every text.

    A regression tells the members from random documents. Its best finds join the members, a few more each time.
    """
    hay_texts = random.texts.take(np.flatnonzero(~np.isin(random.hashes, members.hashes))[:HAY])
    tfidf = clone(settings).set_params(min_df=1, max_terms=None)
    known = members.texts
    for sweep in range(2):
        X = tfidf.fit_transform(pa.concat_arrays([known, hay_texts]))
        labelled, hay = X[: len(members.texts)], X[len(known) :]
        if sweep == 0 and (share := _share_of_members(labelled, hay)) > COMMON:
            return None
        weights = _weights(X[: len(known)], hay)
        least = np.quantile(hay @ weights, max(0, 1 - 4 * CANDIDATES / len(pile)))  # spares carrying hopeless texts
        score = partial(_in_block, weigh=tfidf.block_weights(), weights=weights, least=float(least))
        best = reduce_blocks("search the pile", score, [pile.strings, pile.hashes], combine=_of_both)
        if len(best.scores) == 0:
            return None
        # No more join than there seem to be, or a class of fifty would drift to its look-alikes.
        joining = int(np.clip(share * len(pile) / (4 - 2 * sweep), len(members.texts), FOUND / 2))
        known = pa.concat_arrays([members.texts, best.texts[:joining]])
    X = tfidf.fit_transform(pa.concat_arrays([known, hay_texts, best.texts]))
    weights = _weights(X[: len(known)], X[len(known) : len(known) + len(hay_texts)])
    scores = X[-len(best.texts) :] @ weights
    rows = np.argsort(-scores, kind="stable")[:FOUND]
    return Best(scores[rows], best.hashes[rows], best.texts.take(rows))
