"""The paper's two criteria for an informative document: the model is unsure of it, and it repeats no other."""

from dataclasses import dataclass

import numpy as np

from scalecat.linalg.products import unit_rows
from scalecat.linalg.types import Block
from scalecat.runtime.blocks import stack

REDUNDANT = 0.9  # the cosine above which a document says nothing new


@dataclass(frozen=True)
class Candidates:
    """At most `limit` documents, the least sure first. Adding two sets keeps the least sure of both."""

    limit: int
    sureness: np.ndarray
    rows: np.ndarray  # in the whole corpus
    columns: tuple[Block, ...]  # whatever else is needed of them, one row each

    @classmethod
    def of(cls, limit: int, sureness: np.ndarray, rows: np.ndarray, *columns: Block) -> "Candidates":
        """Documents whose `sureness` is infinite are not eligible."""
        best = np.lexsort((rows, sureness))[: min(limit, int(np.isfinite(sureness).sum()))]
        return cls(limit, sureness[best], rows[best], tuple(column[best] for column in columns))

    def __add__(self, other: "Candidates") -> "Candidates":
        pairs = zip((self.sureness, self.rows, *self.columns), (other.sureness, other.rows, *other.columns))
        return Candidates.of(self.limit, *map(stack, pairs))


def not_redundant(features: Block, count: int, known: Block | None = None) -> np.ndarray:
    """The first `count` rows that resemble neither a `known` row nor one taken before them."""
    from sklearn.metrics.pairwise import pairwise_distances_chunked  # slow to import, and seldom needed

    features, taken = unit_rows(features), list[int]()
    closest = np.zeros(features.shape[0])
    if known is not None and min(*features.shape, *known.shape):
        chunks = pairwise_distances_chunked(features, known, metric="cosine", working_memory=64)
        closest = np.concatenate([1 - distances.min(axis=1) for distances in chunks])
    for row in range(features.shape[0]):
        if len(taken) < count and closest[row] <= REDUNDANT:
            taken.append(row)
            vector = features[row] if isinstance(features, np.ndarray) else features[row].toarray()[0]
            closest = np.maximum(closest, features @ vector)
    return np.array(taken, int)
