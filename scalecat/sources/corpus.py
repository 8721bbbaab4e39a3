"""Ingested documents, as the stages see them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from dask.base import tokenize

from scalecat.runtime.blocks import Blocks
from scalecat.sources.records import BadRecord
from scalecat.store.corpus import COLUMNS, CorpusBlock


@dataclass
class Corpus:
    blocks: list[CorpusBlock] = field(default_factory=list)
    classes: Counter[str] = field(default_factory=Counter)  # labelled documents per class
    empty: int = 0
    skipped_files: int = 0
    replaced: int = 0
    bad: list[BadRecord] = field(default_factory=list)  # those that were skipped

    def __len__(self) -> int:
        return sum(block.rows for block in self.blocks)

    def summary(self) -> dict[str, Any]:
        return {
            "documents": len(self),
            "labelled": self.classes.total(),
            "classes": dict(sorted(self.classes.items())),
            "empty": self.empty,
            "skipped_files": self.skipped_files,
            "skipped_records": len(self.bad),
            "replaced": self.replaced,
            "blocks": len(self.blocks),
        }

    def tables(self, columns: Sequence[str] = COLUMNS) -> Blocks:
        """Blocks that are Arrow tables of the given columns."""
        blocks = [block for block in self.blocks if block.rows]
        content = [(b.digest, b.origin, b.first, b.dropped, b.use_labels) for b in blocks]
        sources = [partial(block.read, columns) for block in blocks]
        return Blocks(tokenize(content, columns), tuple(block.rows for block in blocks), sources)

    def texts(self) -> Blocks:
        return self.tables(["text"]).map(pa.Table.column, "text")

    def text_at(self, row: int) -> str:
        for block in self.blocks:
            if row < block.rows:
                return str(block.read(["text"])["text"][row].as_py())
            row -= block.rows
        raise IndexError(row)

    def values(self, column: str) -> Blocks:
        """NumPy arrays of one column. A missing label is None."""
        return self.tables([column]).map(_values, column)


def _values(table: pa.Table, column: str) -> np.ndarray:
    return table[column].to_numpy()
