"""A bounded sample of documents that a pass can collect block by block."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.linalg.types import Block
from scalecat.runtime.blocks import stack


@dataclass(frozen=True)
class PrioritySample:
    """The `limit` documents of lowest priority, in that order. The sum of two blocks' samples is the sample of both.

    A document of infinite priority is never taken, and of those that have one `key` only the first is.
    """

    limit: int
    columns: dict[str, Block]  # `priority`, `key`, and whatever else is needed of the documents
    strata: Sequence[str] = ()  # names of columns. Each combination of their values is sampled by itself

    @classmethod
    def of(cls, limit: int, strata: Sequence[str] = (), **columns: Block) -> "PrioritySample":
        """Each column is an array, a matrix or an Arrow column, with a row for each document."""
        eligible = np.flatnonzero(np.isfinite(columns["priority"]))
        order = eligible[np.argsort(columns["priority"][eligible], kind="stable")]
        ranked = pd.DataFrame({name: columns[name][order] for name in ("key", *strata)}).drop_duplicates()
        first = ranked.groupby(list(strata)).head(limit) if strata else ranked.head(limit)
        return cls(limit, {name: _take(column, order[first.index]) for name, column in columns.items()}, strata)

    def __add__(self, later: "PrioritySample") -> "PrioritySample":
        both = {name: stack([column, later[name]]) for name, column in self.columns.items()}
        return PrioritySample.of(self.limit, self.strata, **both)

    def __getitem__(self, name: str) -> Block:
        return self.columns[name]

    def __len__(self) -> int:
        return len(self["priority"])

    def to_pandas(self) -> pd.DataFrame:
        return pd.DataFrame(self.columns)


def _take(column: Block, at: np.ndarray) -> Block:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column.take(at).to_numpy(zero_copy_only=False)
    return column[at]
