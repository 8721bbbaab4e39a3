"""Cross-validation for labels that lie among a pool."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator

from scalecat.errors import ScalecatError
from scalecat.labels.targets import read_targets
from scalecat.sources.records import ReadOptions


class LabelledKFold(BaseCrossValidator):
    """Stratified folds for scikit-learn's `cv=`, which test on labelled documents only and always train on the pool.

    scikit-learn's own splitters put the pool in the test sets, where a scorer such as "f1_macro" takes -1 for a class.

    Examples
    --------
    >>> y = ["a", "a", "b", "b", None]
    >>> [(len(test), 4 in train) for train, test in LabelledKFold(2).split(None, y)]
    [(2, True), (2, True)]
    """

    def __init__(self, n_splits: int = 5, random_state: int = 0) -> None:
        self.n_splits = n_splits
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        return self.n_splits

    def split(self, X: object, y: ArrayLike, groups: object = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The rows to train on and those to test on, for each fold."""
        n_rows = y.shape[0] if hasattr(y, "shape") else len(y)  # type: ignore[arg-type]
        entries, _ = read_targets(y, n_rows, options=ReadOptions(multi_label=True))  # one label is a set of one
        labels = entries.groupby("row")["name"].agg(lambda names: repr(sorted(map(str, names))))
        if not 2 <= self.n_splits <= len(labels):
            raise ScalecatError(
                f"{len(labels):,} labelled documents cannot make {self.n_splits} folds. Ask for 2 to that many."
            )
        # Dealing the rows out in the order of their labels stratifies the folds, however rare a class is.
        rows = labels.sample(frac=1, random_state=self.random_state).sort_values(kind="stable").index
        for fold in range(self.n_splits):
            test = np.sort(rows[fold :: self.n_splits])
            yield np.delete(np.arange(n_rows), test), test
