"""The kernels of kernel PCA, a tile at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import row_norms

from scalecat.errors import ScalecatError
from scalecat.linalg.tiles import Side
from scalecat.linalg.types import Block

KERNELS = ("rbf", "poly", "sigmoid")


@dataclass(frozen=True)
class Kernel:
    """The parameters mean what they do in scikit-learn. `head` is explained in `tiles`."""

    name: str
    gamma: float
    degree: int
    coef0: float
    head: np.ndarray

    def side(self, X: Block) -> Side:
        return Side(X, self.head)

    def strips(self, near: Side, far: Side) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows of `near` at a time, with their kernel values against `far`."""
        if self.name == "rbf":
            near_norms, far_norms = (self.gamma * row_norms(side.X, squared=True) for side in (near, far))
        for rows, products in near.strips(far):
            if self.name == "rbf":
                values = products * (2 * self.gamma)
                values -= far_norms
                values -= near_norms[rows, None]
                yield rows, np.exp(values, out=values)
            else:
                values = products * self.gamma
                values += self.coef0
                yield rows, np.tanh(values, out=values) if self.name == "sigmoid" else self._power(values)

    def _power(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            power = values.copy()
            for _ in range(self.degree - 1):  # several times faster than `**`
                power *= values
        if not np.isfinite(power.sum()):
            raise ScalecatError("The polynomial kernel overflows. Scale the rows down, or lower gamma or the degree.")
        return power

    def tile(self, near: Side, far: Side) -> np.ndarray:
        tile = np.empty((near.X.shape[0], far.X.shape[0]), far.X.dtype)
        for rows, values in self.strips(near, far):
            tile[rows] = values
        return tile
