"""Labels that say less than a person's class: a weak label, or the name of a parent class."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Hints:
    """What one source says of some rows. It has names of its own, which need not be the classes'."""

    rows: np.ndarray  # ascending, each once
    said: np.ndarray  # boolean (rows, names). Without several labels a document, a row has exactly one name
    fits: np.ndarray  # boolean (names, classes): the classes that each name stands for, perhaps none
    is_weak: bool  # if so it may be wrong, and the learner finds out how. A person's parent class is always right

    def take(self, at: np.ndarray) -> "Hints":
        return replace(self, rows=self.rows[at], said=self.said[at])
