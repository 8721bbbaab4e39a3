"""What a model file holds of an estimator is what its class declares."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, ClassVar, TypeAlias

from sklearn.base import BaseEstimator

from scalecat.linalg.types import Block
from scalecat.store.groups import read_block

HELD_ROWS = 4096  # a shelf of so few stays in memory

Summary: TypeAlias = dict[str, Any]  # what a fit did, as JSON


@dataclass(eq=False)
class Shelf:
    """Row blocks that belong to a model, and that tasks read one at a time."""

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

    @property
    def slices(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(accumulate(self.rows, initial=0))]

    def __iter__(self) -> Iterator[tuple[slice, Block]]:
        """Each piece's rows within the whole, and its content."""
        return ((rows, self.piece(i)) for i, rows in enumerate(self.slices))

    def __deepcopy__(self, memo: object) -> "Shelf":
        return self  # its rows never change, and its files last as long as this object


class Storable(BaseEstimator):
    """An estimator that is stored as its constructor's arguments and the fitted attributes named in `stored`.

    It is loaded through its constructor, so an argument that was added later gets its default.
    """

    stored: ClassVar[tuple[str, ...]] = ("n_features_in_", "feature_names_in_")  # a subclass adds its own
    machine_settings: ClassVar[tuple[str, ...]] = ()  # arguments that name places on one machine, and stay behind

    @classmethod
    def stored_names(cls) -> list[str]:
        return [name for kind in reversed(cls.__mro__) for name in vars(kind).get("stored", ())]

    def stored_state(self) -> dict[str, object]:
        settings = {k: v for k, v in self.get_params(deep=False).items() if k not in self.machine_settings}
        return settings | {name: getattr(self, name) for name in self.stored_names() if hasattr(self, name)}

    def __getstate__(self) -> dict[str, object]:
        """A pickle must outlive the folder that a shelf lies in, so it takes the rows along."""
        state = super().__getstate__()
        return {name: value.in_memory() if isinstance(value, Shelf) else value for name, value in state.items()}
