"""The terms that occur in most documents, found exactly and in bounded memory."""

import numpy as np
import pyarrow as pa

from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.shuffle import Tally
from scalecat.runtime.tally import KEYS_PER_TASK, tally
from scalecat.text.counts import Counted, columns_of, spell

STAGE = "vocabulary"


def _frequencies(counted: Counted) -> Tally:
    order = np.argsort(counted["hashes"])
    return counted["hashes"][order], counted["frequency"][order]


def most_frequent(counted: Blocks, limit: int | None, min_df: int, budget: int = KEYS_PER_TASK) -> Tally:
    """Hashes and document frequencies, most frequent first; the hash breaks ties."""
    found = tally(STAGE, _frequencies, counted.select("hashes", "frequency"), min_df, limit, budget)
    return found.keys, found.counts


Spelt = tuple[np.ndarray, pa.Array]


def _spellings(counted: Counted, vocabulary: np.ndarray) -> Spelt:
    columns = columns_of(counted["hashes"], vocabulary)
    known = np.flatnonzero(columns >= 0)
    return columns[known], spell(counted, known)


def _union(left: Spelt, right: Spelt) -> Spelt:
    new = ~np.isin(right[0], left[0])
    return np.concatenate([left[0], right[0][new]]), pa.concat_arrays([left[1], right[1].filter(new)])


def spellings(counted: Blocks, vocabulary: np.ndarray) -> np.ndarray:
    """The text of each term of the vocabulary."""
    blocks = counted.select("hashes", "spelling", "spelling_ends", "parts")
    columns, terms = reduce_blocks(STAGE, _spellings, [blocks], vocabulary, combine=_union)
    return terms.take(np.argsort(columns)).to_numpy(zero_copy_only=False)
