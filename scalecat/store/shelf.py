"""Row blocks that belong to a model, and that tasks read one at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from scalecat.linalg.types import Block
from scalecat.store.groups import read_block, write_block

HELD_ROWS = 4096  # a shelf of so few stays in memory


@dataclass(eq=False)
class Shelf:
    rows: Sequence[int]
    pieces: Sequence[Block | str]  # the rows themselves, or the URL where they are stored

    @classmethod
    def at(cls, url: str, rows: Sequence[int]) -> "Shelf":
        shelf = cls(rows, [f"{url}/{i}" for i in range(len(rows))])
        return shelf.in_memory() if sum(rows) <= HELD_ROWS else shelf

    def piece(self, index: int) -> Block:
        piece = self.pieces[index]
        return read_block(piece) if isinstance(piece, str) else piece

    def in_memory(self) -> "Shelf":
        return Shelf(self.rows, [piece for _, piece in self])

    def lies_in(self, folder: str) -> bool:
        return any(isinstance(piece, str) and piece.startswith(f"{folder}/") for piece in self.pieces)

    def copy_to(self, url: str) -> None:
        for i in range(len(self.rows)):
            write_block(f"{url}/{i}", self.piece(i))

    @property
    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(accumulate(self.rows, initial=0))]

    def __iter__(self) -> Iterator[tuple[slice, Block]]:
        """Each piece's rows within the whole, and its content."""
        return ((rows, self.piece(i)) for i, rows in enumerate(self.slices))

    def __deepcopy__(self, memo: object) -> "Shelf":
        return self  # its rows never change, and its files last as long as this object
