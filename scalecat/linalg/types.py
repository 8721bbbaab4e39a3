"""The kinds of block that the kernels take."""

from typing import TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

Block: TypeAlias = np.ndarray | sparse.csr_matrix  # a row per document


def is_sparse(value: object) -> TypeGuard[sparse.csr_matrix]:
    """SciPy's `issparse`, in a form that a type checker follows."""
    return sparse.issparse(value)
