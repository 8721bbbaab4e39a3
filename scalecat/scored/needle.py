"""The members of one class, which may be rare."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from scalecat.errors import ScalecatError
from scalecat.features.views import TERMS, TEXT, Views
from scalecat.learn.base import Learner, Scorer
from scalecat.learn.informative import Candidates
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.slices import sliced
from scalecat.sources.records import listed
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Strings


def class_code(classes: Sequence[object] | np.ndarray, name: object) -> int:
    names = list(map(str, classes))
    if str(name) not in names:
        raise ScalecatError(f"The model has no class {str(name)!r}. Name one of {listed(names)}.")
    return names.index(str(name))


def _log_odds(probabilities: np.ndarray, code: int, multi_label: bool) -> np.ndarray:
    """A probability next to 1 has lost its digits. The sum of the other classes' has not."""
    own = probabilities[:, code].astype(float)
    rest = 1 - own if multi_label else np.delete(probabilities, code, axis=1).sum(axis=1, dtype=float)
    tiny = np.finfo(float).tiny
    return np.log(own + tiny) - np.log(rest + tiny)


def _distinct(found: Candidates) -> Candidates:
    """The first of each text. The first column holds the texts' hashes."""
    first = np.sort(np.unique(np.asarray(found.columns[0]), return_index=True)[1])
    return Candidates(found.limit, found.sureness[first], found.rows[first], tuple(c[first] for c in found.columns))


def _merge(left: Candidates, right: Candidates) -> Candidates:
    both = _distinct(Candidates(2 * left.limit, left.sureness, left.rows, left.columns) + right)
    return Candidates.of(left.limit, both.sureness, both.rows, *both.columns)


def _likeliest(
    views: Views,
    records: pa.Table,
    score: Scorer,
    code: int,
    multi_label: bool,
    known: np.ndarray,
    count: int,
    place: Place,
) -> Candidates:
    terms: sparse.csr_matrix = views[TERMS]
    strings: Strings = views[TEXT]
    probabilities, hashes = score(views), hash_strings(strings)
    unlabeled = records["label"].is_null().to_numpy() & ~np.isin(hashes, known)
    rows = np.flatnonzero(unlabeled & (np.diff(terms.indptr) > 0))
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    best = Candidates.of(count, -_log_odds(probabilities[rows], code, multi_label), rows)
    rows = best.rows
    ids, texts = (column.take(rows).to_numpy(zero_copy_only=False) for column in (records["id"], strings))
    return Candidates(count, best.sureness, place.start + rows, (hashes[rows], ids, texts, probabilities[rows, code]))


def likeliest_members(
    views: Blocks[Views], records: Blocks[pa.Table], learner: Learner, known: np.ndarray, count: int, name: object
) -> pa.Table:
    """A sheet of the `count` unlabeled texts likeliest to be of the class `name`, the likeliest first. One pass.

    The confidence is the probability of that class. A repeated text is offered once.
    """
    code = class_code(learner.classes_, name)
    arguments = learner.block_scorer(), code, learner.multi_label, known, count, PLACE
    function = sliced(_likeliest, len(learner.classes_), _merge)
    _, ids, texts, chances = reduce_blocks("suggest", function, [views, records], *arguments, combine=_merge).columns
    suggested = pa.array([[str(name)]], pa.list_(pa.string())) if learner.multi_label else pa.array([str(name)])
    return pa.table(
        {
            "id": pa.array(ids, pa.string()),
            "text": pa.array(texts, pa.string()),
            "label": pa.nulls(len(ids), pa.string()),
            "suggested": suggested.take(np.zeros(len(ids), int)),
            "confidence": np.round(np.asarray(chances, float), 6),
        }
    )
