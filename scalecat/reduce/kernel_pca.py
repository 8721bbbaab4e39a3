"""Kernel PCA, solved exactly or by Nyström's approximation."""

import shutil
import uuid
from dataclasses import dataclass
from functools import partial

import numpy as np
from dask.utils import format_bytes
from scipy import sparse
from scipy.linalg import get_blas_funcs

from scalecat.errors import ScalecatError, unwarned
from scalecat.linalg.eigen import OVERSAMPLING, block_width, descending_eigh, krylov, leading_signs, rounding
from scalecat.linalg.kernels import KERNELS, TILE, Kernel, document_frequency, head_of
from scalecat.linalg.types import Block, Seed
from scalecat.reduce.base import Projection, Reducer, generator_from
from scalecat.reduce.pca import RandomizedPCA
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.memory import MIB, require_memory, worker_limits
from scalecat.runtime.passes import gather, reduce_blocks
from scalecat.runtime.workspace import current_workspace, remembered, shelve
from scalecat.store.declared import Shelf, Summary
from scalecat.store.files import is_local, read_attributes, remove
from scalecat.store.groups import read_block, write_block

EXACT_STAGE, NYSTROM_STAGE = "kernel tiles", "kernel landmarks"
MOST_EXACT = 25_000  # rows. The exact solver's time grows with their square
CHEAP_ROW = 300  # with fewer entries per row, making a tile again takes no longer than reading it
PASSES = 5
DEAR_ROWS, SMALL_GAIN = 10_000, 0.03  # with more rows, a pass that adds less of the variance is the last
MOST_LINEAR = 128  # columns of the start that come from linear PCA


def _span(n_rows: int, count: int, passes: int) -> int:
    return min(n_rows, block_width(count) * passes)


def _tile_folder(rows: Shelf, passes: int) -> str | None:
    """Where to keep the tiles between passes, if they are dear to make and the machines can cache them."""
    work, first, size = current_workspace(), rows.piece(0), 2 * sum(rows.rows) ** 2
    if work is None or passes == 1 or first.size < CHEAP_ROW * first.shape[0]:
        return None
    room = sum(limit for limit, _ in worker_limits())
    if is_local(work.url):
        room = min(room, shutil.disk_usage(work.url).free)
    return work.folder("tiles", uuid.uuid4().hex) if size <= room / 2 else None


