"""Nyström kernel PCA: linear PCA of each row's projection onto the span of some landmarks."""

from functools import partial

import numpy as np
from scipy.linalg import get_blas_funcs

from scalecat.linalg.eigen import descending_eigh, rounding
from scalecat.linalg.kernels import Kernel
from scalecat.linalg.types import Block
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.memory import MIB, require_memory
from scalecat.runtime.passes import reduce_blocks
from scalecat.runtime.workspace import remembered
from scalecat.store.shelf import Shelf

STAGE = "kernel landmarks"


def check_memory(landmarks: int) -> None:
    work = f"Nyström kernel PCA with {landmarks:,} landmarks"
    require_memory(work, 100 * MIB + 48 * landmarks**2, 64 * landmarks**2, "lower --dims")


def _moments(block: Block, kernel: Kernel, landmarks: Block, shift: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum and the upper triangle of the scatter of the block's centred kernel rows."""
    sums, scatter = np.zeros(len(shift)), np.zeros((len(shift), len(shift)), shift.dtype, order="F")
    syrk = get_blas_funcs("syrk", [scatter])
    for _, values in kernel.strips(kernel.side(block), kernel.side(landmarks)):
        values -= shift
        values -= values.mean(axis=1, keepdims=True)
        sums += values.sum(axis=0)
        scatter = syrk(1.0, values.T, beta=1.0, c=scatter, overwrite_c=True)
    return sums, scatter.astype(np.float64)


def solve(kernel: Kernel, basis: Shelf, X: Matrix, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Eigenvalues, coefficients and offset. One pass.

    The landmarks are centred in feature space first. That takes away the one huge eigenvalue, next
    to which float32 would lose the others.
    """
    landmarks, n_rows, noise = basis.piece(0), X.shape[0], rounding(X.meta.dtype)
    K = kernel.tile(kernel.side(landmarks), kernel.side(landmarks)).astype(np.float64)
    shift = K.mean(axis=0)
    values, vectors = np.linalg.eigh(K - shift - shift[:, None] + shift.mean())
    # Dividing by an eigenvalue no larger than the negative ones (sigmoid) would blow other rows up.
    indefinite = -values[0] if len(K) < n_rows else 0
    kept = values > max(indefinite, 10 * noise * values[-1], noise * np.abs(K).max() * np.sqrt(len(K)))
    whiten = vectors[:, kept] / np.sqrt(values[kept])
    whiten -= whiten.mean(axis=0)

    inputs = kernel, landmarks, shift.astype(X.meta.dtype)
    add_up = partial(reduce_blocks, STAGE, _moments, [X.blocks], *inputs, result_bytes=K.nbytes)
    sums, upper = remembered(STAGE, X.blocks, inputs, add_up)
    scatter = upper + np.triu(upper, 1).T - np.outer(sums, sums / n_rows)
    values, vectors = descending_eigh(whiten.T @ scatter @ whiten, noise)
    coefficients = whiten @ vectors[:, :count]
    return values[:count], coefficients, (shift + sums / n_rows) @ coefficients
