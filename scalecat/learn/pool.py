"""What reaches the client from the pool: one bounded sample, and sums over all of it."""

from typing import Any, NamedTuple

import numpy as np

from scalecat.learn.base import Training
from scalecat.learn.scores import Rows, Stage, softmax
from scalecat.linalg.products import dense, prepared, transposed_times
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.workspace import remembered

SAMPLE = 4000
CONFIDENT = 0.9


class PoolSums(NamedTuple):
    """Each view summed per chain and class, a document counting by its probability of that class."""

    terms: Any  # (terms, chains * classes)
    dense: np.ndarray  # (dense columns, chains * classes)
    sizes: np.ndarray  # (chains * classes,)
    gram: np.ndarray  # of the dense view
    documents: int
    confident: int


def pool_mask(labelled: np.ndarray, place: Place, n_rows: int) -> np.ndarray:
    """Which rows of a block have no label."""
    start, stop = np.searchsorted(labelled, [place.start, place.start + n_rows])
    mask = np.ones(n_rows, bool)
    mask[labelled[start:stop] - place.start] = False
    return mask


def block_sums(terms: Any, features: Any, teacher: Stage, labelled: np.ndarray, place: Place) -> tuple[Any, ...]:
    rows = Rows.of(terms, features)
    in_pool = pool_mask(labelled, place, len(rows))
    probabilities = softmax(teacher.scores(rows))
    probabilities[~in_pool] = 0
    soft = probabilities.reshape(len(rows), teacher.bias.size)
    view = rows.dense if in_pool.all() else rows.dense[in_pool]
    return (
        transposed_times(rows.terms, prepared(soft, rows.terms)),
        rows.dense.T @ soft,
        soft.sum(axis=0, dtype=np.float64),
        view.T @ view,
        int(in_pool.sum()),
        int((probabilities[:, 0] >= CONFIDENT).sum()),
    )


def label_pool(training: Training, teacher: Stage, stage: str) -> PoolSums:
    """One pass, in which `teacher` gives every document of the pool a soft label."""
    inputs = [training.terms.blocks, training.features.blocks]

    def sums() -> tuple[Any, ...]:
        terms, *rest = reduce_blocks(stage, block_sums, inputs, teacher.for_many_blocks(), training.rows, PLACE)
        return dense(terms), *rest

    return PoolSums(*remembered(stage, inputs[1], (vars(teacher), training.rows), sums))


def labelled_and_sample(training: Training, generator: np.random.Generator) -> tuple[Rows, Rows]:
    """The labelled rows and a uniform sample of the pool. One pass."""
    labelled = training.rows
    ranks = np.sort(generator.choice(training.pool_size, min(SAMPLE, training.pool_size), replace=False))
    sample = ranks + np.searchsorted(labelled - np.arange(len(labelled)), ranks, side="right")
    inputs = [training.terms.blocks, training.features.blocks]
    rows = Rows.of(*take_rows("sample", inputs, np.concatenate([labelled, sample])))
    return rows[: len(labelled)], rows[len(labelled) :]
