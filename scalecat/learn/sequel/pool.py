"""A round's pass: workers label the whole pool, and only sums reach the client."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from scalecat.features.views import Views, together
from scalecat.learn.base import Training, pool_mask
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.linalg.products import dense, prepared, transposed_times
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.runtime.workspace import remembered

CONFIDENT = 0.9  # only for the count that is shown


@dataclass(frozen=True)
class LabelledPool:
    """The pool as a stage labelled it. A document counts towards a class by its probability of that class."""

    sums: dict[str, np.ndarray]  # per view: (columns, chains * classes)
    grams: dict[str, np.ndarray]  # per dense view
    sizes: np.ndarray  # (chains * classes,)
    documents: int
    confident: int
    sample: np.ndarray  # the sample's probabilities: (sample, chains, classes)


def _block_sums(views: Views, prefixes: tuple[int, ...], stage: Stage, labelled: np.ndarray, place: Place) -> tuple:
    rows = Rows.of(views, prefixes)
    in_pool = pool_mask(labelled, place, len(rows))
    probabilities = softmax(stage.scores(rows))
    probabilities[~in_pool] = 0
    soft = probabilities.reshape(len(rows), stage.bias.size)
    sums, grams = {}, {}
    for name, view in rows.views.items():
        sums[name] = transposed_times(view, prepared(soft, view))
        if not sparse.issparse(view):
            own = view if in_pool.all() else view[in_pool]
            grams[name] = own.T @ own
    confident = int((probabilities[:, 0] >= CONFIDENT).sum())
    return sums, grams, soft.sum(axis=0, dtype=np.float64), int(in_pool.sum()), confident


def label_pool(
    name: str, training: Training, evidence: Evidence, prefixes: tuple[int, ...], stage: Stage
) -> LabelledPool:
    """One pass, in which `stage` gives every document of the pool a soft label."""
    views = together({view: matrix.blocks for view, matrix in training.views.items()})

    def run() -> tuple:
        sums, *rest = reduce_blocks(name, _block_sums, [views], prefixes, stage.for_many_blocks(), training.rows, PLACE)
        return {view: dense(total) for view, total in sums.items()}, *rest

    sums, grams, sizes, documents, confident = remembered(name, views, (vars(stage), training.rows), run)
    return LabelledPool(sums, grams, sizes, documents, confident, softmax(stage.scores(evidence.sample)))
