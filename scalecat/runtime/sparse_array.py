"""The Dask arrays that estimators return. They are apart from `blocks.py` because dask.array is slow to import.

A Dask array of SciPy matrices either behaves as a NumPy array does, or raises.
Dask hands each operation to the blocks. A SciPy matrix takes `*` and `**` for matrix products, keeps two
dimensions when it is indexed, and cannot be summed as Dask sums. So those operations are defined here.
"""

from collections.abc import Callable
from functools import partial, partialmethod, reduce
from operator import add, methodcaller
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from dask.array.core import BlockView, elemwise
from dask.array.slicing import replace_ellipsis
from dask.array.utils import meta_from_array, validate_axis
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import sparse

_KEPT = "astype copy map_blocks rechunk transpose"
_REFUSED = (
    "all any argmax argmin argtopk choose clip cumprod cumsum flatten max min moment nonzero prod ravel repeat "
    "reshape round squeeze std topk trace var view"
)


class BlockArray(da.Array):
    """A Dask array that remembers its recipe, so that a pass can fuse with it."""

    recipe: object  # the `Blocks` that it was made from


def _unsupported(what: str) -> TypeError:
    return TypeError(
        f"{what} is not available on a Dask array of sparse blocks. "
        "Use map_blocks, which is given each block as a SciPy matrix."
    )


def _is_sparse(X: Any) -> bool:
    return sparse.issparse(meta_from_array(X) if isinstance(X, da.Array) else X)


def _as_sparse(X: da.Array) -> "SparseArray":
    return SparseArray(X.dask, X.name, X.chunks, meta=sparse.csr_matrix((0, 0), dtype=X.dtype))


def _guarded(X: Any) -> Any:
    """Dask returns plain arrays, on which the next operation could be wrong again."""
    return _as_sparse(X) if type(X) is da.Array and _is_sparse(X) else X


def _operand(X: Any) -> Any:
    if sparse.issparse(X):
        return da.from_array(sparse.csr_matrix(X), chunks=-1, asarray=False)
    return X if isinstance(X, da.Array) or np.isscalar(X) else np.asarray(X)


def _at_zeros(function: Callable, operands: tuple) -> np.ndarray:
    """The result wherever the sparse operands store nothing. It must be zero, or the result would be dense."""
    with np.errstate(all="ignore"):
        result = np.asarray(function(*(np.zeros(1, X.dtype) if _is_sparse(X) else X for X in operands)))
    if result.any():
        raise _unsupported("An operation that turns zeros into other values")
    return result


def _on_stored(function: Callable, *blocks: Any) -> sparse.csr_matrix:
    _at_zeros(function, blocks)
    shape = np.broadcast_shapes(*map(np.shape, blocks))
    matrices = [block for block in blocks if sparse.issparse(block)]
    if any(matrix.shape != shape for matrix in matrices):
        raise _unsupported("Broadcasting a sparse operand")
    rows, columns = reduce(add, (matrix != 0 for matrix in matrices)).nonzero()

    def values(block: Any) -> Any:
        if sparse.issparse(block):
            return sparse.csr_array(block)[rows, columns] if len(rows) else np.zeros(0, block.dtype)
        return block if np.isscalar(block) else np.broadcast_to(block, shape)[rows, columns]

    return sparse.csr_matrix((function(*map(values, blocks)), (rows, columns)), shape=shape)


def _elementwise(function: Callable, *operands: Any, **options: Any) -> "SparseArray":
    if options or getattr(function, "nout", 1) != 1:
        raise _unsupported("An elementwise function with options or with several results")
    operands = tuple(map(_operand, operands))
    if any(np.ndim(X) > 2 for X in operands):
        raise _unsupported("A third dimension")
    # The values of a dense array are checked block by block.
    samples = tuple(X if np.isscalar(X) or _is_sparse(X) else np.zeros((0,), X.dtype) for X in operands)
    dtype = _at_zeros(function, samples).dtype
    return _as_sparse(elemwise(partial(_on_stored, function), *operands, dtype=dtype))


def _sum_of_products(lefts: list, rights: list) -> sparse.csr_matrix:
    return sparse.csr_matrix(reduce(add, (left @ right for left, right in zip(lefts, rights))))


def _dense_product(left: Any, right: Any) -> np.ndarray:
    return np.asarray(left @ right)[:, None, :]


def _product(left: Any, right: Any) -> da.Array:
    """Sparse if both factors are, and otherwise dense."""
    left, right = (X if isinstance(X, da.Array) else da.asarray(X) for X in map(_operand, (left, right)))
    if {left.ndim, right.ndim} - {1, 2}:
        raise _unsupported("A product with anything but a vector or a matrix")
    if left.shape[-1] != right.shape[0]:
        raise ValueError(f"Arrays of shapes {left.shape} and {right.shape} cannot be multiplied.")
    if left.ndim == 1:
        return _product(left[None, :], right)[0]
    if right.ndim == 1:
        return _product(left, right[:, None])[:, 0]
    dtype, factors = np.result_type(left.dtype, right.dtype), (left, "ij", right, "jk")
    if _is_sparse(left) and _is_sparse(right):
        return _as_sparse(da.blockwise(_sum_of_products, "ik", *factors, meta=np.empty((0, 0), dtype)))
    parts = da.blockwise(_dense_product, "ijk", *factors, adjust_chunks={"j": 1}, meta=np.empty((0, 0, 0), dtype))
    return parts.sum(axis=1, dtype=dtype)


