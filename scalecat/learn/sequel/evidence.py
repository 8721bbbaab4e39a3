"""What the client holds while it learns: the labelled rows, and a bounded sample of the pool."""

from dataclasses import dataclass

import numpy as np
import xxhash
from scipy import sparse

from scalecat.features.views import TERMS
from scalecat.learn.base import Training
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.chains import Chains
from scalecat.learn.sequel.stage import Rows
from scalecat.runtime.passes import take_rows


@dataclass(frozen=True)
class Evidence:
    labelled: Rows
    positions: np.ndarray  # of those rows among the training's labels
    chains: Chains
    sample: Rows


def _originals(terms: sparse.csr_matrix) -> np.ndarray:
    """For each row, the first that equals it. Rows without a term are not copies of one another."""
    terms, firsts = terms.sorted_indices(), dict[int, int]()
    originals = np.arange(terms.shape[0])
    for row in np.flatnonzero(np.diff(terms.indptr)):
        own = slice(terms.indptr[row], terms.indptr[row + 1])
        content = xxhash.xxh3_128_intdigest(terms.indices[own].tobytes() + terms.data[own].round(5).tobytes())
        originals[row] = firsts.setdefault(content, int(row))
    return originals


def gather_evidence(training: Training, prefixes: tuple[int, ...], generator: np.random.Generator) -> Evidence:
    """One pass. A label that is given several times to the same terms counts once."""
    taken = np.unique(training.rows)
    ranks = np.sort(generator.choice(training.pool_size, min(constants.SAMPLE, training.pool_size), replace=False))
    sample = ranks + np.searchsorted(taken - np.arange(len(taken)), ranks, side="right")
    found = take_rows("sample", [view.blocks for view in training.views.values()], np.append(training.rows, sample))
    rows = Rows.of(dict(zip(training.views, found)), prefixes)

    originals = _originals(rows[TERMS][: len(training.rows)])
    kept = np.sort(np.unique(np.column_stack([originals, training.codes]), axis=0, return_index=True)[1])
    chains = Chains(training.codes[kept], np.searchsorted(kept, originals[kept]), generator)
    return Evidence(rows.take(kept), kept, chains, rows.take(slice(len(training.rows), None)))
