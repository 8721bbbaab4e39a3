"""What predicts: a stage over the classes, its doubt, and perhaps a gate in front."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from scalecat.features.views import EMBEDDED, Views
from scalecat.learn.base import Scorer, checked_probabilities
from scalecat.learn.sequel.calibration import probabilities_of
from scalecat.learn.sequel.gate import chance_of_other, with_other
from scalecat.learn.sequel.stage import Rows, Stage
from scalecat.store.declared import Summary


@dataclass(frozen=True)
class Model:
    stage: Stage
    doubt: float
    gate: Stage | None = None

    def stored(self) -> Summary:
        return {"stage": vars(self.stage), "doubt": self.doubt, "gate": self.gate and vars(self.gate)}

    @classmethod
    def load(cls, stored: Summary) -> "Model":
        gate = stored.get("gate") and Stage(**stored["gate"]).for_many_blocks()
        return cls(Stage(**stored["stage"]).for_many_blocks(), stored["doubt"], gate)

    def among_classes(self, rows: Rows) -> np.ndarray:
        return probabilities_of(self.stage.scores(rows)[:, 0], self.doubt)

    def scorer(self, prefixes: tuple[int, ...], other: int, unclaimed: float) -> Scorer:
        """If there is a gate, `other` is the column for documents of no class, and `unclaimed` tunes their chance."""
        return partial(self._probabilities, prefixes, other, unclaimed)

    def _probabilities(self, prefixes: tuple[int, ...], other: int, unclaimed: float, views: Views) -> np.ndarray:
        rows = Rows.of(views, prefixes)
        if EMBEDDED in views:  # the encoder has evidence even where no term is known
            wanted = self.among_classes(rows)
        else:
            wanted = checked_probabilities(lambda _: self.among_classes(rows), self.stage.bias.shape[1], views)
        if self.gate is None:
            return wanted
        return with_other(wanted, chance_of_other(self.gate.scores(rows)[:, 0], wanted, unclaimed), other)