def _block_sums(block: sparse.csr_matrix, axis: int, kind: np.dtype) -> np.ndarray:
    return np.asarray(block.astype(kind, copy=False).sum(axis=axis), kind)


class _SparseBlockView(BlockView):
    def __getitem__(self, index: Any) -> da.Array:
        return _as_sparse(super().__getitem__(index))


class SparseArray(BlockArray):
    """Sums, means, products with dense arrays, and single rows or columns are dense. Other results stay sparse."""

    def sum(
        self, axis: Any = None, dtype: Any = None, keepdims: bool = False, split_every: Any = None, out: Any = None
    ) -> da.Array:
        axes = self._axes(axis)
        kind = np.zeros(0, self.dtype).sum(dtype=dtype).dtype
        chunks = [(1,) * len(lengths) if i == axes[-1] else lengths for i, lengths in enumerate(self.chunks)]
        parts = da.map_blocks(_block_sums, self, axes[-1], kind, chunks=chunks, meta=np.empty((0, 0), kind))
        return parts.sum(axis=axes, dtype=kind, keepdims=keepdims, split_every=split_every, out=out)

    def mean(
        self, axis: Any = None, dtype: Any = None, keepdims: bool = False, split_every: Any = None, out: Any = None
    ) -> da.Array:
        shape = self.copy().compute_chunk_sizes().shape if np.isnan(self.shape).any() else self.shape
        count = int(np.prod([shape[i] for i in self._axes(axis)]))
        return da.divide(self.sum(axis, dtype, keepdims, split_every), count, out=out)

    def _axes(self, axis: Any) -> tuple[int, ...]:
        return (0, 1) if axis is None else tuple(validate_axis(np.atleast_1d(axis).tolist(), 2))

    def dot(self, other: Any) -> da.Array:
        return self * other if np.ndim(other) == 0 else _product(self, other)

    def __getitem__(self, index: Any) -> da.Array:
        index = replace_ellipsis(2, index if isinstance(index, tuple) else (index,))
        if any(part is None or np.ndim(part) > 1 for part in index):
            raise _unsupported("An index that changes the number of dimensions")
        single = [not isinstance(part, slice) and np.ndim(part) == 0 for part in index]
        parts = [slice(int(i), int(i) + 1 or None) if is_one else i for i, is_one in zip(index, single)]
        kept = super().__getitem__(tuple(parts))
        if not any(single):
            return _as_sparse(kept)
        dense = kept.map_blocks(methodcaller("toarray"), meta=np.empty((0, 0), self.dtype))
        return dense[tuple(0 if is_one else slice(None) for is_one in single)]

    @property
    def blocks(self) -> BlockView:
        return _SparseBlockView(self)

    @property
    def _elemwise(self) -> Callable:
        """Dask's own functions, such as `da.multiply`, ask for this."""
        return _elementwise

    def __array_ufunc__(self, numpy_ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> da.Array:
        if method != "__call__":
            raise _unsupported(f"{numpy_ufunc.__name__}.{method}")
        if numpy_ufunc is np.matmul:
            return _product(*inputs, **options)
        return _elementwise(numpy_ufunc, *inputs, **options)

    def __array_function__(self, function: Callable, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.sum, np.mean, np.transpose):
            return getattr(self, function.__name__)(*args[1:], **kwargs)
        if function is np.dot:
            return _product(*args, **kwargs)
        if function in (np.shape, np.ndim, np.size, np.result_type, np.concatenate, np.vstack, np.hstack):
            return _guarded(super().__array_function__(function, types, args, kwargs))
        raise _unsupported(f"numpy.{function.__name__}")

    def __array__(self, dtype: Any = None, copy: Any = None, **options: Any) -> np.ndarray:
        return np.asarray(self.compute().toarray(), dtype)

    def __dask_postpersist__(self) -> tuple[Callable, tuple]:
        rebuild, arguments = super().__dask_postpersist__()
        return partial(_guarding, rebuild), arguments

    def __reduce__(self) -> tuple[Callable, tuple]:
        rebuild, arguments = super().__reduce__()
        return partial(_guarding, rebuild), arguments


def _guarding(function: Callable, *arguments: Any, **options: Any) -> Any:
    return _guarded(function(*arguments, **options))


def _refuse(array: SparseArray, name: str, *arguments: Any, **options: Any) -> NoReturn:
    raise _unsupported(f"`{name}`")


# Each of Dask's operators becomes a call of NumPy's function, which comes back to `__array_ufunc__`.
for _name, _method in vars(NDArrayOperatorsMixin).items():
    if callable(_method) and hasattr(da.Array, _name):
        setattr(SparseArray, _name, _method)
for _name in _KEPT.split():
    setattr(SparseArray, _name, partialmethod(partial(_guarding, getattr(da.Array, _name))))
for _name in _REFUSED.split():
    setattr(SparseArray, _name, partialmethod(_refuse, _name))
