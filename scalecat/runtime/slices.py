"""Block functions that hold many numbers per row, such as a score for each class, take a block in slices."""

from collections.abc import Callable
from functools import partial, reduce

import pyarrow as pa

from scalecat.linalg.types import Block, is_sparse
from scalecat.runtime.blocks import U
from scalecat.runtime.passes import Place, add

MOST_NUMBERS = 2**22  # rows times numbers per row, in one slice


def _cut(argument: object, rows: slice) -> object:
    if isinstance(argument, dict):
        return {name: view[rows] for name, view in argument.items()}
    if isinstance(argument, Place):
        return Place(argument.index, argument.start + rows.start)
    return argument[rows] if isinstance(argument, pa.Table) else argument


def _in_slices(
    function: Callable[..., U], length: int, combine: Callable[[U, U], U], views: dict[str, Block], *others: object
) -> U:
    first, arguments = next(iter(views.values())), (views, *others)
    count = first.shape[0] if is_sparse(first) else len(first)
    if count <= length:
        return function(*arguments)
    slices = (slice(start, start + length) for start in range(0, count, length))
    return reduce(combine, (function(*(_cut(argument, rows) for argument in arguments)) for rows in slices))


def sliced(function: Callable[..., U], width: int, combine: Callable[[U, U], U] = add) -> Callable[..., U]:
    """`function`, called on slices of its block. It takes views first; tables and a `Place` are cut too."""
    return partial(_in_slices, function, max(1, MOST_NUMBERS // width), combine)
