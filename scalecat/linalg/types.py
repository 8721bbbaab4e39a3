"""The types that the numeric code shares."""

from typing import TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

Block: TypeAlias = np.ndarray | sparse.csr_matrix  # a row per document
Seed: TypeAlias = int | np.random.RandomState | None  # scikit-learn's `random_state`


def is_sparse(value: object) -> TypeGuard[sparse.csr_matrix]:
    """SciPy's `issparse`, in a form that a type checker follows."""
    return sparse.issparse(value)
