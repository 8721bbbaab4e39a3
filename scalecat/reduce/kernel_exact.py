"""Exact kernel PCA: block Krylov iteration over the tiles of the kernel matrix's upper triangle."""

import shutil
import uuid
import warnings
from functools import partial

import numpy as np
from dask.utils import format_bytes

from scalecat.errors import ScalecatWarning
from scalecat.linalg.eigen import OVERSAMPLING, block_width, descending_eigh, krylov, rounding
from scalecat.linalg.kernels import Kernel
from scalecat.reduce.pca import RandomizedPCA
from scalecat.runtime.blocks import held_blocks
from scalecat.runtime.matrices import Matrix
from scalecat.runtime.memory import MIB, require_memory, worker_limits
from scalecat.runtime.passes import gather, reduce_blocks
from scalecat.runtime.workspace import current_workspace, remembered
from scalecat.store.files import is_local, read_attributes, remove
from scalecat.store.groups import read_block, write_block
from scalecat.store.shelf import Shelf

STAGE = "kernel tiles"
CHEAP_ROW = 300  # with fewer entries per row, making a tile again takes no longer than reading it
PASSES = 5
DEAR_ROWS, SMALL_GAIN = 10_000, 0.03  # with more rows, a pass that adds less of the variance is the last
MOST_LINEAR = 128


def _span(n_rows: int, count: int, passes: int) -> int:
    return min(n_rows, block_width(count) * passes)


def check_memory(n_rows: int, count: int, n_passes: int | None) -> None:
    span = _span(n_rows, count, n_passes or PASSES)
    operand = 4 * n_rows * (n_rows if span == n_rows else block_width(count))
    require_memory(
        f"Exact kernel PCA of {n_rows:,} documents (a matrix of {format_bytes(4 * n_rows**2)}, solved in tiles)",
        per_task=100 * MIB + operand * (3 if span == n_rows else 10),
        on_client=12 * n_rows * span + 32 * span**2,
        remedy="use --kernel-solver nystrom, which is linear in the number of documents",
    )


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
    own_W, own_product = W[slices[i]], product[slices[i]]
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
            own_product[part] += values @ W[slices[j]]
            if j != i:
                product[slices[j]] += values.T @ own_W[part]
    return product


def _start(X: Matrix, width: int, generator: np.random.Generator) -> np.ndarray:
    """Linear PCA's coordinates, then random columns. Between texts a kernel is nearly linear, so this spares passes."""
    start = generator.standard_normal((X.shape[0], width), X.meta.dtype)
    linear = RandomizedPCA(min(width, MOST_LINEAR) - OVERSAMPLING, 2, int(generator.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ScalecatWarning)  # of fewer dimensions, which leave more random columns
        coordinates = gather(linear.stage, linear.fit_reduced(X).blocks)
    start[:, : coordinates.shape[1]] = coordinates
    return start - start.mean(axis=0)


def solve(
    kernel: Kernel, rows: Shelf, X: Matrix, count: int, n_passes: int | None, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, str]:
    """Eigenvalues, coefficients, offset, the training rows' coordinates, and what became of the tiles."""
    n_rows, dtype, passes, captured = X.shape[0], X.meta.dtype, n_passes or PASSES, [0.0]
    whole = _span(n_rows, count, passes) == n_rows
    folder, means = _tile_folder(rows, 1 if whole else passes), []
    bands = held_blocks(X.blocks.key, tuple(rows.rows), range(len(rows.rows)))

    def centred_times(W: np.ndarray) -> np.ndarray:
        centred = np.ascontiguousarray(W - W.mean(axis=0, dtype=float).astype(dtype))
        multiply = partial(reduce_blocks, STAGE, _band_times, [bands], kernel, rows, centred, folder)
        product = remembered(STAGE, bands, (kernel, centred), multiply)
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
