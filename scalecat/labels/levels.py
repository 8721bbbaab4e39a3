"""Classes within classes: the label `transport > taxi` is the class `taxi` within `transport`."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

SEPARATOR = " > "
_BETWEEN_LEVELS = re.compile(r"(?<![-=>])>(?![=>$\d])")


def ancestors(name: str) -> list[str]:
    """The classes that a class lies within, the top one first."""
    steps = name.split(SEPARATOR)
    return [SEPARATOR.join(steps[:depth]) for depth in range(1, len(steps))]


def siblings_of(classes: Sequence[object] | np.ndarray) -> sparse.csr_matrix | None:
    """(classes, classes): how many parents two classes share. None if no two share any."""
    parents = MultiLabelBinarizer(sparse_output=True).fit_transform([ancestors(str(name)) for name in classes])
    shared = sparse.csr_matrix(parents @ parents.T)
    return shared if shared.nnz > np.count_nonzero(shared.diagonal()) else None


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
