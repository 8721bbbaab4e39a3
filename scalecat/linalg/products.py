"""Products of a row block with a tall dense matrix, tuned for float32 CSR blocks.

The dense matrix is cut into panels of 32 columns. A panel's row fits in registers, and the rows of
frequent terms stay in cache. That is about three times as fast as SciPy, which takes other blocks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import Array, Integer
from numba.core.typing import Context, Signature
from numba.extending import intrinsic
from scipy import sparse
from sklearn.preprocessing import normalize

from scalecat.linalg.compiling import compiled
from scalecat.linalg.types import Block, is_sparse

PANEL = 32
_VECTOR = ir.VectorType(ir.FloatType(), PANEL)
FEW_COLUMNS = 4  # SciPy takes so many faster one by one, and adds in the same order
MOST_SUMS = 2**23  # entries


def _panel_loop(gather: bool) -> Callable[..., None]:
    """Over non-zeros [start, stop): `row = sum(value * panel[index])`, or `panel[index] += value * row`.

    Written as LLVM vectors because Numba's own loop keeps `row` in memory, at half the speed.
    """

    def generate(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, arguments: Sequence[ir.Value]
    ) -> None:
        indices, values, panel, row = (
            context.make_array(kind)(context, builder, array).data for kind, array in zip(signature.args, arguments[:4])
        )
        panel, row = (builder.bitcast(pointer, _VECTOR.as_pointer()) for pointer in (panel, row))
        held = cgutils.alloca_once_value(builder, _VECTOR(None) if gather else builder.load(row, align=4))
        with cgutils.for_range(builder, arguments[5], arguments[4]) as loop:
            index = builder.zext(builder.load(builder.gep(indices, [loop.index])), ir.IntType(64))
            value = builder.load(builder.gep(values, [loop.index]))
            value = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
            value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), PANEL)(None))
            source, target = builder.gep(panel, [index]), held
            if not gather:
                source, target = target, source
            product = builder.fmul(value, builder.load(source, align=4), flags=["contract"])
            builder.store(builder.fadd(builder.load(target, align=4), product, flags=["contract"]), target, align=4)
        if gather:
            builder.store(builder.load(held), row, align=4)

    def typed(
        context: Context, indices: Array, values: Array, panel: Array, row: Array, start: Integer, stop: Integer
    ) -> tuple[Signature, Callable[..., None]]:
        return types.void(indices, values, panel, row, types.int64, types.int64), generate

    return intrinsic(typed)


gather_row, _scatter_row = _panel_loop(gather=True), _panel_loop(gather=False)


@compiled()
def _times(indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, panel: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(indptr) - 1):
        gather_row(indices, data, panel, out[row], indptr[row], indptr[row + 1])


@compiled()
def _transposed_times(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, panel: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(indptr) - 1):
        _scatter_row(indices, data, out, panel[row], indptr[row], indptr[row + 1])


def zero_panels(count: int, rows: int) -> np.ndarray:
    """Aligned to cache lines, so that a panel's row spans two of them and not three."""
    buffer = np.zeros(count * rows * PANEL + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + count * rows * PANEL].reshape(count, rows, PANEL)


class Panels:
    """A dense matrix laid out for the kernels. Make it once, and multiply many blocks by it."""

    def __init__(self, panels: np.ndarray, width: int) -> None:
        if panels.ctypes.data % 64 or not panels.flags.writeable:
            panels, unaligned = zero_panels(*panels.shape[:2]), panels
            panels[:] = unaligned
        self.panels, self.width = panels, width

    @classmethod
    def of(cls, matrix: np.ndarray) -> "Panels":
        panels = zero_panels(-(-matrix.shape[1] // PANEL), len(matrix))
        for i, panel in enumerate(panels):
            columns = matrix[:, i * PANEL : (i + 1) * PANEL]
            panel[:, : columns.shape[1]] = columns
        return cls(panels, matrix.shape[1])

    def dense(self) -> np.ndarray:
        matrix = np.empty((self.panels.shape[1], self.width), np.float32)
        for i, panel in enumerate(self.panels):
            matrix[:, i * PANEL : (i + 1) * PANEL] = panel[:, : self.width - i * PANEL]
        return matrix

    def __reduce__(self) -> tuple[type["Panels"], tuple[np.ndarray, int]]:
        return Panels, (self.panels, self.width)

    def __add__(self, other: "Panels") -> "Panels":
        total = zero_panels(*self.panels.shape[:2])
        return Panels(np.add(self.panels, other.panels, out=total), self.width)


Operand: TypeAlias = np.ndarray | Panels  # the dense side of a product, or its result


def suits_panels(X: Block) -> TypeGuard[sparse.csr_matrix]:
    return is_sparse(X) and X.format == "csr" and X.dtype == np.float32 and X.indices.dtype == np.int32


def _run(kernel: Callable[..., None], X: sparse.csr_matrix, W: Panels, inner: int, outer: int) -> Panels:
    if W.panels.shape[1] != inner:  # the kernels check no bounds
        raise ValueError(f"Cannot multiply a block of shape {X.shape} with {W.panels.shape[1]} rows.")
    arrays = [np.require(array, requirements=["C", "W"]) for array in (X.indptr, X.indices, X.data)]
    out = zero_panels(len(W.panels), outer)
    for panel, result in zip(W.panels, out):
        kernel(*arrays, panel, result)
    return Panels(out, W.width)


def prepared(W: np.ndarray, like: Block) -> Operand:
    """`W` in the form that multiplies fastest with blocks such as `like`."""
    return Panels.of(W) if suits_panels(like) and W.shape[1] > PANEL // 4 else W


def dense(W: Operand) -> np.ndarray:
    return W.dense() if isinstance(W, Panels) else W


def times(X: Block, W: Operand) -> Operand:
    """`X @ W`, as panels if `W` is."""
    if not isinstance(W, Panels):
        if suits_panels(X) and isinstance(W, np.ndarray) and W.ndim == 2 and 0 < W.shape[1] <= FEW_COLUMNS:
            return np.column_stack([X @ column for column in W.T])
        return X @ W
    return _run(_times, X, W, X.shape[1], X.shape[0]) if suits_panels(X) else Panels.of(X @ W.dense())


def transposed_times(X: Block, W: Operand) -> Operand:
    """`X.T @ W`, as panels if `W` is."""
    if not isinstance(W, Panels):
        return X.T @ W
    return _run(_transposed_times, X, W, *X.shape) if suits_panels(X) else Panels.of(X.T @ W.dense())


def unit_rows(X: Block) -> Block:
    """Rows scaled to length 1, so that their products are cosines. A row of zeros stays one."""
    return normalize(X) if min(X.shape) else X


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
