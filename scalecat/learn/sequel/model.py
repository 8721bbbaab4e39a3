"""What predicts: a stage over the classes, its doubt, and perhaps a gate in front."""

from dataclasses import dataclass

import numpy as np

from scalecat.features.views import EMBEDDED, TERMS, Views
from scalecat.learn.base import flat_where_blank
from scalecat.learn.outcome import softmax
from scalecat.learn.sequel.chains import probabilities_of
from scalecat.learn.sequel.gate import chance_of_other, with_other
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.linalg.types import Block, is_sparse
from scalecat.store.declared import Summary

_STAGES = ("stage", "gate", "unreached")


@dataclass(frozen=True)
class Model:
    """It holds every number that predicting needs."""

    stage: Stage
    prefixes: tuple[int, ...]  # see `Rows.of`
    doubt: float = 0.0  # the share of probability that is spread over all classes
    centres: dict[str, np.ndarray] | None = None  # of each encoder's vectors, by its view
    columns: np.ndarray | None = None  # the stage's column of each class, if that is not its position
    unreached: Stage | None = None  # see `reach`
    # With levels: a model of the parents alone, each class's column in it, and `constants.PARENTS_SAY`.
    parents: "Model | None" = None
    parent_of: np.ndarray | None = None
    parents_say: float = 0.0
    # With documents of no class: the gate, their column, and `constants.UNCLAIMED`.
    gate: Stage | None = None
    other: int = 0
    unclaimed: float = 0.0
    # With several labels: the calibrated probabilities that are given as 0, 0.15, 0.5, 0.7 and 1, and those five.
    cut: tuple[list[float], list[float]] | None = None
    shares: np.ndarray | None = None  # each label's probability where nothing is known

    def stored(self) -> Summary:
        stages = {name: vars(value) for name, value in vars(self).items() if isinstance(value, Stage)}
        return vars(self) | stages | {"parents": self.parents and self.parents.stored()}

    @classmethod
    def load(cls, stored: Summary) -> "Model":
        parts: Summary = {name: Stage(**stored[name]).for_many_blocks() for name in _STAGES if stored.get(name)}
        if stored.get("parents"):
            parts["parents"] = cls.load(stored["parents"])
        return cls(**stored | parts)

    def under_parents(self, probabilities: np.ndarray, of_parents: np.ndarray) -> np.ndarray:
        """Each parent's probability is moved towards what the parents' model says. Its classes share it as before."""
        own = probabilities @ np.eye(of_parents.shape[1])[self.parent_of]
        moved = probabilities * ((of_parents / own) ** self.parents_say)[:, self.parent_of]
        return moved / moved.sum(axis=1, keepdims=True)

    def finished(self, probabilities: np.ndarray, rows: Rows, terms: Block | None) -> np.ndarray:
        """From the stage's calibrated probabilities to the model's among the classes.

        A row of `terms` without a known term gives no evidence. They are None where an encoder has read the text.
        """
        if self.cut is not None:
            probabilities = np.interp(probabilities, *self.cut)
            if terms is not None and is_sparse(terms):
                probabilities[np.diff(terms.indptr) == 0] = self.shares
            return probabilities
        if self.unreached is not None:
            doubt = softmax(self.unreached.scores(rows)[:, 0].astype(float))[:, 1:]
            probabilities = (1 - doubt) * probabilities + doubt / probabilities.shape[1]
        return probabilities if terms is None else flat_where_blank(probabilities, terms)

    def among_classes(self, rows: Rows, terms: Block | None) -> np.ndarray:
        probabilities = probabilities_of(self.stage.scores(rows)[:, 0].astype(float), bool(self.cut))
        probabilities = with_doubt(probabilities, self.doubt)
        if self.parents:
            probabilities = self.under_parents(probabilities, self.parents.among_classes(rows, None))
        return self.finished(probabilities, rows, terms)

    def __call__(self, views: Views) -> np.ndarray:
        rows = Rows.of(views, self.prefixes, self.centres)
        if len(rows) == 0:
            return np.empty((0, self.stage.bias.shape[1] + (self.gate is not None)))
        wanted = self.among_classes(rows, None if EMBEDDED in views else views[TERMS])
        if self.gate is None:
            return wanted if self.columns is None else wanted[:, self.columns]
        return with_other(wanted, chance_of_other(self.gate.scores(rows)[:, 0], wanted, self.unclaimed), self.other)


def with_doubt(probabilities: np.ndarray, doubt: float) -> np.ndarray:
    return (1 - doubt) * probabilities + doubt / probabilities.shape[-1]