def _band_times(i: int, kernel: Kernel, rows: Shelf, W: np.ndarray, folder: str | None) -> np.ndarray:
    """What tiles (i, i), (i, i + 1), ... half way round, and their mirror images, add to `K @ W`."""
    slices, product, near = rows.slices, np.zeros_like(W), kernel.side(rows.piece(i))
    band_W, band_product = W[slices[i]], product[slices[i]]
    for step in range(len(slices) // 2 + 1):
        j = (i + step) % len(slices)
        if 2 * step == len(slices) and j < i:
            continue  # the opposite band has this tile
        if folder is None:
            strips = kernel.strips(near, kernel.side(rows.piece(j)))
        else:
            if read_attributes(url := f"{folder}/{i}-{j}") is None:
                write_block(url, kernel.tile(near, kernel.side(rows.piece(j))))
            strips = iter([(slice(None), read_block(url))])
        for part, values in strips:
            band_product[part] += values @ W[slices[j]]
            if j != i:
                product[slices[j]] += values.T @ band_W[part]
    return product


def _start(X: Matrix, width: int, generator: np.random.Generator) -> np.ndarray:
    """Linear PCA's coordinates, then random columns. Between texts a kernel is nearly linear, so this spares passes."""
    start = generator.standard_normal((X.shape[0], width), X.meta.dtype)
    linear = RandomizedPCA(min(width, MOST_LINEAR) - OVERSAMPLING, 2, int(generator.integers(2**31)))
    with unwarned():  # Fewer dimensions only leave more random columns.
        coordinates = gather(linear.stage, linear.fit_reduced(X).blocks)
    start[:, : coordinates.shape[1]] = coordinates
    return start - start.mean(axis=0)


def _solve_exactly(
    kernel: Kernel, rows: Shelf, X: Matrix, count: int, n_passes: int | None, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, str]:
    """Block Krylov iteration over the tiles of the kernel matrix's upper triangle.

    Gives eigenvalues, coefficients, offset, the training rows' coordinates, and what became of the tiles.
    """
    n_rows, dtype, passes, captured = X.shape[0], X.meta.dtype, n_passes or PASSES, [0.0]
    whole = _span(n_rows, count, passes) == n_rows
    folder, means = _tile_folder(rows, 1 if whole else passes), []
    bands = held_blocks(X.blocks.key, tuple(rows.rows), range(len(rows.rows)))

    def centred_times(W: np.ndarray) -> np.ndarray:
        centred = np.ascontiguousarray(W - W.mean(axis=0, dtype=float).astype(dtype))
        multiply = partial(reduce_blocks, EXACT_STAGE, _band_times, [bands], kernel, rows, centred, folder)
        product = remembered(EXACT_STAGE, bands, (kernel, centred), multiply)
        means.append(product.mean(axis=0, dtype=float))
        return product - means[-1].astype(dtype)

    def settled(Q: np.ndarray, Y: np.ndarray) -> bool:
        captured.append(descending_eigh(Q.T @ Y, rounding(dtype))[0][:count].sum())
        return captured[-1] < (1 + SMALL_GAIN) * captured[-2]

    if whole:
        Q, Y = None, centred_times(np.eye(n_rows, dtype=dtype))
    else:
        sparing = n_passes is None and n_rows > DEAR_ROWS
        Q, Y = krylov(centred_times, _start(X, block_width(count), generator), passes, settled if sparing else None)
    if folder:
        remove(folder)

    values, vectors = descending_eigh(Y if Q is None else Q.T @ Y, rounding(dtype))
    # Centring cancels what all entries share, and leaves their rounding errors.
    corner = kernel.side(rows.piece(0)[:64])
    noise = rounding(dtype) * np.abs(kernel.tile(corner, corner)).max() * np.sqrt(n_rows)
    values = values[values > noise][:count]
    scaled = (vectors[:, : len(values)] / np.sqrt(values)).astype(dtype)
    coefficients = scaled if Q is None else Q @ scaled
    coefficients -= coefficients.mean(axis=0, dtype=float).astype(dtype)
    return values, coefficients, np.concatenate(means) @ scaled, Y @ scaled, "kept" if folder else "recomputed"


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


def _solve_nystrom(kernel: Kernel, basis: Shelf, X: Matrix, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Linear PCA of each row's projection onto the landmarks' span: eigenvalues, coefficients and offset. One pass.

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
    add_up = partial(reduce_blocks, NYSTROM_STAGE, _moments, [X.blocks], *inputs, result_bytes=K.nbytes)
    sums, upper = remembered(NYSTROM_STAGE, X.blocks, inputs, add_up)
    scatter = upper + np.triu(upper, 1).T - np.outer(sums, sums / n_rows)
    values, vectors = descending_eigh(whiten.T @ scatter @ whiten, noise)
    coefficients = whiten @ vectors[:, :count]
    return values[:count], coefficients, (shift + sums / n_rows) @ coefficients


def _project(kernel: Kernel, basis: Shelf, coefficients: np.ndarray, offset: np.ndarray, block: Block) -> np.ndarray:
    near, projected = kernel.side(block), np.tile(-offset, (block.shape[0], 1)).astype(block.dtype)
    for columns, piece in basis if block.shape[0] else ():
        for rows, values in kernel.strips(near, kernel.side(piece)):
            projected[rows] += values @ coefficients[columns]
    return projected


@dataclass(eq=False, repr=False)
class KernelPCA(Reducer):
    """Principal components in a kernel's feature space, without the kernel matrix in any one process.

    The exact solver makes `n_passes` over the matrix's tiles. Nyström's makes one pass over the
    rows, against landmarks drawn from them. Either way a new row is projected through its centred
    kernel row. Only components with a positive eigenvalue are kept, so there may be fewer than asked for.

    Parameters
    ----------
    n_components : int
    kernel : "rbf", "poly" or "sigmoid"
    solver : "auto", "exact" or "nystrom"
        `auto` is exact up to 25,000 rows.
    gamma, degree, coef0
        As in scikit-learn. The defaults are the paper's, for rows of unit length: `gamma` is 0.5
        for `rbf` (sigma 1) and else 1.
    n_landmarks : int
        Raised to twice `n_components`.
    n_passes : int, optional
        By default five; above 10,000 rows they end with the first that adds under 3% of variance.
        Use more where the last components themselves must be accurate.
    random_state : int, RandomState or None

    Attributes
    ----------
    solver_ : "exact" or "nystrom"
    eigenvalues_ : ndarray of shape (n_components_,)
    coefficients_ : ndarray of shape (training rows or landmarks, n_components_)
    """

    n_components: int = 100
    kernel: str = "rbf"
    solver: str = "auto"
    gamma: float | None = None
    degree: int = 4
    coef0: float = 1.0
    n_landmarks: int = 2000
    n_passes: int | None = None
    random_state: Seed = 0

    stored = ("solver_", "head_", "basis_", "tiles_", "eigenvalues_", "coefficients_", "offset_")
    stage = "kernel PCA"
    heavy = True

    def _solver(self, n_rows: int) -> str:
        if self.kernel not in KERNELS or self.solver not in ("auto", "exact", "nystrom"):
            raise ScalecatError(
                f"There is no kernel {self.kernel!r} with a solver {self.solver!r}. "
                "Choose among rbf, poly and sigmoid, and among auto, exact and nystrom."
            )
        return self.solver if self.solver != "auto" else "exact" if n_rows <= MOST_EXACT else "nystrom"

    def _landmarks(self, n_rows: int) -> int:
        return min(n_rows, max(self.n_landmarks, 2 * self.n_components))

    def check_memory(self, n_rows: int, n_columns: int) -> None:
        if self._solver(n_rows) == "exact":
            span = _span(n_rows, self.n_components, self.n_passes or PASSES)
            columns = 3 * n_rows if span == n_rows else 10 * block_width(self.n_components)  # that a task holds
            require_memory(
                f"Exact kernel PCA of {n_rows:,} documents ({format_bytes(4 * n_rows**2)}, solved in tiles)",
                per_task=100 * MIB + 4 * n_rows * columns,
                on_client=12 * n_rows * span + 32 * span**2,
                remedy="use --kernel-solver nystrom, which is linear in the number of documents",
            )
        else:
            landmarks = self._landmarks(n_rows)
            work = f"Nyström kernel PCA with {landmarks:,} landmarks"
            require_memory(work, 100 * MIB + 48 * landmarks**2, 64 * landmarks**2, "lower --dims")

    def _fit(self, X: Matrix) -> np.ndarray | None:
        self._check_counts("degree", "n_landmarks")
        if self.n_passes is not None:
            self._check_counts("n_passes")
        n_rows, generator, embedding = X.shape[0], generator_from(self.random_state), None
        self.solver_, self.head_ = self._solver(n_rows), np.zeros(0, int)
        if sparse.issparse(X.meta):
            self.head_ = head_of(reduce_blocks(self.stage, document_frequency, [X.blocks]))
        if self.solver_ == "exact":
            self.basis_ = shelve(self.stage, X.blocks, TILE)
            values, coefficients, offset, embedding, self.tiles_ = _solve_exactly(
                self._kernel(), self.basis_, X, self.n_components, self.n_passes, generator
            )
        else:
            landmarks = np.sort(generator.choice(n_rows, self._landmarks(n_rows), replace=False))
            self.basis_ = shelve(self.stage, X.blocks, len(landmarks), landmarks)
            values, coefficients, offset = _solve_nystrom(self._kernel(), self.basis_, X, self.n_components)
        signs = leading_signs(coefficients)
        self.eigenvalues_, self.n_components_ = values, len(values)
        self.coefficients_ = np.ascontiguousarray(coefficients * signs, X.meta.dtype)
        self.offset_ = (offset * signs).astype(X.meta.dtype)
        return None if embedding is None else (embedding * signs).astype(X.meta.dtype)

    def _kernel(self) -> Kernel:
        gamma = self.gamma if self.gamma is not None else 0.5 if self.kernel == "rbf" else 1.0
        return Kernel(self.kernel, float(gamma), self.degree, float(self.coef0), self.head_)

    def projection(self, like: Block) -> Projection:
        return partial(_project, self._kernel(), self.basis_, self.coefficients_, self.offset_)

    def summary(self) -> Summary:
        how = {"tiles": self.tiles_} if self.solver_ == "exact" else {"landmarks": len(self.coefficients_)}
        return {**super().summary(), "kernel": self.kernel, "solver": self.solver_, **how}
