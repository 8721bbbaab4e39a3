"""Row blocks that belong to a model, and that tasks read one at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

from scalecat.store.groups import read_block, write_block


@dataclass(eq=False)
class Shelf:
    rows: Sequence[int]
    pieces: Sequence[Callable[[], Any]]

    @classmethod
    def at(cls, url: str, rows: Sequence[int]) -> "Shelf":
        return cls(rows, [partial(read_block, f"{url}/{i}") for i in range(len(rows))])

    def copy_to(self, url: str) -> None:
        for i, piece in enumerate(self.pieces):
            write_block(f"{url}/{i}", piece())

    @property
    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(accumulate(self.rows, initial=0))]

    def __iter__(self) -> Iterator[tuple[slice, Any]]:
        """Each piece's rows within the whole, and its content."""
        return ((rows, piece()) for rows, piece in zip(self.slices, self.pieces))

    def __deepcopy__(self, memo: Any) -> "Shelf":
        return self  # it never changes, and its files last as long as this object
