"""Classes within classes: the label `transport > taxi` is the class `taxi` within `transport`."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

SEPARATOR = " > "
_BETWEEN_LEVELS = re.compile(r"(?<![-=>])>(?![=>$\d])")


def ancestors(name: str) -> list[str]:
    """The classes that a class lies within, the top one first."""
    steps = name.split(SEPARATOR)
    return [SEPARATOR.join(steps[:depth]) for depth in range(1, len(steps))]


def top_parents(classes: Sequence[object] | np.ndarray) -> np.ndarray:
    """For each class, a number for the class at the top that it lies within, or that it is."""
    return np.unique([str(name).split(SEPARATOR)[0] for name in classes], return_inverse=True)[1]


def spelt(name: str) -> str:
    """`a>b` and `a  >  b` are `a > b`. A name such as `>50K`, `age>50`, `x->y` or `<b>` has no levels."""
    steps = [step.strip() for step in _BETWEEN_LEVELS.split(name)]
    return SEPARATOR.join(steps) if len(steps) > 1 and all(steps) and "<" not in name else name


def parents_among(names: Iterable[object]) -> set[str]:
    """Every name that one of these lies within."""
    return {parent for name in names for parent in ancestors(str(name))}


def moved(name: str, old: str, new: str) -> str:
    """The name once `old` is called `new`. A parent takes its classes along, unless it becomes one of them."""
    is_moved = name == old or (old in ancestors(name) and old not in ancestors(new))
    return new + name.removeprefix(old) if is_moved else name


def stands_for(names: Sequence[str], classes: Iterable[object]) -> np.ndarray:
    """Boolean (names, classes). A class's name stands for that class, and a parent's for those within it."""
    codes, rows = {str(name): code for code, name in enumerate(classes)}, {name: at for at, name in enumerate(names)}
    fits = np.zeros((len(names), len(codes)), bool)
    for name, code in codes.items():
        said = [name, *(parent for parent in ancestors(name) if parent not in codes)]
        fits[[rows[own] for own in said if own in rows], code] = True
    return fits
