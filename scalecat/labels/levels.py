"""Classes within classes: the label `transport > taxi` is the class `taxi` within `transport`."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

SEPARATOR = " > "


def ancestors(name: str) -> list[str]:
    """The classes that a class lies within, the top one first."""
    steps = name.split(SEPARATOR)
    return [SEPARATOR.join(steps[:depth]) for depth in range(1, len(steps))]


def siblings_of(classes: Sequence[object] | np.ndarray) -> sparse.csr_matrix | None:
    """(classes, classes): how many parents two classes share. None if no two share any."""
    parents = MultiLabelBinarizer(sparse_output=True).fit_transform([ancestors(str(name)) for name in classes])
    shared = sparse.csr_matrix(parents @ parents.T)
    return shared if shared.nnz > np.count_nonzero(shared.diagonal()) else None
