"""The table that `predict` writes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.features.views import TERMS, Views
from scalecat.labels.target_sets import label_lists
from scalecat.learn.base import Scorer
from scalecat.learn.outcome import decide
from scalecat.linalg.types import Block
from scalecat.runtime.slices import sliced

COLUMNS = ("id", "label", "confidence")


def _one_after_the_other(first: pa.Table, second: pa.Table) -> pa.Table:
    return pa.concat_tables([first, second])


@dataclass(frozen=True)
class Predictions:
    """A function from a block's views and ids to its rows of the table."""

    score: Scorer
    classes: list[str]
    top_k: int
    min_confidence: float
    explain: Callable[[Block, np.ndarray], list[list[str]]] | None  # see `Categorizer.block_explainer`
    multi_label: bool = False

    def __call__(self, views: Views, records: pa.Table) -> pa.Table:
        return sliced(self._rows, len(self.classes), _one_after_the_other)(views, records)

    def _rows(self, views: Views, records: pa.Table) -> pa.Table:
        probabilities, names = self.score(views), pa.array(self.classes)
        outcome = decide(probabilities, self.min_confidence, self.multi_label)
        columns = {
            "id": records["id"].cast(pa.string()),
            "label": names.take(pa.array(outcome.best, mask=~outcome.given.any(axis=1))),
            "confidence": outcome.confidence,
        }
        if self.multi_label:
            columns["label"] = label_lists(outcome.given, self.classes, outcome.confidence < self.min_confidence)
        if self.top_k > 1:
            first = 0 if self.multi_label else 1  # a list does not say which of its labels is the likeliest
            runners_up = np.argsort(-probabilities, axis=1, kind="stable")[:, first : self.top_k]
            for rank, codes in enumerate(runners_up.T, first + 1):
                columns[f"label_{rank}"] = names.take(codes)
                columns[f"confidence_{rank}"] = probabilities[np.arange(len(codes)), codes].round(6)
        if self.explain:
            columns["terms"] = pa.array(map(", ".join, self.explain(views[TERMS], outcome.best)), pa.string())
        return pa.table(columns)
