"""Many linear systems at once, by conjugate gradients."""

from collections.abc import Callable

import numpy as np


def _inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", left, right) + np.float32(1e-20)


def solve(
    times: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, steps: int, scale: np.ndarray | float = 1.0
) -> np.ndarray:
    """Each column `x` of the result has `times(x)` near that column of `targets`. `scale` is the preconditioner."""
    solution, residual, direction = np.zeros_like(targets), targets.copy(), scale * targets
    size = first = _inner(residual, direction)
    for _ in range(steps):
        image = times(direction)
        step = size / _inner(direction, image)
        solution += step * direction
        residual -= step * image
        scaled = scale * residual
        size, before = _inner(residual, scaled), size
        if size.max(initial=0) < 1e-7 * first.mean():
            break
        direction = scaled + size / before * direction
    return solution
