"""Classes such as `transport > taxi`, rolled up to one level of their tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalecat.errors import ScalecatError
from scalecat.labels.classes import Classes
from scalecat.labels.levels import ancestors


def depth(name: str) -> int:
    """The level of a class. The top is 1."""
    return len(ancestors(name)) + 1


def parents_of(names: Sequence[str]) -> list[str]:
    """All that the classes lie within, but for what is a class itself."""
    return sorted({parent for name in names for parent in ancestors(name)} - set(names))


def most_specific(names: Sequence[str]) -> list[str]:
    """A document's labels, without a parent that another of them lies within."""
    implied = {parent for name in names for parent in ancestors(name)}
    return [name for name in names if name not in implied]


@dataclass(frozen=True)
class Level:
    leaves: Classes  # the model's own classes
    number: int

    def __post_init__(self) -> None:
        if not isinstance(self.number, int | np.integer) or self.number < 1:
            raise ScalecatError(f"{self.number!r} is not a level. Give a whole number: 1 is the top.")

    def name_of(self, name: str) -> str:
        """A name at this level or above it stays as it is."""
        return [*ancestors(name), name][: self.number][-1]

    @cached_property
    def classes(self) -> Classes:
        names, other = list(dict.fromkeys(map(self.name_of, self.leaves.names))), self.leaves.other
        return Classes(names, {}, other and self.name_of(other), self.leaves.multi_label)

    def rolled_up(self, probabilities: np.ndarray) -> np.ndarray:
        """A parent has the sum of its classes' probabilities, or with several labels the largest."""
        position = {name: at for at, name in enumerate(self.classes.names)}
        codes = np.array([position[self.name_of(name)] for name in self.leaves.names])
        order, join = np.argsort(codes, kind="stable"), np.maximum if self.leaves.multi_label else np.add
        starts = np.searchsorted(codes[order], np.arange(len(position)))
        return np.minimum(join.reduceat(probabilities[:, order], starts, axis=1), 1)
