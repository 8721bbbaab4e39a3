"""Sums of sparse matrices that stay bounded."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

MOST_SUMS = 2**23  # entries


@dataclass(frozen=True)
class SparseSums:
    """A sum over blocks that drops its smallest entries rather than grow with the corpus."""

    matrix: sparse.csr_matrix

    def __add__(self, other: "SparseSums") -> "SparseSums":
        total = self.matrix + other.matrix
        if total.nnz > MOST_SUMS:
            total.data[total.data <= np.partition(total.data, -MOST_SUMS - 1)[-MOST_SUMS - 1]] = 0
            total.eliminate_zeros()
        return SparseSums(total)
