"""The table that `predict --only` writes."""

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


def _joined(first: pa.Table, second: pa.Table) -> pa.Table:
    return pa.concat_tables([first, second])


@dataclass(frozen=True)
class Members:
    """A function from a block's views and ids to its documents of the class `code`, with their probability of it."""

    score: Scorer
    classes: list[str]
    code: int
    min_confidence: float | None  # None: the documents that `predict` gives the class
    multi_label: bool = False
    top_k: int = 1
    explain: Callable[[Block, np.ndarray], list[list[str]]] | None = None

    def __call__(self, views: Views, records: pa.Table) -> pa.Table:
        return sliced(self._rows, len(self.classes), _joined)(views, records)

    def _rows(self, views: Views, records: pa.Table) -> pa.Table:
        probabilities, names = self.score(views), pa.array(self.classes)
        given = decide(probabilities, multi_label=self.multi_label).given
        if self.min_confidence is not None:
            given[:, self.code] = probabilities[:, self.code] >= self.min_confidence
        rows = np.flatnonzero(given[:, self.code])
        probabilities, codes = probabilities[rows], np.full(len(rows), self.code)
        columns = {
            "id": records["id"].take(rows).cast(pa.string()),
            "label": label_lists(given[rows], self.classes) if self.multi_label else names.take(codes),
            "confidence": probabilities[:, self.code],  # not rounded, so that sorting by it ranks a rare class
        }
        if self.top_k > 1:
            order = np.argsort(-probabilities, axis=1, kind="stable")
            others = order[order != self.code].reshape(len(rows), len(self.classes) - 1)
            for rank, runners_up in enumerate(others[:, : self.top_k - 1].T, 2):
                columns[f"label_{rank}"] = names.take(runners_up)
                columns[f"confidence_{rank}"] = probabilities[np.arange(len(rows)), runners_up].round(6)
        if self.explain:
            terms = self.explain(views[TERMS][rows], codes) if len(rows) else []
            columns["terms"] = pa.array(map(", ".join, terms), pa.string())
        return pa.table(columns)
