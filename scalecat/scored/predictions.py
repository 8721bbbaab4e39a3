"""The table that the command `predict` writes, and that `Categorizer.classify` gives."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from scalecat.errors import ScalecatError
from scalecat.features.views import TERMS, Views, text_to_read
from scalecat.learn.outcome import deciding_terms
from scalecat.linalg.types import Block
from scalecat.scored.pile import Predictor, ScoredBlock, depth, parents_of
from scalecat.sources.columns import listed
from scalecat.sources.label_sets import names_in
from scalecat.text.tfidf import Tfidf

COLUMNS = ("id", "label", "confidence")


@dataclass(frozen=True)
class RowOptions:
    """Which rows and columns the table has. Each field is the command-line flag of the same name."""

    keep_columns: bool = False
    keep_labels: bool = False
    min_confidence: float | None = None
    top_k: int = 1
    only: str | None = None
    explain: bool = False
    level: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= (self.min_confidence or 0) <= 1:
            raise ScalecatError(f"--min-confidence takes a number from 0 to 1, and not {self.min_confidence!r}.")
        if self.top_k < 1:
            raise ScalecatError(f"--top-k takes a whole number from 1 up, and not {self.top_k!r}.")


def with_class(predictor: Predictor, name: object) -> tuple[Predictor, int]:
    """The predictor that has a class, and the code of that class. For a parent, it is rolled up to that level."""
    if str(name) in parents_of(predictor.names):
        predictor = predictor.at_level(depth(str(name)))
    if str(name) not in predictor.names:
        raise ScalecatError(f"The model has no class {str(name)!r}. Name one of {listed(predictor.names)}.")
    return predictor, predictor.names.index(str(name))


@dataclass(frozen=True)
class Explainer:
    """A function from some rows of a block, and the codes of their classes, to the terms that decided those."""

    score: Callable[[Block], np.ndarray]  # from tf-idf rows to the learner's probabilities
    tfidf: Tfidf

    def __call__(self, block: ScoredBlock, rows: np.ndarray, codes: np.ndarray) -> list[list[str]]:
        def score(weights: Block) -> np.ndarray:
            return block.predictor.rolled_up(self.score(weights))

        if not len(rows):
            return []
        terms = self.tfidf.terms_with(text_to_read(block.views).take(rows))
        return deciding_terms(block.views[TERMS][rows], score, terms, codes)


@dataclass(frozen=True)
class Predictions:
    """A function from a block's views to its rows of the table. Row numbers stand in for the ids.

    With `only`, the code of a class, the rows are that class's documents and the confidence is its probability.
    They are the documents predicted as the class, or all that reach `min_confidence` if that is given.
    """

    predictor: Predictor
    options: RowOptions
    only: int | None = None
    explain: Explainer | None = None

    def __call__(self, views: Views, records: pa.Table | None = None) -> pa.Table:
        """The `records` are needed to keep their labels."""
        table = self.predictor.answer(self._by_model, pa.concat_tables, views)
        if records is None or not self.options.keep_labels:
            return table
        return self._with_labels(table, records["label"].to_pylist())

    def _by_model(self, block: ScoredBlock) -> pa.Table:
        min_confidence, is_missing = self.options.min_confidence, block.answers.is_missing
        if self.only is None:
            rows = np.arange(len(block))
            codes, confidence, assigned = block.outcome
            labels = self.predictor.label_column(assigned, is_missing | (confidence < (min_confidence or 0)))
        else:
            rows, assigned = block.members(self.only, min_confidence)
            codes = np.full(len(rows), self.only)
            labels = self.predictor.label_column(assigned)
            confidence = block.probabilities[rows, self.only]  # not rounded, so that sorting by it ranks a rare class
        columns = {"id": block.rows[rows], "label": labels, "confidence": confidence}
        if self.options.top_k > 1:
            # A list does not say which of its labels is the likeliest, so beside one the ranks begin with the first.
            is_unranked = pa.types.is_list(labels.type) and self.only is None
            columns |= self._ranked(block.probabilities[rows], None if is_unranked else codes, is_missing[rows])
        if self.explain:
            terms = [", ".join(words) for words in self.explain(block, rows, codes)]
            columns["terms"] = pa.array(terms, pa.string(), mask=is_missing[rows]).fill_null("")
        return pa.table(columns)

    def _ranked(
        self, probabilities: np.ndarray, first: np.ndarray | None, is_missing: np.ndarray
    ) -> dict[str, pa.Array | np.ndarray]:
        """The best classes with their probabilities. `first` has the codes that the column `label` already shows."""
        order = np.argsort(-probabilities, axis=1, kind="stable")
        if first is not None:
            order = order[order != first[:, None]].reshape(len(order), order.shape[1] - 1)
        columns = {}
        for rank, codes in zip(range(1 if first is None else 2, self.options.top_k + 1), order.T):
            columns[f"label_{rank}"] = pa.array(self.predictor.names).take(pa.array(codes, mask=is_missing))
            columns[f"confidence_{rank}"] = probabilities[np.arange(len(codes)), codes].round(6)
        return columns

    def _with_labels(self, table: pa.Table, labels: list[str | None]) -> pa.Table:
        """A person's label takes the place of the model's, and has no confidence, runners-up or terms."""
        kind = table["label"].type
        is_list = pa.types.is_list(kind)
        names_at = {row: names_in(label) if is_list else [label] for row, label in enumerate(labels) if label}
        table = table.filter(~np.isin(table["id"].to_numpy(), list(names_at)))
        if self.options.only is not None:
            names_at = {row: names for row, names in names_at.items() if self.options.only in names}
        cells = [names if is_list else names[0] for names in names_at.values()]
        by_people = pa.table({"id": pa.array(list(names_at), pa.int64()), "label": pa.array(cells, kind)})
        both = pa.concat_tables([table, by_people], promote_options="default")
        who = pa.array(["model"] * len(table) + ["person"] * len(by_people), pa.string())
        return both.append_column("labelled_by", who).sort_by("id")
