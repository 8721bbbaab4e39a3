"""Ids that occur more than once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scalecat.errors import warn
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.shuffle import Tally
from scalecat.runtime.tally import Frequent, tally
from scalecat.sources.corpus import Corpus
from scalecat.store.hashing import hash_strings

STAGE = "check repeats"


def _id_counts(table: pa.Table) -> Tally:
    return np.unique(hash_strings(table["id"]), return_counts=True)


def repeated_ids(corpus: Corpus) -> Frequent:
    """How many documents have the id of an earlier one, and the hashes of the three commonest such ids. One pass."""
    return tally(STAGE, _id_counts, corpus.tables(["id"]), min_count=2, limit=3)


def _find_ids(table: pa.Table, hashes: np.ndarray) -> list[str]:
    return pc.unique(table["id"].filter(np.isin(hash_strings(table["id"]), hashes))).to_pylist()


def report_repeats(corpus: Corpus, repeated: Frequent) -> None:
    if repeated.repeats:
        named = reduce_blocks(STAGE, _find_ids, [corpus.tables(["id"])], repeated.keys)
        warn(
            f"Repeated ids: {repeated.repeats:,} documents have the id of an earlier one, such as "
            f"{', '.join(map(repr, sorted(set(named))))}. All are kept."
        )
